import subprocess
import sys

from nextprobe.core.process import Child

STUCK_IN_C = """
    import os, re, subprocess

    def main():
        print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, flush=True)
        re.match("(a*)*b", "a" * 200)
"""
PARENT = """
import sys
from nextprobe.core.process import Child
Child(sys.argv[1], environment={"PYTHONPATH": sys.argv[2]}).process.wait()
"""


def test_a_killed_parent_takes_a_stuck_child_and_its_children_along(
    user_module, tmp_path, eventually, is_gone
):
    command = [sys.executable, "-c", PARENT, f"{user_module(STUCK_IN_C)}:main", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        child, grandchild = map(int, parent.stdout.readline().split())
        assert not is_gone(child)
        parent.kill()
    assert eventually(lambda: is_gone(child) and is_gone(grandchild))


def test_an_ending_is_told_in_words(eventually):
    child = Child("signal:pause", environment={})
    assert child.ending() is None
    child.kill()
    assert child.ending().startswith("signal 9")
