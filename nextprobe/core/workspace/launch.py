"""The start of a command in a workspace. It runs at each evaluation, so it imports little."""

import json
import os
from pathlib import Path

from nextprobe.core.process import become
from nextprobe.core.sandbox import confine
from nextprobe.core.workspace import namespaces

PLAN, FAULT = "plan.json", "fault"


def launch(scratch: str, *command: str) -> None:
    """Follow the plan in a folder, and become the command. A fault in the plan goes to a file
    there, which the command cannot reach."""
    plan = json.loads(Path(scratch, PLAN).read_bytes())
    with Path(scratch, FAULT).open("w", encoding="utf-8") as fault:
        try:
            if "root" in plan:
                namespaces.enter(plan["mounts"], plan["root"], plan["has_network"])
            elif "mounts" in plan:
                namespaces.cover(plan["mounts"])
            elif "rules" in plan:
                os.umask(0o022)  # A linker then asks for the one mode that it may set.
                confine.allow(plan["rules"], [plan["own"]], confine.ALL_ACCESS)
                ports = None if plan["has_network"] else ()
                confine.enforcer(plan["rules"], ports, plan["has_gpu"], builds=True)()
            os.chdir(plan["folder"])
        except OSError as error:
            fault.write(str(error))
            return
    become(".", *command)
