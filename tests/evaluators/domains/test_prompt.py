import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextprobe
from nextprobe.evaluators.domains import Invalid
from nextprobe.evaluators.domains.prompt.answers import grade_number, grade_text
from nextprobe.evaluators.domains.prompt.facility import CATEGORIES
from tests.endpoint import Turn
from tests.scripted import Script

AIME = Path(__file__).parents[4] / "shared/domains/data/aime/problems.jsonl"
PLAIN = {"urgency": "low", "sentiment": "neutral", "categories": dict.fromkeys(CATEGORIES, False)}


def splits(domain):
    return domain.dataset, domain.valset, domain.test_set


def first(reply, candidate="Go.", **options):
    domain = nextprobe.domain("prompt", model=lambda _: reply, size=1, **options)
    return domain.evaluator(candidate, domain.dataset[0])


def test_facility_support_reference_values():
    domain = nextprobe.domain("prompt", task="Facility Support", model=lambda _: json.dumps(PLAIN))
    scores = [[domain.evaluator(domain.seed_candidate, e)[0] for e in s] for s in splits(domain)]
    assert list(map(len, scores)) == [66, 66, 68]
    means = [sum(s) / len(s) for s in scores]
    assert means == pytest.approx([0.573232, 0.624242, 0.597549], abs=1e-6)
    _, info = first(f"Well:\n```json\n{json.dumps(PLAIN)}\n```", task="facility_support")
    assert info["scores"] == {"urgency": 0, "sentiment": 1, "categories": 0.9}


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(PLAIN) * 2,
        json.dumps([PLAIN, PLAIN | {"urgency": "high"}]),
        json.dumps(PLAIN)[:-1] + ', "urgency": "high"}',
        json.dumps(PLAIN | {"urgency": ["low", "medium", "high"]}),
        json.dumps(PLAIN | {"categories": {}}),
        json.dumps(PLAIN | {"categories": dict.fromkeys(CATEGORIES, 0)}),
        json.dumps({"urgency": "high", "categories": PLAIN["categories"]}),
        '{"a":' * 100_000 + "}",
        "high",
    ],
    ids=range(9),
)
def test_only_one_whole_object_earns_anything(reply):
    score, info = first(reply, task="facility_support")
    assert score == 0 and info["error"] and not any(info["scores"].values())


@pytest.mark.parametrize(
    "reply",
    [
        *("48 + 24\nAnswer: 72", "**Final answer:** $72.00.\n\n", "#### 72", "She sold 72 clips."),
        *("\\[\n\\boxed{72}\n\\]", r"Answer: \frac{144}{2}", "Answer: 072\r\n"),
    ],
)
def test_the_last_line_is_read(reply):
    score, info = first(reply)
    assert score == 1 and info["right_answer"] == "72" and "48/2 = 24" in info["worked_solution"]


@pytest.mark.parametrize(
    "reply",
    [
        *("Answer: 71, 72, 73", "Answer: 71,72", "Answer: 72 or 73", "Answer: 70-72", "", "-72"),
        *("Answer: 72\nAnswer: 73", "72\nI hope this helps.", "72/0", "1e999999999", "7" * 5000),
    ],
    ids=range(11),
)
def test_lists_and_other_places_earn_nothing(reply):
    assert first(reply)[0] == 0


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6), st.text(max_size=30))
def test_a_reply_is_right_for_at_most_one_answer(numbers, filler):
    assert grade_number(f"{filler}\nAnswer: {numbers[0]:,}", str(numbers[0]))[0] == 1
    reply = filler.join(map(str, numbers))
    for grade in (grade_number, grade_text):
        try:
            earned = sum(grade(reply, str(number))[0] for number in set(numbers))
        except Invalid:
            earned = 0
        assert earned <= 1


def test_a_reply_that_is_cut_off_has_no_answer(endpoint):
    endpoint.default = Turn(text="So far 72", cut_off=True)
    domain = nextprobe.domain("prompt", model="scripted", size=1)
    score, info = domain.evaluator("Go.", domain.dataset[0])
    assert score == 0 and "cut off" in info["error"]


def test_pasted_and_long_instructions_are_refused_without_a_call():
    solver = Script("Answer: 72")
    domain = nextprobe.domain("prompt", model=solver)
    example = domain.dataset[0]
    assert set(example) == {"id", "problem"}
    pasted = domain.dataset[7]["problem"]
    for text in (pasted, pasted.upper().replace(" ", " *\n"), "\u200b".join(pasted), "a " * 3001):
        score, info = domain.evaluator(text, example)
        assert score == 0 and ("copies" in info["error"] or "limit" in info["error"])
    assert not solver.prompts
    problems = [{e["problem"] for e in split} for split in splits(domain)]
    assert len(set.union(*problems)) == 300


def test_aime_comes_from_the_users_file():
    with pytest.raises(ValueError, match="option file"):
        nextprobe.domain("prompt", model=str, task="aime")
    if not AIME.exists():
        pytest.skip("AIME's problems may not be shipped, and ../shared has no copy")
    domain = nextprobe.domain("prompt", model=lambda _: "Answer: 242", task="aime", file=AIME)
    assert list(map(len, splits(domain))) == [45, 45, 30]
    [example] = [e for e in domain.dataset if "In isosceles trapezoid $ABCD$, p" in e["problem"]]
    assert domain.evaluator(domain.seed_candidate, example)[0] == 1


def test_a_spreadsheets_file_is_the_same_as_json_lines(tmp_path):
    rows = [(f"What is the word for {k}, in short?", f"Word {k}") for k in range(9)]
    lines = [json.dumps({"problem": problem, "answer": answer}) for problem, answer in rows]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    table = "".join(f"{problem}; {answer} \r\n" for problem, answer in [*rows, rows[0]])
    (tmp_path / "a.csv").write_bytes(f"\ufeffQuestion;Answer\r\n{table};\r\n".encode())

    def make(name, **options):
        return nextprobe.domain(
            "prompt", model=lambda _: "**Answer:** word  4.", file=tmp_path / name, **options
        )

    domain = make("a.csv")
    assert splits(domain) == splits(make("a.jsonl")) != splits(make("a.jsonl", seed=1))
    assert list(map(len, splits(domain))) == [3, 3, 3]
    assert sum(domain.evaluator("Go.", e)[0] for s in splits(domain) for e in s) == 1


def test_a_file_without_val_gets_it_from_train(tmp_path):
    (path := tmp_path / "a.csv").write_text("q,a,Split\nx,1,Train\ny,2,train \nz,3,TEST\n")
    domain = nextprobe.domain("prompt", model=str, file=path, problem_column="Q", answer_column="a")
    assert list(map(len, splits(domain))) == [1, 1, 1] and domain.test_set[0]["problem"] == "z"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("problem,question,answer\na,b,1\n", "problem_column"),
        ("problem,result\na,1\n", "answer_column"),
        ("problem,answer\na,1\nb,\n", "example 2 has no 'answer'"),
        ("problem,answer\na,1\na,2\n", "examples 1 and 2"),
        ("problem,answer,split\na,1,train\na,1,test\n", "examples 1 and 2"),
        ("problem,answer,split\na,1,later\n", "must be train, val or test"),
        ('problem,answer\na,"3,5"\n', "may be a decimal"),
        ("problem,answer\na,1\n", "too few"),
        ('{"problem": "a", "answer": [1]}\n', "text or a finite number"),
        ("[1, 2]", "must be an object"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, text, message):
    (path := tmp_path / "problems.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        nextprobe.domain("prompt", model=str, file=path)
