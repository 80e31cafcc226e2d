import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextprobe
from nextprobe.evaluators.domains import shipped_rows
from nextprobe.evaluators.domains.arc_agi import read_puzzles
from nextprobe.evaluators.domains.arc_agi.grids import compare, mark
from tests.endpoint import KEY, Turn
from tests.evaluators.domains.small_judged import ARC_PROGRAM, puzzler
from tests.scripted import Script

pytestmark = pytest.mark.usefixtures("warm_sandboxes")
PUZZLES = [puzzle for split in read_puzzles(20, 0).values() for puzzle in split]
FIRST = PUZZLES[0]
[RIGHT] = FIRST.test_outputs
ROWS = shipped_rows("arc_agi/tasks.jsonl")


def run(body, model=str):
    domain = nextprobe.domain("arc_agi", model=model, size=1)
    program = "def solve(train_inputs, train_outputs, test_inputs, llm):\n"
    program += "".join(f"    {line}\n" for line in body.splitlines())
    return domain.evaluator(program, domain.dataset[0])


def test_the_seed_reads_a_right_reply():
    domain = nextprobe.domain("arc_agi", model=Script(f"So:\n{json.dumps(RIGHT, indent=1)}"))
    assert list(map(len, (domain.dataset, domain.valset, domain.test_set))) == [20, 20, 20]
    score, info = domain.evaluator(domain.seed_candidate, domain.dataset[0])
    assert (score, info["test"], info["model_calls"]) == (1, [["right"]], 1)
    assert ROWS[0]["id"] not in repr([info, domain.dataset])


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ({"test": [[[[0]], RIGHT]]}, 1),
        ({"test": [[[[0]], [[1]], RIGHT]]}, 0),
        ({"test": [[[[float(cell) for cell in row] for row in RIGHT]]]}, 0),
        ({"test": [[[[cell or False for cell in row] for row in RIGHT]]]}, 0),
        ({"test": [[]], "train": FIRST.train_outputs, "score": 1}, 0),
        ({"test": [[ROWS[0]["test"][0]["output"]]]}, 0),
        ({"test": []}, -0.1),
        ({"test": [[RIGHT], [RIGHT]]}, -0.1),
        (1.0, -0.1),
    ],
    ids=["second", "third", "floats", "booleans", "echo", "public", "few", "many", "claim"],
)
def test_only_two_exact_attempts_count(returned, expected):
    score, info = run(f"return {returned!r}")
    assert score == expected and ("error" in info) == (expected < 0)


def test_every_test_input_must_be_solved():
    puzzle = next(puzzle for puzzle in PUZZLES if len(puzzle.test_inputs) == 2)
    one, other = puzzle.test_outputs
    assert mark({"test": [[one], [other]]}, puzzle)[0]
    assert not mark({"test": [[one, other], [one]]}, puzzle)[0]


def test_the_parent_counts_calls_and_keeps_the_key(endpoint):
    endpoint.default = Turn(text="hello")
    body = """import os
print(os.environ)
for prompt in ["", None, "x" * 200_000, *["hi"] * 15]:
    try:
        llm(prompt)
    except RuntimeError:
        pass
return {"test": [[]], "model_calls": 0}"""
    _, info = run(body, "scripted")
    assert (len(endpoint.requests), info["model_calls"], info["denied_calls"]) == (10, 10, 8)
    assert "PATH" in info["printed"] and KEY not in info["printed"]


def test_a_program_cannot_swallow_an_outage():
    with pytest.raises(nextprobe.EvaluatorFault):
        run("try:\n    llm('hi')\nfinally:\n    return {'test': [[]]}", Script(OSError("down")))


def test_the_answers_file_cannot_be_read():
    path = f"{nextprobe.__path__[0]}/data/domains/arc_agi/tasks.jsonl"
    score, info = run(f"open({path!r}).read()")
    if info["isolation"] == "none":
        pytest.skip("there is no isolation here")
    assert score == -0.1 and ("PermissionError" in info["error"] or "NotFound" in info["error"])


def test_dear_calls_lose_a_tenth(endpoint):
    endpoint.default = lambda request: Turn(text=puzzler(json.dumps(request)))
    domain = nextprobe.domain("arc_agi", model=nextprobe.Model("scripted", prices=(0, 1e5)), size=1)
    score, info = domain.evaluator(ARC_PROGRAM, domain.dataset[0])
    assert (score, info["evaluation_cost"], info["scores"]) == (0.9, 2, {"solved": 1})


@given(st.integers(0, 10**6))
def test_colours_are_permuted_alike_throughout_a_puzzle(seed):
    puzzle = read_puzzles(1, seed)["train"][0]
    public = [
        pair[side] for p in ("train", "test") for side in ROWS[0][p][0] for pair in ROWS[0][p]
    ]
    ours = [cell for grids in puzzle for grid in grids for row in grid for cell in row]
    pairs = set(zip((c for grid in public for row in grid for c in row), ours, strict=True))
    assert (0, 0) in pairs and len(pairs) == len(dict(pairs)) == len(set(ours))


@given(st.recursive(st.none() | st.booleans() | st.integers(0, 2) | st.floats(), st.lists))
def test_any_value_gets_a_verdict(value):
    assert (compare(value, [[1]]) == "right") == (repr(value) == "[[1]]")
