"""What holds for every domain whose candidates are algorithms."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import nextprobe
from tests.evaluators.domains.small_programs import SMALL
from tests.scripted import writes

pytestmark = pytest.mark.usefixtures("warm_sandboxes")
each = pytest.mark.parametrize("name", SMALL)


def small(name, **options):
    domain = nextprobe.domain(name, **SMALL[name][0] | options)
    return domain, lambda text: domain.evaluator(text, *(domain.dataset or [])[:1])


@each
def test_a_scripted_proposer_improves_the_seed(name):
    domain, proposer = small(name)[0], writes("raise ValueError('slip')", SMALL[name][1])
    config = nextprobe.GEPAConfig(
        engine={"max_metric_calls": 40, "max_candidate_proposals": 2},
        reflection={"reflection_lm": proposer},
    )
    result = nextprobe.optimize_anything(**domain.arguments, config=config)
    assert result.best_candidate.strip() == SMALL[name][1].strip()
    assert result.best_score > result.val_aggregate_scores[0]
    assert domain.test_set is None or result.test.gain > 0
    assert domain.background.splitlines()[0] in str(proposer.prompts[0])
    assert not any(
        example.get("scenario", example.get("name")) in str(proposer.prompts)
        for example in [*(domain.valset or []), *(domain.test_set or [])]
    )


@each
def test_a_failure_is_explained_briefly_and_ranks_last(name):
    domain, evaluate = small(name)
    failed, info = evaluate("print('x ' * 50_000)\nraise ValueError('slip ' * 50_000 + 'end')")
    assert failed < evaluate(domain.seed_candidate)[0]
    assert info["error"].endswith("end")
    assert info["isolation"] == domain.isolation != ""
    assert len(json.dumps(info)) < 8000


@each
def test_threads_get_the_scores_of_a_single_one(name):
    domain, evaluate = small(name)
    texts = [domain.seed_candidate, SMALL[name][1]] * 2
    with ThreadPoolExecutor(4) as pool:
        scores = [score for score, _ in pool.map(evaluate, texts)]
    assert scores == [evaluate(text)[0] for text in texts[:2]] * 2


@each
def test_a_hang_is_cut_off(name):
    assert "time limit" in small(name, time_limit=0.2)[1]("while True: pass")[1]["error"]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("circle_packing", {"n": 0}, "n must be a whole number"),
        ("circle_packing", {"n": "26"}, "n must be a whole number"),
        ("circle_packing", {"n": []}, "a list of 1 to"),
        ("circle_packing", {"n": [5, 10**6]}, "at most 300"),
        ("circle_packing", {"warm_start": "no"}, "true or false"),
        ("blackbox", {"problem": "Ackley_12D"}, "Did you mean 'Ackley_11D'"),
        ("blackbox", {"calls": 1e9}, "at most 100,000"),
        ("blackbox", {"seed": -1}, "seed must be"),
        ("cloudcast", {"splits": "new"}, "fresh, paper"),
        ("cloudcast", {"time_limit": True}, "time_limit must be"),
        ("cloudcast", {"time_limit": float("nan")}, "time_limit must be"),
        ("cant_be_late", {"size": 1e9}, "at most 10,000"),
        ("cant_be_late", {"guard": "loose"}, "strict, paper, none"),
        ("cant_be_late", {"traces": "a.json"}, "both traces and splits"),
        ("cant_be_late", {"traces": "absent.json", "splits": "b.csv"}, "no file"),
    ],
)
def test_bad_options_are_refused(name, options, words):
    with pytest.raises(ValueError, match=words):
        nextprobe.domain(name, **options)


@pytest.mark.parametrize("name", ["circle_packing", "cloudcast", "cant_be_late"])
def test_a_foreign_example_is_refused(name):
    domain = nextprobe.domain(name, **{"n": [3]} if name == "circle_packing" else {"size": 1})
    with pytest.raises(ValueError, match="example"):
        domain.evaluator(domain.seed_candidate, {"n": 4})
