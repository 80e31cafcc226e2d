import subprocess
import sys

import pytest

from nextprobe.cli.main import main
from nextprobe.tasks.setup.settings import preset_names


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sweep", "rotatd"], "Did you mean 'rotated'"),
        (["sweep", "--workers", "0"], "workers"),
        (["sweep", "--output", "x"], "--output"),
        (["swep"], "swep"),
        (["ui"], "Run `nextprobe sweep` first"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(home, capsys, arguments, words):
    assert main(arguments) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert words in line
    assert not list(home.iterdir())


def test_help_names_every_preset_and_loads_nothing_heavy():
    code = (
        "import sys; from nextprobe.cli.main import main; main(['sweep', '--help']);"
        "sys.exit(len({'prefect', 'mlflow', 'pandas', 'optiprofiler'} & set(sys.modules)))"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(name in shown.stdout for name in preset_names())
