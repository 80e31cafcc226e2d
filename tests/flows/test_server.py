"""The Prefect server that a sweep starts for itself."""

import os
from unittest import mock

import httpx

from nextprobe.flows.server import embedded_server


def test_other_users_of_the_machine_cannot_use_it():
    with mock.patch.dict(os.environ), embedded_server() as server:
        server.wait_until_ready("/api/health")
        address = f"{server.url}/api/flow_runs/filter"
        assert httpx.post(address, timeout=60).status_code == 401
        login = tuple(os.environ["PREFECT_API_AUTH_STRING"].split(":"))
        assert httpx.post(address, auth=login, timeout=60).json() == []
