import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import nextprobe
from tests.endpoint import KEY, Turn, error
from tests.evaluators.domains.small_judged import SMALL, as_model
from tests.scripted import optimize, writes

pytestmark = pytest.mark.usefixtures("warm_sandboxes")


def small(name, model, **options):
    return nextprobe.domain(name, **SMALL[name][0] | options, model=model)


@pytest.mark.parametrize("name", SMALL)
def test_a_short_run_beats_the_seed_on_held_out_examples(name):
    _, better, scripted = SMALL[name]
    domain = small(name, as_model(scripted))
    arguments = domain.arguments
    seed, evaluator = arguments.pop("seed_candidate"), arguments.pop("evaluator")
    proposer = writes(*["build = None"] * (seed is None), better)
    result = optimize(seed, evaluator, proposer, 16, max_candidate_proposals=3, **arguments)
    assert result.best_candidate.strip() == better.strip()
    assert result.test.best >= 0.7 > 0.1 > result.test.seed
    assert domain.noisy == (name in ("svg", "cad"))


@pytest.mark.parametrize("name", SMALL)
def test_through_an_endpoint_cost_is_reported_and_an_outage_is_no_score(name, endpoint):
    _, better, scripted = SMALL[name]
    domain = small(name, nextprobe.Model("scripted", prices=(1, 2), retries=0))
    assert not endpoint.requests
    endpoint.default = lambda request: Turn(text=scripted(json.dumps(request)))
    score, info = domain.evaluator(better, domain.dataset[0])
    assert score >= 0.7 and info["evaluation_cost"] > 0 and "error" not in info
    assert info["model_calls"] == len(endpoint.requests)
    assert info.get("isolation", "") == domain.isolation and KEY not in repr(info)
    endpoint.default = error(503, f"down for {KEY}")
    with pytest.raises(nextprobe.EvaluatorFault, match="not serving") as caught:
        domain.evaluator(better, domain.dataset[0])
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("name", ["prompt", "arc_agi", "agent_skills"])
def test_an_overflow_is_the_candidates_failure(name, endpoint):
    endpoint.context = 1
    domain = small(name, "scripted")
    score, info = domain.evaluator(SMALL[name][1], domain.dataset[0])
    assert score <= 0 and "too long" in info["error"]


@pytest.mark.parametrize("name", SMALL)
def test_bad_options_are_named(name):
    with pytest.raises(ValueError, match="needs the option model"):
        nextprobe.domain(name)
    with pytest.raises(ValueError, match="size must be"):
        small(name, str, size=0)
    option = "max_length" if name == "prompt" else "time_limit"
    with pytest.raises(ValueError, match=f"{option} must be"):
        small(name, str, **{option: "long"})


@pytest.mark.parametrize("model", [lambda prompt: 1 / 0, lambda prompt: 72])
def test_a_broken_function_is_a_fault(model):
    domain = small("prompt", model)
    with pytest.raises(nextprobe.EvaluatorFault, match="The solver gave no reply"):
        domain.evaluator("Go.", domain.dataset[0])


def test_a_functions_cost_is_charged_once_across_threads():
    class Priced:
        def __init__(self):
            self.calls = []

        total_cost = property(lambda self: 5 + 0.25 * len(self.calls))

        def __call__(self, prompt):
            self.calls.append(prompt)
            return "Answer: 1"

    domain = small("prompt", Priced())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(domain.evaluator, ["Go."] * 40, domain.dataset * 20))
    assert sum(info["evaluation_cost"] for _, info in results) == pytest.approx(10)
