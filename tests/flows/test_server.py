"""The Prefect server that a sweep starts for itself."""

import httpx

from tests.flows.conftest import client


def test_other_users_of_the_machine_cannot_use_it(server):
    address = f"{server['PREFECT_API_URL']}/flow_runs/filter"
    assert httpx.post(address, timeout=60).status_code == 401
    with client(server) as api:
        assert isinstance(api.post(address).raise_for_status().json(), list)
