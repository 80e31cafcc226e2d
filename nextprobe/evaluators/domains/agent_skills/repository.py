"""A repository as texts by their paths: the one that ships, or a user's."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nextprobe import data
from nextprobe.core.errors import InputError

Files = dict[str, str]
TESTS, HIDDEN = "tests/", "tests/hidden/"
MOST_FILES, MOST_BYTES, LARGEST_FILE = 2000, 10_000_000, 1_000_000
# These may hold a clean copy, from which a bug could be undone.
LEFT_FOLDERS = ("__pycache__", "build", "dist", "node_modules", "site-packages", "htmlcov")
LEFT_ENDINGS = (".egg-info", ".orig", ".bak", ".rej", ".patch", ".diff", "~")


@dataclass(frozen=True)
class Repository:
    """Its tests lie in tests/, and those in tests/hidden/ are kept from the agent."""

    files: Files

    @property
    def sources(self) -> list[str]:
        """The files in which bugs are planted, and the only ones that a patch can change."""
        return [
            name
            for name in self.files
            if name.endswith(".py")
            and not name.startswith(TESTS)
            and not PurePosixPath(name).name.startswith(("test_", "conftest.", "setup."))
        ]

    @property
    def test_modules(self) -> list[str]:
        """By the names under which they are imported."""
        paths = [PurePosixPath(name) for name in self.files if name.startswith(TESTS)]
        return [".".join(path.with_suffix("").parts) for path in paths if path.match("test*.py")]

    @property
    def import_folders(self) -> list[str]:
        """From which its code is imported."""
        return [".", *["src"] * any(name.startswith("src/") for name in self.files), "tests"]

    @property
    def packages(self) -> set[str]:
        """The names that its top folders and modules would have once installed."""
        return {name.removeprefix("src/").split("/")[0] for name in self.sources}

    def visible(self) -> "Repository":
        """What the agent gets."""
        return Repository({k: text for k, text in self.files.items() if not k.startswith(HIDDEN)})


def is_hidden(test: str) -> bool:
    """By a test's dotted name."""
    return test.startswith(HIDDEN.replace("/", "."))


def shipped_repository() -> Repository:
    """The library `depot`."""
    top = data.FOLDER / "domains/agent_skills/repository"
    names = {path.relative_to(top).with_suffix("").as_posix(): path for path in top.rglob("*.txt")}
    return Repository({name: names[name].read_text("utf-8") for name in sorted(names)})


def read_repository(top: Path) -> Repository:
    """Its text files, without links, history, backups, builds, or names that start with a dot."""
    if not (top / TESTS).is_dir():
        raise InputError(f"repository must be a folder with unittest tests in tests/; not {top}.")
    files, size = {"tests/__init__.py": ""}, 0
    for count, path in enumerate(_paths(top), 1):
        if (own := path.stat().st_size) <= LARGEST_FILE and (text := _text(path)) is not None:
            files[path.relative_to(top).as_posix()], size = text, size + own
        if count > MOST_FILES or size > MOST_BYTES:
            raise InputError(
                f"{top} has over {MOST_FILES:,} files or {MOST_BYTES:,} bytes of text. Give a "
                "copy with only the code and its tests."
            )
    return Repository(dict(sorted(files.items())))


def _paths(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = [
            name
            for name in filter(_is_kept, folders)
            if name not in LEFT_FOLDERS and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        paths = (Path(folder, name) for name in filter(_is_kept, names))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _is_kept(name: str) -> bool:
    return not (name.startswith(".") or name.endswith(LEFT_ENDINGS))


def _text(path: Path) -> str | None:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); remove it.") from None
    except UnicodeDecodeError:
        if path.suffix == ".py":
            raise InputError(f"{path} is not UTF-8 text; save it as that.") from None
        return None
    return None if "\0" in text else text
