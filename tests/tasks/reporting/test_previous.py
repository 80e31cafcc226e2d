import pytest

from nextprobe.core.errors import InputError
from nextprobe.tasks.reporting import previous

SOLVERS = """
    from nextprobe.solvers.numeric.baselines import BASELINES

    def good(fun, x0, budget): return BASELINES["newuoa"].solve(fun, x0, budget)
    def poor(fun, x0, budget): return BASELINES["bds"].solve(fun, x0, budget // 4)
"""


@pytest.fixture
def night(planned, run_here, user_module, home, undrawn):
    module = user_module(SOLVERS)

    def run(solver, **keys):
        arms = ["bds", {"name": "<ours>", "solver": f"{module}:{solver}"}]
        spec = {"names": ["ROSENBR", "BEALE", "CUBE"], "features": ["perturbed"], "repetitions": 2}
        manifest = planned(arms=arms, **spec | keys)
        return manifest, run_here(manifest).folder

    return run


def test_a_drop_since_the_latest_earlier_sweep_of_the_name_is_flagged(night, reported):
    night("poor")
    _, yesterday = night("good", repetitions=3)
    night("poor", name="another")
    _, unfinished = night("poor")
    next(unfinished.glob("histories/*")).unlink()
    today = night("poor")
    night("good")
    _, page, findings = reported(*today)
    changes = findings.comparison.changes.set_index("arm")
    assert findings.comparison.baseline == str(yesterday)
    assert dict(changes["verdict"]) == {"bds": "the same", "<ours>": "worse"}
    assert changes.at["<ours>", "low"] <= changes.at["<ours>", "change"] < -0.5
    assert "Regression: &lt;ours&gt; scores" in page and "<ours>" not in page
    assert "it has not finished" in page


def test_a_gain_is_no_regression_and_other_seeds_are_not_compared(night, reported):
    _, poor = night("poor")
    comparison = reported(*night("good"), baseline=str(poor))[2].comparison
    assert (list(comparison.changes["verdict"]), comparison.regressions()) == (
        ["the same", "better"],
        [],
    )
    comparison = reported(*night("poor", seed=1))[2].comparison
    assert (comparison.baseline, comparison.regressions()) == ("", [])
    assert "it differs in seed" in comparison.notes[0]


def test_a_baseline_that_is_no_sweep_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no sweep"):
        previous.require_sweep(str(tmp_path))
