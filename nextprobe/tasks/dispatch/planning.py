"""From settings to a manifest and its folder. Whatever can be refused is refused here."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module, resources
from pathlib import Path

from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.files import home
from nextprobe.core.names import choose
from nextprobe.evaluators.features import STAGES, run_seed
from nextprobe.evaluators.libraries import BUILT_IN, open_library
from nextprobe.evaluators.problem import Entry
from nextprobe.tasks.setup.manifest import Manifest, package_versions
from nextprobe.tasks.setup.settings import Problems, Sweep
from nextprobe.tasks.storage.location import absolute, sole_use
from nextprobe.tasks.trials.arms import find_solver, record

DEFAULT_MAX_DIM = 5
# Hashed like a user's module, since in a checkout they change under one version number.
OUR_SOLVERS = "nextprobe.solvers.numeric"
OUR_TEXT_CODE = ("nextprobe.solvers.text", "nextprobe.evaluators.domains")
MOST_TRIALS = 1_000_000
MOST_EVALUATIONS = 100_000_000
MOST_EVALUATIONS_A_TRIAL = 1_000_000


def plan(sweep: Sweep, module_folders: Sequence[str]) -> Manifest:
    """Resolve every name in the settings, and check that the parts fit together."""
    if sweep.domains:
        return _plan_text(sweep, module_folders)
    sweep, spec = sweep.with_texts(module_folders), _spelled(sweep.problems)
    problems = _select(spec, open_library(spec.library, tuple(module_folders)).catalogue())
    _check_size(sweep, problems)
    solvers = {
        arm.name: find_solver(arm.solver, module_folders, arm.controller) for arm in sweep.arms
    }
    if bounded := next((problem.name for problem in problems if problem.bounded), None):
        if "rotated" in spec.features:
            raise InputError(
                f"Problem {bounded!r} has bounds, which a rotation would turn into general "
                "constraints. Drop the feature 'rotated' or the problems with bounds."
            )
        for name, solver in solvers.items():
            if not solver.honours_bounds:
                raise InputError(
                    f"Arm {name!r} takes no bounds, and problem {bounded!r} has them. Drop the "
                    "arm or, if the solver is your own, give it a `bounds` argument."
                )
    arms = tuple(arm.model_copy(update={"solver": solvers[arm.name].name}) for arm in sweep.arms)
    references = filter(plugins.is_reference, [spec.library, *(arm.solver for arm in arms)])
    digests = {n.partition(":")[0]: plugins.source_digest(n) for n in [*references, OUR_SOLVERS]}
    if any(arm.model for arm in arms):
        digests["prompts"] = _prompts_digest()
    return Manifest(
        id=uuid.uuid4().hex,
        created=datetime.now(UTC),
        settings=sweep.model_copy(update={"problems": spec, "arms": arms}),
        problems=problems,
        seeds=[run_seed(sweep.seed, repetition) for repetition in range(sweep.repetitions)],
        arms={arm.name: record(arm, solvers[arm.name]) for arm in arms},
        module_folders=list(module_folders),
        versions=[digests | package_versions()],
    )


def _plan_text(sweep: Sweep, module_folders: Sequence[str]) -> Manifest:
    from nextprobe.tasks.trials.text_planning import plan_text

    given = sweep.domains or ()
    if (size := sweep.repetitions * len(sweep.arms) * len(given)) > MOST_TRIALS:
        raise InputError(f"That makes {size:,} trials; the limit is {MOST_TRIALS:,}.")
    seeds = [run_seed(sweep.seed, repetition) for repetition in range(sweep.repetitions)]
    domains, arms = plan_text(sweep, seeds[0], module_folders)
    references = filter(plugins.is_reference, (keys.domain for keys in given))
    digests = {name.partition(":")[0]: plugins.source_digest(name) for name in references}
    runs_solver = any(domain.domain == "controller" for domain in domains)
    ours = [*OUR_TEXT_CODE, *[OUR_SOLVERS, "nextprobe.catalog.controller"] * runs_solver]
    digests |= {name: plugins.source_digest(import_module(name).__name__) for name in ours}
    return Manifest(
        id=uuid.uuid4().hex,
        created=datetime.now(UTC),
        settings=sweep,
        problems=[],
        domains=domains,
        seeds=seeds,
        arms=arms,
        module_folders=list(module_folders),
        versions=[digests | {"prompts": _prompts_digest()} | package_versions()],
    )


def _prompts_digest() -> str:
    """A hash of all the words that an agent may read."""
    folders = [resources.files("nextprobe.data") / name for name in ("prompts", "manuals")]
    texts = sorted(file.read_bytes() for folder in folders for file in folder.iterdir())
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:12]


def _spelled(spec: Problems) -> Problems:
    library, kind = spec.library, spec.type
    if not plugins.is_reference(library):
        library = choose("library", library, BUILT_IN)
    if kind is not None:
        kind = choose("type", kind, ("unconstrained", "bounded"))
    chosen = {choose("feature", feature, STAGES) for feature in spec.features}
    features = tuple(feature for feature in STAGES if feature in chosen)
    return spec.model_copy(update={"library": library, "type": kind, "features": features})


def _select(spec: Problems, catalogue: list[Entry]) -> list[Entry]:
    kind, least, most = spec.type, spec.min_dim or 1, spec.max_dim
    if spec.names is not None:
        if spec.library == "s2mpj":
            from nextprobe.evaluators.s2mpj import refuse_constrained

            refuse_constrained(spec.names)
        entries = {entry.name: entry for entry in catalogue}
        catalogue = [entries[n] for n in {choose("problem", n, entries) for n in spec.names}]
    elif spec.library in BUILT_IN:
        kind, most = kind or "unconstrained", most or DEFAULT_MAX_DIM

    def fits(entry: Entry) -> bool:
        right_kind = kind is None or entry.bounded == (kind == "bounded")
        return right_kind and least <= entry.dimension <= (most or entry.dimension)

    wanted = f"type = {kind or 'any'}, min_dim = {least}, max_dim = {most or 'any'}"
    for entry in catalogue if spec.names else ():
        if not fits(entry):
            raise InputError(
                f"Problem {entry.name!r} ({entry.dimension} variables) is named, yet ruled out "
                f"by {wanted}. Drop the name or the filter."
            )
    if selected := sorted(filter(fits, catalogue), key=lambda entry: entry.name):
        return selected
    raise InputError(f"No problem of {spec.library!r} has {wanted}. Widen the selection.")


def _check_size(sweep: Sweep, problems: list[Entry]) -> None:
    budgets = [problem.dimension * sweep.problems.budget_factor for problem in problems]
    runs = sweep.repetitions * len(sweep.arms)
    for what, size, limit, key in (
        ("trials", runs * len(problems), MOST_TRIALS, "repetitions"),
        ("evaluations in one trial", max(budgets), MOST_EVALUATIONS_A_TRIAL, "budget_factor"),
        ("evaluations", runs * sum(budgets), MOST_EVALUATIONS, "repetitions or budget_factor"),
    ):
        if size > limit:
            raise InputError(f"That makes {size:,} {what}; the limit is {limit:,}. Lower {key}.")


def address_for(manifest: Manifest, out: str | Path | None) -> str:
    """`out`, or else a folder that only this sweep maps to, so that running it again resumes."""
    if out is not None:
        return absolute(out)
    digest = hashlib.sha256(json.dumps(manifest.identity()).encode()).hexdigest()[:8]
    slug = re.sub(r"\W+", "-", manifest.settings.name)[:40].strip("-") or "sweep"
    return str(home() / "sweeps" / f"{slug}-{digest}")


def continuing(manifest: Manifest, folder: Path, address: str = "") -> Manifest:
    """The manifest joined with what the folder holds, which must be nothing or the same sweep.
    `address` is what messages call the folder."""
    address = address or str(folder)
    if (held := Manifest.find(folder)) is None:
        # A first run that failed while writing its manifest leaves an empty folder of copies.
        others = [p for p in folder.glob("[!.]*") if p.name != "copies" or any(p.glob("[!.]*"))]
        if folder.is_file() or others:
            raise InputError(f"{folder} holds other files. Give --out a new or empty folder.")
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest} is not a writable folder. Choose another --out.")
        return manifest
    ours, theirs = manifest.identity(), held.identity()
    if differences := [key for key in ours if ours[key] != theirs.get(key)]:
        raise InputError(
            f"{address} holds another sweep, {held.settings.name!r}, which differs in "
            f"{', '.join(differences)}. Choose another --out."
        )
    for name, arm in manifest.arms.items():
        if name in held.arms and held.arms[name].solver != arm.solver:
            raise InputError(
                f"In {address}, arm {name!r} is {held.arms[name].solver!r}, not {arm.solver!r}. "
                "Rename the arm or choose another --out."
            )
        now, then = (
            a.agent | {"controller": a.controller} for a in (arm, held.arms.get(name, arm))
        )
        if changed := sorted(key for key in now | then if now.get(key) != then.get(key)):
            raise InputError(
                f"In {address}, arm {name!r} has run with another {' and '.join(changed)}. "
                "Rename the arm or choose another --out."
            )
    versions = held.versions + [run for run in manifest.versions if run not in held.versions]
    kept = {"id": held.id, "created": held.created}
    return manifest.model_copy(
        update=kept | {"arms": held.arms | manifest.arms, "versions": versions}
    )


@contextmanager
def claim(manifest: Manifest, folder: Path, address: str = "") -> Iterator[Manifest]:
    """Hold the folder for this sweep alone, and write its manifest there."""
    continuing(manifest, folder, address)
    folder.mkdir(parents=True, exist_ok=True)
    with sole_use(folder / ".lock", address or str(folder)):
        manifest = continuing(manifest, folder, address)
        manifest.save(folder)
        yield manifest
