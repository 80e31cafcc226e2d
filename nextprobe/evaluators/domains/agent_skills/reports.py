"""Running a repository's tests in the sandbox, for a report by test."""

import secrets
from typing import NamedTuple

from nextprobe.core.sandbox.box import Session
from nextprobe.evaluators.domains import shipped
from nextprobe.evaluators.domains.agent_skills.repository import Files, Repository

PRELOAD = ("unittest",)
DECOYS = 4


class Report(NamedTuple):
    """A skipped test has not passed. With an `error`, none has."""

    passed: frozenset[str] = frozenset()
    failed: frozenset[str] = frozenset()
    log: str = ""
    error: str = ""


def run_tests(session: Session, repository: Repository, changes: Files, *more: str) -> Report:
    """Its own test modules and `more`, on a fresh copy with these changes."""
    modules = [*repository.test_modules, *more]
    runner, files = shipped("agent_skills/runner.py.txt"), repository.files | changes
    ran = session.run(runner, "run_tests", modules, repository.import_folders, files=files)
    if ran.error:
        return Report(error=f"The tests did not finish. {ran.error}")
    match ran.value:
        case [dict(outcomes), str(log)]:
            passed = frozenset(test for test, outcome in outcomes.items() if outcome is True)
            return Report(passed, frozenset(outcomes) - passed, log)
    return Report(error="The tests gave no report.")


def run_with_decoys(session: Session, repository: Repository, changes: Files) -> Report:
    """The same, with some more tests that must fail. If they do not, the report is not believed."""
    name = f"test_{secrets.token_hex(6)}"
    changes = changes | {f"tests/{name}.py": shipped("agent_skills/decoy.py.txt")}
    report = run_tests(session, repository, changes, f"tests.{name}")
    if report.error or sum(name in test for test in report.failed) == DECOYS:
        return report
    return Report(error="Tests that must fail did not: the report is forged or the runner changed.")
