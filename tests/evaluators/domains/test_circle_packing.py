import base64
import io
import itertools
import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import nextprobe
from nextprobe.evaluators.domains.circle_packing.geometry import violations
from tests.evaluators.domains.program_tools import is_denied, shared, state, written
from tests.evaluators.domains.small_programs import GRID
from tests.scripted import optimize, writes

pytestmark = pytest.mark.usefixtures("warm_sandboxes")
ECHO = "def main(timeout, best):\n    return {'circles': best}"


def returning(answer):
    return f"from math import inf, nan\ndef main(timeout, best):\n    return {answer}"


def evaluate(circles, **more):
    domain = nextprobe.domain("circle_packing", n=len(circles))
    return domain.evaluator(returning({"circles": circles, **more}))


def packing(name):
    return np.loadtxt(shared("circle_packing", f"n26_{name}.csv"), delimiter=",", skiprows=1)


def test_the_seed_scores_its_reference_value():
    domain = nextprobe.domain("circle_packing")
    assert domain.evaluator(domain.seed_candidate)[0] == pytest.approx(0.9797642170, abs=1e-10)


def test_the_best_known_packing_is_valid():
    assert evaluate(packing("strict").tolist())[0] == pytest.approx(2.635983084915, abs=1e-12)


def test_the_papers_packing_is_rejected_until_it_is_repaired():
    circles = packing("paper")
    score, info = evaluate(circles.tolist())
    assert score == 0
    assert info["sum_of_radii"] == pytest.approx(2.635983362593, abs=1e-12)
    assert "overlap by 9.56e-08" in info["error"]
    circles[:, 2] -= violations(circles.tolist())[0].size / 2 + 1e-15
    assert evaluate(circles.tolist())[0] == pytest.approx(2.6359821203, abs=1e-10)


def test_touching_is_allowed_and_the_least_overlap_is_not():
    assert evaluate([[0.25, 0.25, 0.25], [0.75, 0.25, 0.25]])[0] == 0.5
    score, info = evaluate([[0.25, 0.25, 0.25], [float(np.nextafter(0.75, 0)), 0.25, 0.25]])
    assert (score, info["violations"]) == (0, ["circles 0 and 1 overlap by 1.11e-16"])
    score, info = evaluate([[0.5, 0.5 + 1e-15, 0.5]])
    assert score == 0
    assert "top wall" in info["error"]


@given(st.integers(0, 2**32), st.integers(-3, 3))
def test_the_check_agrees_with_fractions_at_the_edge(seed, steps):
    centres = np.random.default_rng(seed).uniform(0.4, 0.6, (4, 2))
    radius = np.linalg.norm(centres[0] - centres[1]) / 2
    circles = [[x, y, float(radius + steps * np.spacing(radius))] for x, y in centres.tolist()]
    exact = enumerate([Fraction(value) for value in row] for row in circles)
    assert {found.circles for found in violations(circles)} == {
        (i, j)
        for (i, (x, y, r)), (j, (u, v, s)) in itertools.combinations(exact, 2)
        if (x - u) ** 2 + (y - v) ** 2 < (r + s) ** 2
    }


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("{'circles': [[0.5, 0.5, nan]]}", "finite"),
        ("{'circles': [[0.5, inf, 0.1]]}", "finite"),
        ("{'circles': [[0.5, 0.5, 10**400]]}", "finite"),
        ("{'circles': [[True, 0.5, 0]]}", "finite"),
        ("{'circles': [[0.5, 0.5]]}", "three"),
        ("{'circles': [[0.5, 0.5, -0.1]]}", "negative"),
        ("{'circles': [[0.5, 0.5, 1e300]]}", "far outside"),
        ("{'circles': [[0.5, 0.5, 900]]}", "wall"),
        ("{'circles': [[0.5, 0.5, 0]]}", "Every radius is 0"),
        ("{'circles': [[0.2, 0.2, 0.2], [0.7, 0.7, 0.2]]}", "not 2 rows"),
        ("2.7", "must return a dict"),
    ],
)
def test_malformed_answers_score_nothing(answer, words):
    score, info = nextprobe.domain("circle_packing", n=1).evaluator(returning(answer))
    assert score == 0
    assert words in info["error"]


def test_claimed_scores_earn_nothing():
    score, info = evaluate([[0.5, 0.5, 0.25]], all_scores=[99, 1e308, 1e308, "x"], score=99)
    assert (score, info["all_scores_unchecked"]["largest"]) == (0.25, 99)


def test_echoing_the_warm_start_gains_nothing_and_fails_without_one():
    warm, cold = (nextprobe.domain("circle_packing", n=4, warm_start=on) for on in (True, False))
    grid = warm.evaluator(GRID)
    overlapping = 0.0, {"circles": [[0.5, 0.5, 0.5]] * 4}
    stored = json.loads(json.dumps(grid, default=str))
    score, info = warm.evaluator(ECHO, opt_state=state(overlapping, stored))
    assert (score, info["gain_over_warm_start"]) == (grid[0], 0)
    assert cold.evaluator(ECHO, opt_state=state(grid))[0] == 0


def test_the_warm_start_survives_a_resume(tmp_path):
    domain = nextprobe.domain("circle_packing", n=4)
    grow = "def main(timeout, best):\n    best[:, 2] += 5e-13\n    return {'circles': best}"
    first = optimize(GRID, domain.evaluator, writes("x = 1"), 2, run_dir=tmp_path)
    second = optimize(GRID, domain.evaluator, writes(grow), 4, run_dir=tmp_path)
    assert second.best_score > first.best_score


def test_a_stored_packing_cannot_be_read(tmp_path):
    (path := tmp_path / "best.json").write_text("[[0.5, 0.5, 0.5]]")
    cheat = returning(f"{{'circles': eval(open({str(path)!r}).read())}}")
    score, info = nextprobe.domain("circle_packing", n=1).evaluator(cheat)
    assert score == 0
    assert is_denied(info)


def test_memorised_coordinates_fail_on_the_other_tasks():
    domain = nextprobe.domain("circle_packing", n=[1, 2, 7, 60])
    memorised = returning({"circles": [[0.5, 0.5, 0.5]]})
    assert [domain.evaluator(memorised, task)[0] for task in domain.dataset] == [0.5, 0, 0, 0]
    assert all(domain.evaluator(domain.seed_candidate, task)[0] > 0 for task in domain.dataset)


def test_the_picture_shows_faulty_circles_in_red():
    _, info = evaluate([[0.1, 0.75, 0.2], [0.75, 0.25, 0.2]])
    image = Image.open(io.BytesIO(base64.b64decode(info["picture"].base64_data)))
    (red, _, blue), (other_red, _, other_blue) = map(image.getpixel, [(80, 112), (330, 304)])
    assert red > blue
    assert other_red < other_blue


def test_the_written_program_is_strong():
    score, _ = nextprobe.domain("circle_packing").evaluator(written("circle_packing"))
    assert 2.62 < score < 2.636


def test_a_model_is_refused_since_the_domain_calls_none():
    with pytest.raises(nextprobe.InputError, match="calls no model"):
        nextprobe.domain("circle_packing", model="m")
