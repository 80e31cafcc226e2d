"""Text trials in this process, on toy domains, with a scripted proposer behind HTTP."""

import math

import pandas as pd
import pytest

from nextprobe.cli.main import main
from nextprobe.core.errors import InputError
from nextprobe.profiles.domain_summary import DomainSummary
from nextprobe.tasks.dispatch import planning
from nextprobe.tasks.dispatch.preflight import check_agents
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.setup.settings import Sweep
from nextprobe.tasks.storage.attempts import Key
from nextprobe.tasks.storage.store import Store
from tests.endpoint import Turn, error
from tests.scripted import current, fenced
from tests.tasks import sweeps

TOYS = """
import nextprobe

calls = []

def make(splits=0, noisy=False, seed=0):
    def evaluate(candidate, example=None):
        calls.append((candidate, example))
        bonus = 100 * (example or 0) * (candidate != "0")
        return int(candidate) + bonus, {"hint": "<b>more</b>", "evaluation_cost": 0.5}

    examples = dict([("dataset", [0, 0.01]), ("valset", [0.02]), ("test_set", [1, 3])][:splits])
    told = {"objective": "More.", "background": "", "budget": 12, "noisy": noisy}
    return nextprobe.Domain(seed_candidate="0", evaluator=evaluate, **told, **examples)
"""
DIAL = """
import nextprobe

def make(seed=0):
    told = {"objective": "Nearer.", "background": "", "budget": 20}
    off = lambda text: -((float(text.split()[2]) - 3) ** 2)
    return nextprobe.Domain(seed_candidate="dial = 1.0", evaluator=off, **told)
"""


def add_one(request):
    prompt = request["messages"][0]["content"]
    return Turn(text=fenced(int(current(prompt)) + 1) if "current text" in prompt else "OK")


@pytest.fixture
def toy(user_module, endpoint, tmp_path):
    """Plan a sweep on the toy domain with these options."""
    endpoint.default, module = add_one, user_module(TOYS)

    def plan(*arms, repetitions=1, checkpoints=4, **options):
        domain = {"name": "<toy>", "domain": f"{module}:make", "options": options}
        usual = {"model": "scripted", "prices": [0, 1e6 / 20], "retries": 0}
        table = {"name": "t", "repetitions": repetitions, "arms": [usual | a for a in arms or [{}]]}
        table["domains"] = [domain | {"checkpoints": checkpoints}]
        return planning.plan(Sweep.checked(table, "test"), [str(tmp_path)])

    plan.module = module
    return plan


def run(manifest, folder, attempt=1):
    folder.mkdir(exist_ok=True)
    manifest.save(folder)
    store = Store(folder)
    for trial in manifest.trials():
        sweeps.attempt(Manifest.load(folder), store, Key(trial, attempt))
    sweeps.recover(manifest, store)
    return sweeps.summarize(manifest, folder)


def test_a_single_tasks_curve_follows_its_champion_and_its_cost(toy, tmp_path, endpoint, reported):
    arms = {"name": "climbs"}, {"name": "blind", "backend": "Best of N", "side_information": False}
    summary = run(manifest := toy(*arms, repetitions=2), tmp_path / "out")
    best, control = summary.scores.to_dict("records")
    assert (best["arm"], best["score"], best["gain_low"], best["cost"]) == ("climbs", 10, 10, 32)
    assert (control["score"], control["evaluations"]) == (1, 6)
    curve = summary.curves.query("arm == 'climbs'").set_index("evaluations")
    assert curve.loc[[0, 6, 12], ["score", "cost"]].values.tolist() == [[0, 0], [4, 7], [10, 16]]
    assert summary.verdict == "Telling which arm leads takes 5 repetitions or more."
    five = pd.concat(summary.trials.query("repetition == 0").assign(repetition=k) for k in range(5))
    assert DomainSummary(five, summary.measures, summary.arms, 0).verdict == "climbs leads clearly."
    assert "<b>more" not in str(endpoint.requests[-1]) and "<b>more" in str(endpoint.requests[0])
    assert manifest.arms["blind"].about == "scripted with the best_of_n backend, scores only"
    page = reported(manifest, tmp_path / "out")[1]
    assert "&lt;toy&gt;" in page and "<toy>" not in page and page.count("<img") == 2


def test_test_scores_are_taken_at_checkpoints_outside_the_budget(toy, tmp_path, endpoint, capsys):
    summary = run(toy(splits=3, checkpoints=2), tmp_path / "out")
    [row], [trial] = summary.scores.to_dict("records"), summary.trials.to_dict("records")
    winner = int(trial["best_candidate"])
    assert trial["examples"] == [winner + 100, winner + 300] and trial["seed_examples"] == [0, 0]
    assert (row["score"], row["low"], row["high"]) == (winner + 200, winner + 100, winner + 300)
    assert 0 == trial["curve_score"][0] <= trial["curve_score"][1] <= row["score"]
    histories = pd.read_parquet(tmp_path / "out/histories")
    assert len(histories.query("split != 'test'")) == trial["evaluations"] <= 12
    assert len(histories.query("split == 'test'")) == 2 * len(set(trial["curve_score"]))
    assert main(["show", str(tmp_path / "out")]) == 0
    assert "Mode: generalization" in capsys.readouterr().out


def test_tasks_are_taken_together_or_each_with_its_share(toy, tmp_path):
    summary = run(
        toy({"name": "all"}, {"name": "one", "multi_task": False}, splits=1), tmp_path / "o"
    )
    assert summary.scores.set_index("arm")["score"].to_dict() == {"all": 4.5, "one": 5.5}
    alone = pd.read_parquet(tmp_path / "o/histories").query("arm == 'one'")
    assert alone["task"].value_counts().to_dict() == {0: 6, 1: 6}


def test_a_noisy_winner_is_judged_afresh(toy, tmp_path):
    summary = run(manifest := toy(noisy=True, checkpoints=1), tmp_path / "out")
    assert manifest.domains[0].measure == "score, judged afresh"
    assert summary.trials["test_evaluations"].item() == 2


def test_after_an_outage_the_next_attempt_pays_for_nothing_twice(
    toy, tmp_path, endpoint, reported, undrawn
):
    manifest, down = toy(), error(503, "down")
    endpoint.script = [add_one] * 4 + [down] * 2
    first = run(manifest, tmp_path / "out")
    assert first.trials[["status", "evaluations"]].values.tolist() == [["outage", 6]]
    _, page, outcome = reported(manifest, tmp_path / "out")
    assert "outage" in page and "Run the sweep again" in " ".join(outcome.cautions)
    assert run(manifest, tmp_path / "out", attempt=2).scores["score"].item() == 10
    assert len(__import__(toy.module).calls) == 12

    for history in Store(tmp_path / "out").files():
        history.unlink()
    asked = len(endpoint.requests)
    sweeps.resume(manifest, tmp_path / "out")
    assert sweeps.summarize(manifest, tmp_path / "out").scores["score"].item() == 10
    assert (len(__import__(toy.module).calls), len(endpoint.requests)) == (13, asked), "one recheck"


def test_a_failed_trial_counts_as_the_seed_of_its_own_repetition():
    def trial(arm, repetition, seed=None):
        row = {"problem": "d", "arm": arm, "repetition": repetition, "device": "", "cost": math.nan}
        row |= {key: [] for key in ("examples", "seed_examples", "correct", "speedups")}
        row |= dict.fromkeys(["evaluations", "model_calls", "input_tokens", "output_tokens"], 1)
        row |= {"wall_seconds": 1, "curve_evaluations": [0, 9], "curve_cost": [0, 0]}
        if seed is None:
            return row | {"status": "error", "seed_score": math.nan, "score": math.nan}
        scores = {"seed_score": seed, "score": seed + 4, "curve_score": [seed, seed + 4]}
        return row | {"status": "completed", **scores}

    trials = [trial("a", 0, 0), trial("a", 1, 100), trial("a", 2)]
    trials += [trial("b", 0), trial("b", 1, 100), trial("b", 2)]
    summary = DomainSummary(pd.DataFrame(trials), {"d": "score"}, ["b", "a"], 0)
    figures = summary.scores[["arm", "score", "seed_score", "gain_low", "gain_high", "failed"]]
    assert figures.values.tolist() == [["a", 54, 50, 4, 4, 1], ["b", 52, 50, 0, 4, 2]]
    assert summary.pairs[["difference", "low", "high"]].values.tolist() == [[2, 0, 4]]
    assert summary.curves["score"].tolist() == [50, 52, 50, 54]
    assert summary.verdict == "No arm leads clearly."


def test_a_search_that_breaks_off_keeps_its_gain_and_is_named(toy, tmp_path, endpoint):
    manifest = toy()
    endpoint.script, endpoint.default = [add_one], Turn(text="")
    summary = run(manifest, tmp_path / "out")
    assert summary.scores["score"].item() == 1
    assert "broke off in 1 trials" in summary.cautions(is_subset=False)[0]


TIMED = """
import collections, nextprobe

def make():
    seen = collections.Counter()

    def evaluate(candidate, example):
        seen[candidate, example] += 1
        speedup = {"a": 2.0, "b": 1.125}.get(example, 0) * (candidate != "0")
        lucky = speedup + 0.1 * (seen[candidate, example] == 1 and speedup > 0)
        figures = {"correct": speedup > 0, "timed": speedup > 0, "device": "<made up>"}
        return lucky, figures | ({"speedup": lucky} if speedup else {})

    told = {"objective": "More.", "background": "", "budget": 18, "noisy": True}
    return nextprobe.Domain(seed_candidate="0", evaluator=evaluate, dataset=list("abc"), **told)
"""


def test_made_up_timings_become_fast_p_without_the_lucky_first(
    user_module, endpoint, tmp_path, reported
):
    endpoint.default = Turn(text=fenced(1))
    arms = [{"model": "scripted"}, {"name": "alone", "model": "scripted", "multi_task": False}]
    table = {"name": "t", "domains": [f"{user_module(TIMED)}:make"], "arms": arms}
    manifest = planning.plan(Sweep.checked(table, "test"), [str(tmp_path)])
    summary = run(manifest, tmp_path / "out")
    figures = summary.scores[["correct", "fast_1.0", "fast_1.1", "fast_1.2", "geometric_mean"]]
    assert figures.values.tolist() == [pytest.approx([2 / 3, 2 / 3, 2 / 3, 1 / 3, 1.5])] * 2
    page = reported(manifest, tmp_path / "out")[1]
    assert "&lt;made up&gt;" in page and "33%" in page and "against speedup" in page


def test_a_wrong_model_is_found_before_any_trial(toy, tmp_path):
    with pytest.raises(InputError, match="Arm 'missing' cannot begin"):
        check_agents(toy({"model": "missing"}), tmp_path)


def test_other_options_make_another_sweep(toy):
    plans = toy(), toy({"name": "b"}, repetitions=3), toy(splits=1)
    first, same, other = map(planning.identity, plans)
    assert first == same != other


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"domains": ["circle_paking"]}, "Did you mean 'circle_packing'"),
        ({"domains": ["cloudcast", "CloudCast"]}, "Two domains"),
        ({"domains": [{"name": "cloudcast", "options": {"sed": 1}}]}, "Domain 'cloudcast'.*'sed'"),
        ({"domains": [{"name": "cloudcast", "budget": 1}]}, "cannot score two texts"),
        ({"domains": [{"name": "prompt", "model": {"api_key": "x"}}]}, "does not belong"),
        ({"domains": ["cloudcast"], "problems": {"max_dim": 2}}, "file of its own"),
        ({"domains": ["cloudcast"], "arms": ["optuna_tpe"]}, "needs an arm with a model"),
        ({"domains": ["cloudcast"], "arms": [{"model": "m"}, "minimize"]}, "only on the domain"),
        ({"domains": ["cloudcast"], "arms": [{"model": "m", "multi_task": False}]}, "no separate"),
        ({"domains": ["cloudcast"], "arms": [{"model": "m", "harness": "codex"}]}, r"\[problems\]"),
        ({"arms": [{"model": "m", "backend": "islands"}]}, r"\[\[domains\]\]"),
    ],
)
def test_mistakes_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        planning.plan(Sweep.checked({"name": "t", "arms": [{"model": "m"}]} | table, "test"), [])


def test_the_constants_arm_gains_without_a_model(user_module, endpoint, tmp_path):
    table = {"name": "t", "arms": [{"solver": "constants"}], "repetitions": 1}
    table["domains"] = [{"name": "toy", "domain": f"{user_module(DIAL)}:make"}]
    manifest = planning.plan(Sweep.checked(table, "test"), [str(tmp_path)])
    [row] = run(manifest, tmp_path / "out").scores.to_dict("records")
    assert row["score"] == pytest.approx(0, abs=0.01) and row["evaluations"] <= 20
    assert not endpoint.requests
