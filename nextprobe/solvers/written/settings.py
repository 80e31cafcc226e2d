"""The autopilot's settings from lines of `name = number`."""

from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.names import choose
from nextprobe.core.toml import parse_toml
from nextprobe.solvers.numeric.settings import Settings

DEFAULTS = vars(Settings())
MOST_RADII = 20
USUAL_RANGE, WHOLE_RANGE = (1e-9, 1e6), (1, 10_000)
# Outside these, a setting no longer does what its name says.
RANGES = {
    "degree": (2, 5),
    **dict.fromkeys(("metric_rate", "metric_pull", "caution", "warp_penalty"), (0, 1e6)),
    **dict.fromkeys(("longest_step", "growth", "rough_shrinkage", "widening"), (1, 1000)),
    **dict.fromkeys(("shrinkage", "failure_shrinkage", "explosion_shrinkage"), (0.01, 0.99)),
    **dict.fromkeys(("poor_ratio", "good_ratio", "retreat", "shape_rate", "short_step"), (0, 1)),
    **dict.fromkeys(("wall_share", "abandon_share", "rough_share"), (0, 1)),
    **dict.fromkeys(("shelf_rise", "shelf_move"), (0, 1)),
}


def parse_settings(text: str) -> Settings:
    """The text is TOML. What it leaves out has its default."""
    values: dict[str, Any] = {}
    for typed, value in parse_toml(text.encode(errors="replace"), "The settings' text").items():
        name = choose("setting", typed, DEFAULTS)
        if name in values:
            raise InputError(f"The setting {name!r} is given twice; keep one.")
        if not isinstance(DEFAULTS[name], tuple):
            values[name] = _number(name, value, isinstance(DEFAULTS[name], int))
        elif isinstance(value, list) and 1 <= len(value) <= MOST_RADII:
            values[name] = tuple(_number(name, item, False) for item in value)
        else:
            raise InputError(
                f"{name} takes a [list] of 1 to {MOST_RADII} numbers, not {value!r:.60}."
            )
    return Settings(**values)


def _number(name: str, value: Any, whole: bool) -> float:
    low, high = RANGES.get(name, WHOLE_RANGE if whole else USUAL_RANGE)
    if type(value) not in (int, float) or not low <= value <= high or (whole and value % 1):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} takes {kind} from {low:g} to {high:g}, not {value!r:.60}.")
    return int(value) if whole else float(value)
