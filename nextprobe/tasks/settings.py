"""The sweep file: its keys, and reading it or a preset."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from nextprobe.core.errors import InputError, unknown
from nextprobe.core.text import choose, fold

PRESETS = resources.files("nextprobe.data") / "presets"
LARGEST_FILE = 1_000_000
MOST_ARMS = 50


def _printable(name: str) -> str:
    if not name.isprintable():
        raise InputError("A name must be one line of printable characters.")
    return name


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(_printable),
]
Count = Annotated[int, Field(strict=True, ge=1)]


class Table(BaseModel):
    """A table of the sweep file. Its keys may be typed in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        table: dict[str, Any] = {}
        for typed, value in given.items():
            if fold(typed) not in cls.model_fields:
                _refuse_misplaced(typed)
            key = choose("key", typed, cls.model_fields)
            if key in table:
                raise InputError(f"The key {key!r} is given twice; keep one.")
            table[key] = value
        return table


def _refuse_misplaced(key: str) -> None:
    places: dict[type[Table], str] = {
        Sweep: "at the top of the file, above every [table]",
        Problems: "under [problems]",
        Arm: "under [[arms]]",
    }
    for table, place in places.items():
        if fold(key) in table.model_fields:
            raise InputError(f"The key {key!r} belongs {place}.")


class Problems(Table):
    """Which problems are run, under which features and budget."""

    library: Name = "s2mpj"
    names: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    type: Name | None = None
    min_dim: Count | None = None
    max_dim: Count | None = None
    budget_factor: Count = 50
    features: tuple[Name, ...] = ()


class Arm(Table):
    """A solver under a name of its own; either stands for the other when left out."""

    name: Name
    solver: Name

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"name": given}
        if isinstance(given, dict) and len(given) == 1:
            [(key, value)] = given.items()
            if fold(key) in ("name", "solver"):
                return {"name": value, "solver": value}
        return given


class Sweep(Table):
    """Every arm on every problem, `repetitions` times."""

    name: Name
    repetitions: Count = 1
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**32)] = 0
    time_limit: Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)] = 600.0
    trials_per_task: Count | None = None
    problems: Problems = Problems.model_construct()
    arms: tuple[Arm, ...]

    @field_validator("arms")
    @classmethod
    def _distinct(cls, arms: tuple[Arm, ...]) -> tuple[Arm, ...]:
        if not 1 <= len(arms) <= MOST_ARMS:
            raise InputError(f"A sweep takes 1 to {MOST_ARMS} arms, not {len(arms)}.")
        names = [fold(arm.name) for arm in arms]
        for arm in arms:
            if names.count(fold(arm.name)) > 1:
                raise InputError(f"Two arms are named {arm.name!r}; give each a name of its own.")
        return arms

    @classmethod
    def from_toml(cls, content: bytes, origin: str, default_name: str) -> Self:
        """Parse and check a sweep file; `origin` is what error messages call it."""
        try:
            table = tomllib.loads(content.decode("utf-8-sig"))
            named = "name" in map(fold, table)
            return cls.model_validate(table if named else {"name": default_name, **table})
        except UnicodeDecodeError:
            raise InputError(f"{origin} is not UTF-8 text; save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{origin} is not valid TOML: {error}.") from None
        except ValidationError as error:
            raise InputError(f"{origin}{_first_fault(error)}") from None


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = "".join(f" #{p + 1}" if isinstance(p, int) else f", {p}" for p in fault["loc"])
    if fault["type"] == "value_error":
        return f"{place}: {fault['ctx']['error']}"
    if fault["type"] == "missing":
        return f"{place}: This key is required; add it."
    plainer = {
        "tuple_type": "Input should be a list in [brackets], or tables in [[double brackets]]",
        "model_type": "Input should be a table of keys",
        "too_short": "Input should list at least one",
    }
    return f"{place}: {plainer.get(fault['type'], fault['msg'])}, not {fault['input']!r:.60}."


def preset_names() -> list[str]:
    """The sweeps that ship with the package."""
    return sorted(file.name.removesuffix(".toml") for file in PRESETS.iterdir())


def read(source: str) -> tuple[Sweep, list[str]]:
    """The sweep in a preset or a file, and the folders in which its user's modules may lie."""
    folders = [str(Path.cwd())]
    if (name := fold(source)) in preset_names():
        return Sweep.from_toml((PRESETS / f"{name}.toml").read_bytes(), name, name), folders
    path = Path(source).expanduser()
    if not path.is_file():
        if path.suffix or len(path.parts) > 1 or path.is_dir():
            raise InputError(f"There is no file {source!r}. Give a sweep file's path or a preset.")
        raise unknown("preset", source, preset_names())
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{source} is over {LARGEST_FILE:,} bytes; is it the sweep file?")
    sweep = Sweep.from_toml(path.read_bytes(), source, path.stem)
    return sweep, [str(path.resolve().parent), *folders]
