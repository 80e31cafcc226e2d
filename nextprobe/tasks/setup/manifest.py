"""The manifest: a sweep's settings with every name resolved, its seeds, and the code that ran."""

import json
import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel

from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.files import write_whole
from nextprobe.evaluators.problem import Entry
from nextprobe.tasks.setup.settings import Sweep

FORMAT = 1
FILE = "manifest.json"
COPY = f"copies/{FILE}"
RIVALS_DOMAIN = "blackbox"  # The one on which a solver without a model can run.
PACKAGES = "nextprobe numpy scipy nlopt cmaes optiprofiler ioh openai prefect mlflow pyarrow"


@dataclass(frozen=True)
class Trial:
    """One arm on one problem under one repetition's seed."""

    arm: str
    problem: str
    repetition: int


class UnreadableManifestError(InputError):
    """The file is damaged, or belongs to another program."""


class ArmRecord(BaseModel):
    """What an arm's name stands for in this folder."""

    solver: str
    about: str
    agent: dict[str, Any] = {}
    controller: str | None = None  # Its whole text.


class DomainRecord(BaseModel):
    """What a domain's name stands for in this folder. `measure` says what its score is."""

    name: str
    domain: str
    evaluator_id: str
    budget: int
    checkpoints: int
    measure: str
    isolation: str


class Manifest(BaseModel):
    """`settings` are those of the latest run; `arms` and `versions` cover all runs."""

    format: int = FORMAT
    id: str
    created: AwareDatetime = datetime.min.replace(tzinfo=UTC)
    settings: Sweep
    problems: list[Entry]
    domains: list[DomainRecord] = []
    seeds: list[int]
    arms: dict[str, ArmRecord]
    module_folders: list[str]
    versions: list[dict[str, str]]

    def identity(self) -> dict[str, object]:
        """What must agree for two runs to be one sweep. Arms and repetitions may differ."""
        sweep = self.settings
        if self.domains:
            domains = sorted(
                (d.name, d.evaluator_id, d.budget, d.checkpoints) for d in self.domains
            )
            return {"name": sweep.name, "seed": sweep.seed, "domains": domains}
        return {
            "name": sweep.name,
            "seed": sweep.seed,
            "library": sweep.problems.library,
            "problems": sorted((p.name, p.dimension, p.bounded) for p in self.problems),
            "features": sweep.problems.features,
            "budget_factor": sweep.problems.budget_factor,
        }

    def facts(self) -> dict[str, object]:
        """The settings in brief, for the report and for MLflow."""
        sweep = self.settings
        if self.domains:
            names = ", ".join(domain.name for domain in self.domains)
            return {"domains": names, "repetitions": sweep.repetitions, "seed": sweep.seed}
        return {
            "library": sweep.problems.library,
            "problems": len(self.problems),
            "repetitions": sweep.repetitions,
            "features": ", ".join(sweep.problems.features) or "none",
            "budget_factor": sweep.problems.budget_factor,
            "seed": sweep.seed,
        }

    def budgets(self) -> dict[str, int]:
        """The evaluations allowed on each problem."""
        factor, texts = self.settings.problems.budget_factor, self.domains
        return {p.name: p.dimension * factor for p in self.problems} | {
            d.name: d.budget for d in texts
        }

    def trials(self) -> list[Trial]:
        """All trials, those on large problems first."""
        budgets = self.budgets()
        texts = {domain.name for domain in self.domains if domain.domain != RIVALS_DOMAIN}
        return [
            Trial(arm.name, problem, repetition)
            for problem in sorted(budgets, key=lambda problem: -budgets[problem])
            for repetition in range(self.settings.repetitions)
            for arm in self.settings.arms
            if arm.is_journalled() or problem not in texts
        ]

    def users_modules(self) -> set[str]:
        """The top-level modules that the settings name."""
        sweep = self.settings
        names = [sweep.problems.library, *(arm.solver for arm in sweep.arms)]
        names += [domain.domain for domain in self.domains]
        return {n.partition(":")[0].partition(".")[0] for n in names if plugins.is_reference(n)}

    def changed_code(self) -> list[str]:
        """The packages and users' modules that were not the same in all runs."""
        names = {name for run in self.versions for name in run}
        return sorted(n for n in names if len({run[n] for run in self.versions if n in run}) > 1)

    def save(self, folder: Path) -> None:
        """Write the manifest into a sweep's folder, and a copy."""
        for name in (COPY, FILE):
            write_whole(folder / name, self.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, folder: Path, name: str = FILE) -> Self:
        """Read the manifest of a sweep's folder."""
        path = folder / name
        try:
            content = json.loads(path.read_bytes())
            require_readable(content["format"], path)
            return cls.model_validate(content)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            if name == FILE and (folder / COPY).exists():
                message = f"{path} is damaged. Run the sweep again to restore it from its copy."
            else:
                message = f"{path} is not a sweep's manifest. Choose another folder."
            raise UnreadableManifestError(message) from None

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The manifest of a sweep's folder; None if it has none. Where the file and its copy
        differ, the copy is the one that nobody has edited."""
        found, names = None, [name for name in (FILE, COPY) if (folder / name).exists()]
        for name in names:
            try:
                found = cls.load(folder, name)
            except UnreadableManifestError:
                if not found and name == names[-1]:
                    raise
        return found


def require_readable(version: int, path: Path) -> None:
    """Refuse a file of a sweep's folder that is newer than this code."""
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, newer than {FORMAT}. Upgrade nextprobe.")


def package_versions() -> dict[str, str]:
    """The versions of Python and of the packages that bear on results."""
    versions = {name: metadata.version(name) for name in PACKAGES.split()}
    return {"python": platform.python_version(), **versions}
