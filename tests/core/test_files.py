import pytest

from nextprobe.core import files


def test_state_lives_in_the_current_folder_unless_told_otherwise(home, monkeypatch):
    assert files.home() == home / ".nextprobe"
    monkeypatch.setenv("NEXTPROBE_HOME", "elsewhere")
    assert files.home() == home / "elsewhere"


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), files.replacing(path) as draft:
        draft.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
