import sys

import pytest

from nextprobe.core import plugins
from nextprobe.core.errors import InputError


def test_a_users_folder_is_searched_but_shadows_no_library(user_module, tmp_path):
    module = user_module("def solve(): return 7")
    assert plugins.resolve(f"{module}:solve", [str(tmp_path)])() == 7
    assert sys.path[-1] == str(tmp_path)


@pytest.mark.parametrize(
    ("source", "reference", "cause"),
    [
        ("def solve(): ...", "{}:slove", r"Did you mean '\w+:solve'"),
        ("import os; os.slove", "{}:solve", "no attribute 'slove'"),
        ("def solve(): ...", "{}.py:solve", "without '.py'"),
        ("def solve(:", "{}:solve", "SyntaxError"),
        ("raise SystemExit(3)", "{}:solve", "SystemExit"),
        ("solve = 3", "{}:solve", "name a function"),
    ],
)
def test_what_cannot_be_loaded_is_refused(user_module, tmp_path, source, reference, cause):
    with pytest.raises(InputError, match=cause):
        plugins.resolve(reference.format(user_module(source)), [str(tmp_path)])


def test_an_edit_anywhere_in_a_package_changes_its_digest(user_module, tmp_path):
    package = tmp_path / user_module("")
    (package / "inner").mkdir(parents=True)
    (package / "__init__.py").write_text("def solve(): ...")
    (package / "inner/step.py").write_text("SIZE = 1")
    plugins.resolve(f"{package.name}:solve", [str(tmp_path)])
    before = plugins.source_digest(package.name)
    (package / "inner/step.py").write_text("SIZE = 2")
    assert plugins.source_digest(package.name) != before
