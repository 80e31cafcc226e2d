import numpy as np
import pytest

import nextprobe
from nextprobe.evaluators.domains.blackbox.meter import Meter
from nextprobe.tasks.suites.text.rivals import RIVALS, run_rival

OPTIONS = {"problem": "Hartmann3_3D", "calls": 12, "seed": 3}


@pytest.fixture
def paid(monkeypatch):
    """The points and values of all calls of a hidden function."""
    calls, plain = [], Meter.call
    monkeypatch.setattr(
        Meter, "call", lambda meter, x: calls.append((x, y := plain(meter, x))) or y
    )
    return calls


@pytest.mark.parametrize("name", RIVALS)
def test_a_rival_spends_equal_calls_on_the_domains_function(name, paid):
    curve = run_rival(name, OPTIONS, 3, 0)
    values = [value for _, value in paid]
    assert len(values) == 36
    assert curve == [-min(values[:calls]) for calls in (12, 24, 36)]
    replay = f"def solve(f, config, best_xs):\n    f({paid[np.argmin(values)][0]})"
    assert nextprobe.domain("blackbox", **OPTIONS).evaluator(replay)[0] == curve[-1]


@pytest.mark.parametrize("name", RIVALS)
def test_a_rival_repeats_with_its_seed(name, capfd):
    first, again, other = (run_rival(name, OPTIONS, 2, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", RIVALS)
@pytest.mark.parametrize("problem", ["Problem03_1D", "Plateau_2D", "F05_LinearSlope_2D"])
def test_awkward_functions_get_all_their_calls(name, problem, paid):
    assert len(run_rival(name, {"problem": problem, "calls": 30}, 2, 0)) == 2
    assert len(paid) == 60


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("optuna", {}, 1, 0), "Unknown rival"),
        (("minimize", {"call": 5}, 1, 0), "Did you mean 'calls'"),
        (("minimize", {}, 0, 0), "candidates must be"),
        (("minimize", {}, 10**6, 0), "at most 1,000,000 calls"),
    ],
)
def test_bad_requests_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        run_rival(*arguments)
