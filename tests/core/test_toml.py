import pytest

from nextprobe.core.errors import InputError
from nextprobe.core.toml import parse_toml
from nextprobe.jobs.job import Job

JOB = {"command": "simulate {x}", "variables": {"x": 1}}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a = 1\nb =\xa02\n", r"'b =\xa02'"),
        ("```toml\na = 1\n```\n", "'```toml'"),
        ("a = “b”\n", "'a = “b”'"),
        ("a = 1\rb = 2\r", r"'a = 1\rb = 2\r'"),
        ("a = [1,\n", "end of document"),
    ],
)
def test_a_syntax_error_shows_its_line(text, shown):
    with pytest.raises(InputError) as refusal:
        parse_toml(text.encode(), "job.toml")
    assert shown in str(refusal.value)


def test_a_shown_line_holds_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "a1" * 80)
    with pytest.raises(InputError) as refusal:
        parse_toml(f"key = {key}".encode(), "job.toml")
    assert key[:20] not in str(refusal.value)


@pytest.mark.parametrize("given", [{"budget": "40"}, {"timeout": "1.5"}])
def test_a_number_in_quotes_is_told_to_drop_them(given):
    with pytest.raises(InputError, match="without quotes"):
        Job.checked(JOB | given, "job.toml")


def test_a_command_pasted_from_a_web_page_is_split_into_words():
    assert Job.checked(JOB | {"command": "simulate\xa0{x}"}, "job.toml").command == (
        "simulate",
        "{x}",
    )
