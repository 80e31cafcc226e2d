"""The constants backend against Optuna's TPE, and on Can't Be Late.

    python benchmarks/text/constants.py tpe [--budget 60] [--first 0]
    python benchmarks/text/constants.py late [TRACES.json SPLITS.csv]

Both optimizers get the same ranges, integers and logarithmic axes, and the same start, which counts
as an evaluation. Each seed draws its own start within the ranges, and seeds both.
"""

import argparse
import math
import random
from pathlib import Path
from statistics import fmean, median

import optuna
from tunable import TEXTS

import nextprobe
from nextprobe.solvers.text.constants.template import Template

SEEDS = 10
POLICY = Path(__file__).parents[2] / "examples" / "candidates" / "threshold_policy.py"


def config(budget, seed):
    engine = nextprobe.EngineConfig(
        max_metric_calls=budget, backend="constants", seed=seed, raise_on_exception=False
    )
    return nextprobe.GEPAConfig(engine)


def ours(text, loss, budget, seed):
    result = nextprobe.optimize_anything(
        text, evaluator=lambda t: -loss(t), config=config(budget, seed)
    )
    assert result.total_metric_calls <= budget
    return loss(result.best_candidate)


def tpe(text, loss, budget, seed):
    template = Template({"text": text})

    def objective(trial):
        point = [
            (trial.suggest_int if a.is_whole else trial.suggest_float)(
                str(k), a.low, a.high, log=a.is_log
            )
            for k, a in enumerate(template.axes)
        ]
        return loss(template.fill(point)["text"])

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({str(k): value for k, value in enumerate(template.start)})
    study.optimize(objective, n_trials=budget)
    return study.best_value


def drawn(text, seed):
    template, rng = Template({"text": text}), random.Random(seed)
    ends = [(axis, axis.coordinate(axis.low), axis.coordinate(axis.high)) for axis in template.axes]
    return template.fill([axis.value(rng.uniform(low, high)) for axis, low, high in ends])["text"]


def against_tpe(budget, first):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"Median loss after {budget} evaluations")
    print(
        "| Text | Start | TPE | Ours | Seeds won, tied, lost | Ours with no marks |\n|" + "---|" * 6
    )
    for name, tunable in TEXTS.items():
        rows = []
        for seed in range(first, first + SEEDS):
            text = drawn(tunable.text, seed)
            finals = [search(text, tunable.loss, budget, seed) for search in (tpe, ours)]
            bare = ours(tunable.unmarked(), tunable.loss, budget, seed)
            rows.append((tunable.loss(text), *finals, bare))
        start, theirs, mine, bare = (f"{median(column):.4g}" for column in zip(*rows, strict=True))
        signs = [0 if math.isclose(r[1], r[2]) else math.copysign(1, r[1] - r[2]) for r in rows]
        record = ", ".join(str(signs.count(sign)) for sign in (1, 0, -1))
        print(f"| {name} | {start} | {theirs} | {mine} | {record} | {bare} |", flush=True)


def late(files, budget, first):
    domain = nextprobe.domain(
        "cant_be_late", **dict(zip(("traces", "splits"), files, strict=False))
    )
    arguments = domain.arguments | {"seed_candidate": POLICY.read_text(), "test_set": None}
    result = nextprobe.optimize_anything(**arguments, config=config(budget or domain.budget, first))
    print(result.best_candidate, f"{result.total_metric_calls} evaluations", sep="\n")
    texts = domain.seed_candidate, POLICY.read_text(), result.best_candidate
    greedy = None
    for name, text in zip(("greedy", "untuned", "tuned"), texts, strict=True):
        infos = [info for _, info in domain.batch_evaluator([(text, e) for e in domain.test_set])]
        cost, failed = fmean(info["cost"] for info in infos), sum("error" in i for i in infos)
        greedy = greedy or cost
        print(
            f"{name}: ${cost:.2f} on the test split, {1 - cost / greedy:.1%} saved, {failed} late"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["tpe", "late"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--budget", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    if given.part == "tpe":
        against_tpe(given.budget or 60, given.first)
    else:
        late(given.files, given.budget, given.first)
