"""What a text job optimizes: the seed, its evaluator and its examples."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.text import choose
from nextprobe.evaluators import domains
from nextprobe.evaluators.command import Command, command_digest
from nextprobe.evaluators.datasets import read_examples
from nextprobe.evaluators.function import names_function, on_probation
from nextprobe.evaluators.probation import Probation
from nextprobe.evaluators.running import split_command
from nextprobe.evaluators.text_file import TextFile
from nextprobe.solvers.text.task import Task
from nextprobe.tasks.jobs.text_job import TextJob


@dataclass(frozen=True)
class Subject:
    """All that a run needs to know of it. `arguments` are those of `optimize_anything` but the
    evaluators and the settings, and `task` is made of them. The winner is named after `name`, and
    is stored as `file` is."""

    file: TextFile
    name: Path
    arguments: dict[str, Any]
    task: Task
    evaluator: Callable[..., Any]
    evaluator_id: str
    probation: Probation
    ends_itself: bool  # Whether the evaluator keeps to the timeout without help.
    domain: domains.Domain | None = None

    @property
    def batch_evaluator(self) -> Callable[..., Any] | None:
        """Only a domain may have one."""
        return self.domain.batch_evaluator if self.domain else None


def open_subject(job: TextJob, stack: ExitStack) -> Subject:
    """From the job's domain, or its file and evaluator. Nothing is evaluated or written."""
    if job.file and job.file.is_dir():
        raise InputError(f"{job.file} is a folder; give the one file to improve.")
    if job.domain is not None:
        return _from_domain(job, choose("domain", job.domain, domains.NAMES))
    assert job.file
    file = TextFile(job.file) if job.seedless else TextFile.read(job.file)
    splits = {"dataset": job.dataset, "valset": job.valset, "test_set": job.test_set}
    told: dict[str, Any] = {name: path and read_examples(path) for name, path in splits.items()}
    told |= {"objective": job.objective, "background": job.background}
    task = Task(file.text, **told)
    probation, words = Probation(len(set(task.val))), split_command(job.evaluator)
    if is_function := names_function(words):
        if job.pass_env:
            raise InputError("A function sees the whole environment; drop --pass-env.")
        evaluator = on_probation(plugins.resolve(words[0], [str(Path.cwd())]), probation)
        identity = f"{words[0]}-{plugins.source_digest(words[0])}"
    else:
        command = Command(
            words,
            file,
            probation,
            has_examples=bool(job.dataset),
            timeout=job.timeout,
            passed=job.pass_env,
        )
        evaluator, identity = stack.enter_context(closing(command)), command_digest(words, file)
    arguments = {"seed_candidate": file.text, **told}
    identity = job.evaluator_id or identity
    return Subject(file, job.file, arguments, task, evaluator, identity, probation, not is_function)


def _from_domain(job: TextJob, name: str) -> Subject:
    if job.file and not job.file.is_file():
        raise InputError(f"There is no file {str(job.file)!r}. Drop it to use the domain's seed.")
    options = job.options()
    if domains.calls_model(name, options):
        options["model"] = job.to_domain_model()
    elif job.domain_model is not None:
        raise InputError(f"The domain {name} calls no model; drop --domain-model.")
    domain = domains.domain(name, **options)
    # Without a file of the user's, no path needs guarding; the folder is one that none can take.
    own = TextFile(Path(), None if job.seedless else domain.seed_candidate)
    file = TextFile.read(job.file) if job.file else own
    told = {k: v for k, v in domain.arguments.items() if "evaluator" not in k}
    arguments = told | {"seed_candidate": file.text}
    task = Task(file.text, **{k: v for k, v in told.items() if k != "seed_candidate"})
    identity = job.evaluator_id or vars(domain.evaluator)["evaluator_id"]
    named, probation = Path(name + domain.suffix), Probation(len(set(task.val)))
    return Subject(
        file, named, arguments, task, domain.evaluator, identity, probation, True, domain
    )
