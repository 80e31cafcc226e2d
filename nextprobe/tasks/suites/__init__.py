"""The kinds of sweep. To add one, write a `Suite` in a folder here, give it a table in the sweep
file (setup/settings.py) and its records in the manifest, and list it below."""

from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.suites.base import Suite
from nextprobe.tasks.suites.numeric.suite import NumericSuite
from nextprobe.tasks.suites.text.suite import TextSuite

# By the table of the sweep file that says what the arms run on.
SUITES: dict[str, type[Suite]] = {"[problems]": NumericSuite, "[[domains]]": TextSuite}


def suite_of(manifest: Manifest) -> Suite:
    """A sweep's suite."""
    return SUITES[manifest.settings.table](manifest)
