import pytest

from nextprobe.core.errors import InputError
from nextprobe.core.tables.table import LARGEST_FILE
from nextprobe.evaluators.datasets import read_examples

CLEAN = 'question,answer\n"Well, why?",007\n"two\nlines",1.50\n'
EXAMPLES = [
    {"question": "Well, why?", "answer": "007"},
    {"question": "two\nlines", "answer": "1.50"},
]
LINES = '{"question": "Well, why?", "answer": "007"}\n{"question": "two\\nlines", "answer": "1.50"}'


@pytest.fixture
def read(tmp_path):
    def save_and_read(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_examples(tmp_path / name)

    return save_and_read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", 'question;answer\nWell, why?;007\n"two\nlines";1.50'),
        ("a.txt", 'question\tanswer\nWell, why?\t007\n"two\nlines"\t1.50'),
        ("a.csv", 'sep=;\nquestion;answer\nWell, why?;007\n"two\nlines";1.50'),
        ("a.csv", '\nquestion,answer\n\n"Well, why?",007\n,\n"two\nlines",1.50\n\n'),
        ("a.csv", 'question, answer\n"Well, why?", "007"\n"two\nlines", 1.50'),
        ("a.csv", ',question,answer,\n0,"Well, why?",007,\n1,"two\nlines",1.50,'),
        ("a.csv", "My quiz\n" + CLEAN),
        ("a.csv", "Quiz,\n,\n" + CLEAN),
        ("a.csv", "Quiz, May 2024\n\n" + CLEAN),
        ("a.csv", CLEAN + "question,answer\n"),
        ("a.JSONL", "\ufeff" + LINES.replace("\n", "\r\n\r\n")),
        ("a.json", LINES),
        ("a.json", "[" + LINES.replace("\n", ",\n") + "]"),
        ("a.jsonl", "[\n" + LINES.replace("\n", ",\n") + "\n]"),
    ],
)
def test_files_as_people_save_them_give_the_same_examples(read, name, text):
    assert read(name, text) == EXAMPLES


def test_cells_stay_text_with_their_spaces(read):
    assert read("a.csv", "code,n\n  pass,1\n") == [{"code": "  pass", "n": "1"}]
    assert read("a.csv", 'task\n"a, b"\nc; d\n') == [{"task": "a, b"}, {"task": "c; d"}]
    assert read("a.jsonl", '"a\u2028b"\n3\n') == ["a\u2028b", 3]


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.csv", "question\nWell, why?\nSo, what?\n", "whether line 1"),
        ("a.csv", "my question\nWell, why?\nSo, what?\n", "whether line 1"),
        ("a.csv", "my question,answer\nWell, why,a\nSo, what,b\n", "whether line 1"),
        ("a.csv", f"```csv\n{CLEAN}```", "Markdown fence"),
        ("a.csv", "a,b\n1,\0\n", "NUL"),
        ("a.csv", "a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells"),
        ("a.csv", 'a,b\n"open,2\n3,4\n', "line 2: a quoted cell"),
        ("a.csv", "a,b;c\nd,e;f\n", "commas or semicolons"),
        ("a.csv", "one,1\ntwo,2\n", "Add a header"),
        ("a.csv", "a,a\n1,2\n", "rename one"),
        ("a.csv", "a,b\n", "no examples"),
        ("a.jsonl", "", "no examples"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.jsonl", LINES + "\n{'a': 1}", "line 3, column 2"),
        ("a.json", '{"examples": [1, 2]}', "one JSON value"),
        ("a.json", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, name, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(name, text)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(LARGEST_FILE + 1)
    with pytest.raises(InputError, match="take a sample"):
        read_examples(tmp_path / "big.csv")
