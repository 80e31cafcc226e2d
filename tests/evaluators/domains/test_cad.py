import importlib.util
import io
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial import ConvexHull

import nextprobe
from nextprobe.evaluators.domains import Invalid
from nextprobe.evaluators.domains.cad import views
from nextprobe.evaluators.domains.cad.mesh import measure, read_mesh
from tests.evaluators.domains.small_judged import PYRAMID
from tests.scripted import Script

pytestmark = pytest.mark.usefixtures("warm_sandboxes")
CORNERS = [list(corner) for corner in itertools.product((0, 1), repeat=3)]
FACES = ConvexHull(CORNERS).simplices.tolist()


def rate(script, library="numpy"):
    domain = nextprobe.domain("cad", model=(judge := Script('{"score": 50}')), library=library)
    return *domain.evaluator(script, domain.dataset[0]), judge


def side_view(vertices, triangles):
    return np.array(Image.open(io.BytesIO(views.draw(read_mesh([vertices, triangles]))["side"])))


@pytest.mark.parametrize(
    "returned",
    [
        "picture.png",
        [[], []],
        [CORNERS, [[0, 1, 8]]],
        [CORNERS, [[0, 1, -1]]],
        [CORNERS, [[0, 1, 2.0]]],
        [CORNERS, [[0, True, 2]]],
        [CORNERS, [[0, 1, 2, 3]]],
        [CORNERS, [[0, 0, 1]]],
        [CORNERS, [[0, 1, 2]] * 200_001],
        [[[0, 0, 0]] * 3, [[0, 1, 2]]],
        *([[[0, 0, x], *CORNERS], FACES] for x in (np.nan, np.inf, 10**400, "1", None)),
    ],
    ids=range(15),
)
def test_a_bad_mesh_is_refused(returned):
    with pytest.raises(Invalid):
        read_mesh(returned)


def test_measures_tell_holes_and_loose_pieces():
    unwelded = [[CORNERS[k] for face in FACES for k in face], np.arange(36).reshape(-1, 3).tolist()]
    facts = measure(read_mesh(unwelded))
    assert (facts["pieces"], facts["open_edges"], facts["extent"]) == (1, 0, [1, 1, 1])
    vertices = CORNERS + (np.array(CORNERS) + 2).tolist()
    facts = measure(read_mesh([vertices, FACES[1:] + (np.array(FACES) + 8).tolist()]))
    assert (facts["pieces"], facts["open_edges"]) == (2, 3)


def test_near_faces_hide_far_ones_and_z_is_up():
    wall = [[-1, 0, -1], [1, 0, -1], [0, 0, 1]]
    shades = []
    for y in (-0.3, 0.3):
        chip = [[-0.2, y, -0.2], [0.2, y, -0.2], [0, 0.5 * y, 0.2]]
        image = side_view(wall + chip, [[0, 1, 2], [3, 4, 5]])
        shades.append(image[256, 256, 0] == image[380, 256, 0])
    assert shades == [False, True]
    assert (image[380] < 255).sum() > (image[130] < 255).sum() > 0


@settings(max_examples=4)
@given(st.integers(0, 10**6), st.floats(1e-3, 1e3))
def test_a_convex_body_covers_the_area_of_its_shadow(seed, scale):
    points = np.random.default_rng(seed).normal(size=(30, 3)) * scale + 7
    body = [points.tolist(), ConvexHull(points).simplices.tolist()]
    area = ConvexHull(read_mesh(body).vertices[:, ::2] * views.MARGIN * views.PIXELS / 2).volume
    assert (side_view(*body)[:, :, 1] < 255).sum() == pytest.approx(area, rel=0.02)


def test_a_heap_of_large_triangles_is_refused():
    with pytest.raises(Invalid, match="Too many"):
        views.draw(read_mesh([CORNERS, FACES * 10_000]))


def test_only_the_mesh_is_taken_from_a_script():
    *_, plain = rate(PYRAMID)
    score, info, judge = rate(PYRAMID + "open('side.png', 'w').write('100/100'); print('hello')")
    assert score == 0.5 and judge.prompts == plain.prompts and len(info["images"]) == 3
    assert info["printed"] == "hello\n" and info["mesh"]["open_edges"] == 0


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("open('view.png', 'w')\ndef build(): return 'view.png'", "must return a shape"),
        ("def build():\n    return oops", "return oops"),
        ("", "no function build"),
    ],
)
def test_a_failed_script_scores_zero_unjudged(script, reason):
    score, info, judge = rate(script)
    assert score == 0 and reason in info["error"] and not judge.prompts


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"nextprobe\[cad\]"):
        nextprobe.domain("cad", model=str)


@pytest.mark.skipif(not importlib.util.find_spec("build123d"), reason="needs the extra `cad`")
@pytest.mark.parametrize("size", [0.1, 1000])
def test_a_build123d_solid_is_meshed_at_any_scale(size):
    script = f"""from build123d import *
def build():
    with BuildPart() as made:
        Box({size}, {size}, {size})
        Cylinder({0.3 * size}, {2 * size})
    return made
"""
    score, info, _ = rate(script, "build123d")
    assert score == 0.5 and info["mesh"]["extent"] == pytest.approx([size, size, 2 * size])
    assert (info["mesh"]["pieces"], info["mesh"]["open_edges"]) == (1, 0)
