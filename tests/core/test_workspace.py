import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nextprobe.core.workspace.copy import Copy

NAMES = st.sampled_from(["a", "d", "d/b", "d/e", "d/e/c", "link", "new", "d/new"])
ACTS = {
    "write": lambda path, _: path.write_text("xx"),
    "remove": lambda path, _: shutil.rmtree(path) if path.is_dir() else path.unlink(),
    "folder": lambda path, _: path.mkdir(),
    "lock": lambda path, _: path.chmod(0),
    "move": Path.rename,
    "link": Path.symlink_to,
    "hard link": Path.hardlink_to,
}


def picture(top):
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in folders + files):
            inside = path.readlink() if path.is_symlink() else path.is_dir() or path.read_text()
            found[path.relative_to(top)] = inside, path.lstat().st_mode
    return found


ACT = st.tuples(st.sampled_from(list(ACTS)), NAMES, NAMES)


@pytest.mark.parametrize("is_watched", [True, False])
@given(st.lists(st.lists(ACT), max_size=3))
@example([[("hard link", "new", "a"), ("write", "new", "a"), ("remove", "new", "a")]])
@example([[("remove", "d/e", "a"), ("folder", "d/e", "a"), ("write", "d/e/new", "a")]])
def test_whatever_is_done_to_a_copy_is_undone(is_watched, evaluations):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve() / "project"
        (folder / "d/e").mkdir(parents=True)
        for file in ("a", "d/b", "d/e/c"):
            (folder / file).write_text("ok")
        (folder / "link").symlink_to("d/b")
        (mirror := folder.with_name("mirror")).mkdir()
        original, copy = picture(folder), Copy(folder, mirror, (), ())
        if not is_watched:
            copy.close()
        for acts in evaluations:
            for act, first, second in acts:
                with suppress(OSError):
                    ACTS[act](copy.path / first, copy.path / second)
            copy.undo(copy.changes())
            assert picture(copy.path) == picture(folder) == original
            assert not copy.changes()
        copy.close()
