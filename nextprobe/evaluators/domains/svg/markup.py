"""What SVG markup may hold: shapes and paint, and nothing that writes words or reads a file."""

import re
from typing import NoReturn
from xml.parsers import expat

from nextprobe.evaluators.domains import Invalid, excess

LONGEST, MOST_ELEMENTS, DEEPEST, WIDEST = 200_000, 3000, 50, 4096
NAMESPACE = "http://www.w3.org/2000/svg"
ELEMENTS = {
    *("svg", "g", "defs", "symbol", "use", "title", "desc", "style"),
    *("path", "rect", "circle", "ellipse", "line", "polyline", "polygon"),
    *("linearGradient", "radialGradient", "stop", "pattern", "clipPath", "mask", "marker"),
    *("filter", "feBlend", "feColorMatrix", "feComponentTransfer", "feComposite", "feFlood"),
    *("feConvolveMatrix", "feDiffuseLighting", "feDisplacementMap", "feDistantLight", "feTile"),
    *("feDropShadow", "feFuncA", "feFuncB", "feFuncG", "feFuncR", "feGaussianBlur", "feMerge"),
    *("feMergeNode", "feMorphology", "feOffset", "fePointLight", "feSpecularLighting"),
    *("feSpotLight", "feTurbulence"),
}
# A backslash can spell any of the others in CSS.
OUTSIDE = re.compile(r"url\s*\((?!\s*[\"']?#)|@import|@font-face|\\", re.IGNORECASE)
LENGTH = re.compile(r"\s*\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?(px|pt|pc|mm|cm|in|%)?\s*", re.ASCII)
PIXELS_A_UNIT = {"pt": 4 / 3, "pc": 16, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96}


def objection(text: str) -> str:
    """Why the markup will not be rendered, or nothing."""
    if too_long := excess(text, LONGEST):
        return too_long
    reader, parser = _Reader(), expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.text
    parser.StartDoctypeDeclHandler = lambda *_: _refuse("A DTD, with or without entities,")
    parser.ProcessingInstructionHandler = lambda *_: _refuse("A processing instruction")
    try:
        parser.Parse(text, True)
        _check_references("".join(reader.styles))
    except (expat.ExpatError, ValueError) as error:
        return f"It is not well-formed XML: {error}."
    except Invalid as refusal:
        return str(refusal)
    return ""


class _Reader:
    def __init__(self) -> None:
        self.styles: list[str] = []
        self._open: list[str] = []
        self._count = 0

    def start(self, name: str, attributes: dict[str, str]) -> None:
        space, _, tag = name.rpartition(" ")
        if not self._open:
            if (space, tag) != (NAMESPACE, "svg"):
                raise Invalid(f'The outermost element must be <svg xmlns="{NAMESPACE}">.')
            _check_canvas(attributes)
        if space != NAMESPACE or tag not in ELEMENTS:
            _refuse(f"The element <{tag[:40]}>")
        self._open.append(tag)
        self._count += 1
        if self._count > MOST_ELEMENTS or len(self._open) > DEEPEST:
            _refuse(f"Having over {MOST_ELEMENTS:,} elements, or nesting over {DEEPEST},")
        for key, value in attributes.items():
            local = key.rpartition(" ")[2].casefold()
            if local.startswith("on"):
                _refuse(f"The script attribute {local[:40]}")
            if local in ("href", "src", "base") and not value.startswith("#"):
                _refuse("A reference that does not start with #")
            _check_references(value)

    def end(self, _: str) -> None:
        self._open.pop()

    def text(self, text: str) -> None:
        if "style" in self._open:
            self.styles.append(text)


def _check_references(text: str) -> None:
    if OUTSIDE.search(text):
        _refuse("A reference that does not start with #, an import or a backslash")


def _check_canvas(attributes: dict[str, str]) -> None:
    box = attributes.get("viewBox", "").replace(",", " ").split()[2:]
    sides = [attributes[name] for name in ("width", "height") if name in attributes]
    if len(box) != 2 and (len(sides) != 2 or any("%" in side for side in sides)):
        raise Invalid("The <svg> element needs a viewBox, or a width and a height.")
    for side in (*box, *sides):
        found = LENGTH.fullmatch(side)
        size = float(found[1] + (found[2] or "")) * PIXELS_A_UNIT.get(found[3], 1) if found else 0
        if not 0 < size <= WIDEST:
            raise Invalid(f"A side of the canvas is {side!r:.40}; keep it from 1 to {WIDEST}.")


def _refuse(what: str) -> NoReturn:
    raise Invalid(f"{what} is not allowed.")
