"""A file:// address takes the same way as an object store's."""

import os

import pytest

from nextprobe.core.errors import InputError
from nextprobe.tasks.storage.location import absolute, locate, visiting


@pytest.fixture
def bucket(home):
    (home / "the bucket").mkdir()
    return home / "the bucket"


def names(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def write(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)


def test_what_a_failed_run_had_not_sent_is_sent_by_the_next(bucket):
    first = locate(bucket.as_uri())
    with pytest.raises(KeyboardInterrupt), first.held():
        write(first.folder, "manifest.json", "histories/a", "histories/b", "running/c", ".lock")
        first.push("manifest.json", "histories/a")
        raise KeyboardInterrupt
    assert names(bucket) == ["histories/a", "manifest.json"]

    second = locate(bucket.as_uri())
    with second.held():
        assert (second.folder / "running/c").exists()
        (second.folder / "histories/a").rename(second.folder / "aside")
    assert names(bucket) == ["aside", "histories/b", "manifest.json"]
    assert not second.folder.exists()
    with visiting(bucket.as_uri()) as location:
        assert (location.folder / "aside").read_text() == "histories/a"


def test_another_machine_waits_until_the_lease_has_run_out(bucket, home):
    ours, theirs = locate(bucket.as_uri()), locate(bucket.as_uri(), home / "elsewhere")
    with ours.held():
        for other in (theirs, locate(bucket.as_uri())):
            with pytest.raises(InputError, match="is running"), other.held():
                pass
        os.utime(bucket / ".lease", (0, 0))
        with theirs.held():
            assert b"elsewhere" in (bucket / ".lease").read_bytes()


def test_other_files_are_neither_fetched_nor_joined(bucket):
    write(bucket, "photos/cat")
    location = locate(bucket.as_uri())
    with pytest.raises(InputError, match="holds other files"), location.held():
        pass
    assert (names(bucket), names(location.folder)) == (["photos/cat"], [])


@pytest.mark.parametrize("address", ["s3://me:hunter2@bucket/x", "s3://b/x?secret_key=hunter2"])
def test_an_address_with_keys_is_refused_without_showing_them(address):
    with pytest.raises(InputError, match="in the environment") as refusal:
        absolute(address)
    assert "hunter2" not in str(refusal.value)


def test_an_unknown_kind_of_store_is_refused():
    with pytest.raises(InputError, match="Give a folder, s3://"):
        locate("nosuch://bucket/x")
