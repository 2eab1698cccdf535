"""One XML file. Expat parses it, and no entity or DTD is ever loaded."""

import math
import re
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from onecopy._errors import InputError
from onecopy._formats.class_lists import whole_number
from onecopy._formats.text_files import MIB, read_bytes

MAX_BYTES = 16 * MIB
MAX_ELEMENTS = 500_000
_MAX_SIDE = 2**31 - 1
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FLAGS = {"": False, "unspecified": False, "false": False, "true": True}


class Object(NamedTuple):
    line: int
    name: str
    corners: list[float]  # xmin, ymin, xmax and ymax, as written
    is_difficult: bool


class FaultyObject(NamedTuple):
    line: int
    fault: str


class Annotation(NamedTuple):
    file_name: str  # without folders; empty if it is not given
    size: tuple[int, int] | None
    objects: list[Object | FaultyObject]
    is_of_the_challenge: bool


def _parse_tree(content: bytes, path: str) -> tuple[Element, dict[Element, int]]:
    """The root, and the line of each element. Tags come in lower case."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    lines: dict[Element, int] = {}

    def start(tag: str, _attributes: object) -> None:
        if len(lines) == MAX_ELEMENTS:
            raise InputError(
                f"{path}: it has more than the limit of {MAX_ELEMENTS:,} elements. Cut the image into tiles."
            )
        lines[builder.start(tag.lower(), {})] = parser.CurrentLineNumber

    def refuse_entity(*_: object) -> NoReturn:
        raise InputError(
            f"{path}: line {parser.CurrentLineNumber}: XML entities are not read. Write out their text."
        )

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except expat.ExpatError as error:
        raise InputError(
            f"{path}: line {error.lineno}: expected XML: {expat.ErrorString(error.code)}. Correct the file, "
            "and save it as UTF-8."
        ) from None
    except (ValueError, LookupError):
        raise InputError(
            f"{path}: line 1: the encoding that it declares is not read. Save it as UTF-8, and declare that."
        ) from None
    finally:
        parser.StartElementHandler = parser.EntityDeclHandler = parser.SkippedEntityHandler = None  # a cycle
    return builder.close(), lines


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _coordinate(box: Element, tag: str) -> float:
    text = _text(box, tag)
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        found = f"{text[:40]!r}" if text else "none"
        raise InputError(f"expected a number in <{tag}>, found {found}. Write pixels as in 48 or 48.5.")
    return float(text)


def _is_difficult(element: Element) -> bool:
    text = _text(element, "difficult")
    if (number := whole_number(text)) is not None:
        return number != 0
    if text.lower() not in _FLAGS:
        raise InputError(f"expected 0 or 1 in <difficult>, found {text[:40]!r}. Write one of those.")
    return _FLAGS[text.lower()]


def _object(element: Element, line: int) -> Object | FaultyObject:
    # Only its own children count: a <part> has a name and a box too.
    name, boxes = _text(element, "name"), element.findall("bndbox")
    if not name:
        return FaultyObject(line, "expected a class in <name>, found none. Name the object, or remove it.")
    if len(boxes) != 1:
        return FaultyObject(line, f"expected one <bndbox>, found {len(boxes)}. Give each <object> one box.")
    try:
        corners = [_coordinate(boxes[0], tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
        return Object(line, name, corners, _is_difficult(element))
    except InputError as error:
        return FaultyObject(line, str(error))


def _size(root: Element) -> tuple[int, int] | None:
    """labelImg writes zeros for an image whose size it did not get."""
    width, height = (whole_number(_text(root, f"size/{side}")) or 0 for side in ("width", "height"))
    return (width, height) if 0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE else None


def parse_annotation(content: bytes, path: str) -> Annotation:
    root, lines = _parse_tree(content, path)
    if root.tag != "annotation":
        raise InputError(
            f"{path}: expected <annotation>, found <{root.tag[:40]}>. Export the labels as Pascal VOC, or "
            "move this file away."
        )
    return Annotation(
        file_name=re.split(r"[/\\]", _text(root, "filename"))[-1],
        size=_size(root),
        objects=[_object(element, lines[element]) for element in root.iter("object")],
        is_of_the_challenge=_text(root, "source/database").startswith("The VOC"),
    )


def read_annotation(path: str) -> Annotation:
    return parse_annotation(read_bytes(path, MAX_BYTES), path)
