"""A program written against a release keeps working. surface.txt has a line for each public name,
attribute, parameter and flag. A line changes only with an upgrade step in CHANGELOG.md."""

import dataclasses
import inspect
from pathlib import Path

import pytest

import nextprobe
from nextprobe.cli.main import app

PINNED = Path(__file__).with_name("surface.txt")
PLAIN = (type(None), bool, int, float, str, tuple)
PUBLIC = {name: getattr(nextprobe, name) for name in nextprobe.__all__}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("nextprobe.")


def parameters(name, function):
    for place, given in enumerate(inspect.signature(function).parameters.values()):
        if given.name == "self":
            continue
        line = f"{name}({given.name}): {given.kind.description}"
        if given.kind <= given.POSITIONAL_OR_KEYWORD:
            line += f" {place}"
        if given.default is not given.empty:
            line += f" = {given.default!r}" if isinstance(given.default, PLAIN) else " = ..."
        yield line


def members(kind):
    found = {k: v for base in kind.__mro__[::-1] if is_ours(base) for k, v in vars(base).items()}
    special = {"__call__"} if kind is nextprobe.SearchState else {"__call__", "__init__"}
    return {k: v for k, v in found.items() if (k in special and is_ours(v)) or k[0] != "_"}


def in_python():
    for name, thing in PUBLIC.items():
        yield name
        if inspect.isfunction(thing):
            yield from parameters(name, thing)
        elif inspect.isclass(thing) and is_ours(thing):
            if dataclasses.is_dataclass(thing):
                yield from (
                    f"{name}.{f.name}" for f in dataclasses.fields(thing) if f.name[0] != "_"
                )
            for key, member in members(thing).items():
                yield f"{name}.{key}"
                if inspect.isroutine(member) and is_ours(method := getattr(thing, key)):
                    yield from parameters(f"{name}.{key}", method)


def on_the_command_line():
    for command in (name for name in app if name[0] != "-"):
        usual = app.default_parameter
        for argument in app[command].assemble_argument_collection(default_parameter=usual):
            needed = " (required)" * bool(argument.required)
            names = set(argument.names) - {"*"}  # That is a dataclass of flags.
            yield from (f"nextprobe {command} {name}{needed}" for name in names)


def surface():
    return {*in_python(), *on_the_command_line()}


def test_nothing_that_was_released_has_changed():
    assert sorted(set(PINNED.read_text().splitlines()) - surface()) == []


def test_all_that_is_public_has_been_pinned_on_purpose():
    assert sorted(surface() - set(PINNED.read_text().splitlines())) == []


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if is_ours(thing)])
def test_a_public_name_and_its_methods_have_docstrings(name):
    things = {name: PUBLIC[name]}
    if inspect.isclass(PUBLIC[name]):
        things |= {
            key: getattr(PUBLIC[name], key)
            for key, member in members(PUBLIC[name]).items()
            if key[0] != "_" and (inspect.isroutine(member) or isinstance(member, property))
        }
    lacking = [
        k for k, thing in things.items() if (inspect.getdoc(thing) or f"{k}(").startswith(f"{k}(")
    ]
    assert lacking == []
