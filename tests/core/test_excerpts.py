import pytest

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import one_line
from nextprobe.core.names import choose


@pytest.mark.parametrize("typed", ["nelder_mead", "Nelder-Mead", " NELDER MEAD "])
def test_names_match_however_they_are_typed(typed):
    assert choose("solver", typed, ["powell", "nelder_mead"]) == "nelder_mead"


def test_names_that_differ_only_in_case_need_the_exact_one():
    assert choose("problem", "AB", ["ab", "AB"]) == "AB"
    with pytest.raises(InputError, match="'ab' or 'AB'"):
        choose("problem", "Ab", ["ab", "AB"])


def test_errors_are_one_line_without_keys(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    error = ValueError("bad key sk-0123456789\nat https://me:hunter2@localhost/v1")
    assert one_line(error) == "ValueError: bad key *** at https://***@localhost/v1"
