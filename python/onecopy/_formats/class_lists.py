"""Lists of class names, and perhaps colours, in the forms that data sets ship them."""

import csv
import json
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onecopy import _core
from onecopy._errors import ArgumentTypeError, InputError
from onecopy._formats.folders import extension_of, names_in
from onecopy._formats.text_files import MIB, numbered_lines, read_text

MAX_BYTES = MIB

Color = tuple[int, int, int]

# The likeliest first. A list with colours says more than one without.
_FILE_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"((label|class)[-_]?(colou?rs|dict|map)|colou?r[-_]?map)\.(txt|csv|json)",
        r"(_?classes|class[-_]?(names|list|id_to_name)|id2label|objectInfo\d*)\.(txt|csv|json)",
        r".*\.names|_?darknet\.labels|(labels|predefined_classes)\.txt",
    )
]
_NAME_COLUMNS = ("name", "names", "class", "classes", "class name", "class names", "label", "readable")
_ID_COLUMNS = ("id", "idx", "index", "value", "pixel value", "class id", "label id")
_COLOR_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"))

_RGB = r"(?P<r>\d{1,3})[\s,;]+(?P<g>\d{1,3})[\s,;]+(?P<b>\d{1,3})"
_ID = r"(?P<id>-1|\d{1,9})"
# A list has one of these forms only if every line has it, since a name may have digits in it.
_LINE_FORMS = [
    re.compile(pattern)
    for pattern in (
        rf"{_RGB}",
        rf"{_ID}[\s,;]+{_RGB}(?:[\s,;]+(?P<name>.+))?",
        rf"{_RGB}[\s,;]+(?P<name>.+)",
        rf"{_ID}[\s,;:]+(?P<name>\D.*?)[\s,;:]{_RGB}",
        rf"(?P<name>.+?)[\s,;:]{_RGB}(?::.*)?",
        r"(?P<name>[^:]+)::.*",  # CVAT's, without colours
        rf"{_ID}[\s,;:]+(?P<name>.+)",
    )
]
_MAX_LINE = 1000
_MAX_TITLE_LINES = 5


@dataclass(frozen=True)
class ClassEntry:
    id: int
    name: str | None = None
    color: Color | None = None


def find_class_list(folders: Iterable[str]) -> str | None:
    """A file that is named like one, in the first of the folders that has any."""
    for folder in folders:
        names = names_in(folder)
        for pattern in _FILE_NAMES:
            for name in filter(pattern.fullmatch, names):
                if os.path.isfile(path := os.path.join(folder, name)):
                    return path
    return None


def categories_of(entries: Iterable[ClassEntry], place: str) -> list[dict[str, Any]]:
    """One for each number up to the highest. A class without a name is called as Ultralytics would."""
    by_id: dict[int, ClassEntry] = {}
    for entry in entries:
        if not 0 <= entry.id < _core.MAX_CLASSES:
            raise InputError(
                f"{place}: class {entry.id} is outside the limit of 0 to {_core.MAX_CLASSES - 1:,}. "
                "Number the classes from 0."
            )
        if entry.id in by_id:
            raise InputError(f"{place}: class {entry.id} is listed twice. Give each its own number.")
        by_id[entry.id] = entry
    categories = []
    for number in range(max(by_id, default=-1) + 1):
        entry = by_id.get(number, ClassEntry(number))
        category: dict[str, Any] = {"id": number, "name": entry.name or f"class_{number}"}
        if entry.color:
            category["color"] = list(entry.color)
        categories.append(category)
    return categories


def whole_number(value: object) -> int | None:
    """Of an integer, or of text such as `3` or `3.0`."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, str) and (digits := re.fullmatch(r"(-?[0-9]{1,18})(\.0*)?", value.strip())):
        return int(digits[1])
    return None


def _color(value: object, place: str) -> Color:
    if isinstance(value, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", value):
        value = list(bytes.fromhex(value[1:]))
    if isinstance(value, Iterable) and not isinstance(value, str):
        match [whole_number(each) for each in value]:
            case [int(red), int(green), int(blue)] if all(0 <= each <= 255 for each in (red, green, blue)):
                return red, green, blue
    raise InputError(f"{place}: expected a colour. Write red, green and blue, each from 0 to 255.")


def _column_name(text: object) -> str:
    return str(text).strip().lower().replace("_", " ")


def _from_fields(position: int, fields: Mapping[Any, object], place: str) -> ClassEntry:
    """Of a row of a table, or an object in JSON."""
    fields = {_column_name(key): value for key, value in fields.items() if value not in (None, "")}
    name = next((fields[column] for column in _NAME_COLUMNS if column in fields), None)
    number = whole_number(next((fields[column] for column in _ID_COLUMNS if column in fields), position))
    if number is None:
        raise InputError(f"{place}: expected a whole number for the class. Write its value in the labels.")
    color = fields.get("color", fields.get("colour"))
    for columns in _COLOR_COLUMNS:
        if any(column in fields for column in columns):
            color = [fields.get(column) for column in columns]
    if not isinstance(name, str | int | None) or (name is None and color is None):
        raise InputError(f"{place}: expected a name or a colour for the class. Give it one.")
    name = None if name is None else str(name).strip()
    return ClassEntry(number, name, None if color is None else _color(color, place))


def _from_item(position: int, item: object, place: str) -> ClassEntry:
    if isinstance(item, str):
        return ClassEntry(position, item)
    if isinstance(item, Mapping):
        return _from_fields(position, item, place)
    return ClassEntry(position, None, _color(item, place))


def _from_mapping(classes: Mapping[Any, Any], place: str) -> list[ClassEntry]:
    """Numbers to names or colours, or names to numbers or colours."""
    is_by_number = all(whole_number(key) is not None for key in classes)
    entries = []
    for position, (key, value) in enumerate(classes.items()):
        own_place = f"{place}: {key!r:.40}"
        if is_by_number:
            entries.append(_from_item(whole_number(key) or 0, value, own_place))
        elif isinstance(value, Mapping):
            entries.append(_from_fields(position, {"name": key, **value}, own_place))
        elif (number := whole_number(value)) is not None:
            entries.append(ClassEntry(number, str(key)))
        else:
            entries.append(ClassEntry(position, str(key), _color(value, own_place)))
    return entries


def _from_values(classes: Iterable[Any], place: str) -> list[ClassEntry]:
    if isinstance(classes, Mapping):
        return _from_mapping(classes, place)
    return [_from_item(position, item, f"{place}: item {position}") for position, item in enumerate(classes)]


def _from_json(text: str, path: str) -> list[ClassEntry]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: expected JSON: {error}. Correct the file.") from None
    return _from_document(document, path)


def _from_yaml(text: str, path: str) -> list[ClassEntry]:
    from onecopy._formats.yaml_files import load_yaml  # PyYAML takes 20 ms to import

    return _from_document(load_yaml(text, path), path)


def _from_document(document: object, path: str) -> list[ClassEntry]:
    if isinstance(document, dict):
        lists = (document.get(key) for key in ("names", "classes", "labels", "categories", "id2label"))
        document = next((each for each in lists if isinstance(each, list | dict)), document)
    if not isinstance(document, list | dict):
        raise InputError(f"{path}: expected a list or a map of classes, found one value. List the names.")
    return _from_values(document, path)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _is_header(cells: list[str]) -> bool:
    has_colors = any(set(columns) <= set(cells) for columns in _COLOR_COLUMNS)
    has_numbers = has_colors or any(column in cells for column in (*_ID_COLUMNS, "color", "colour"))
    return has_numbers and any(column in cells for column in _NAME_COLUMNS)


def _find_header(lines: Sequence[tuple[int, str]]) -> tuple[int, str, list[str]] | None:
    """Its position, its delimiter and its columns. A spreadsheet may have put a title above it."""
    for position, (_, line) in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in "\t,;" if position else "\t,; ":
            if _is_header(header := [_column_name(cell) for cell in _cells(line, delimiter)]):
                return position, delimiter, header
    return None


def _from_table(lines: Sequence[tuple[int, str]], path: str) -> list[ClassEntry] | None:
    """None unless one of the first lines names columns."""
    if (found := _find_header(lines)) is None:
        return None
    position, delimiter, header = found
    entries: list[ClassEntry] = []
    for number, line in lines[position + 1 :]:
        cells = _cells(line, delimiter)
        if header[-1] in _NAME_COLUMNS:  # the last name may hold the delimiter
            cells[len(header) - 1 :] = [delimiter.join(cells[len(header) - 1 :]).strip(delimiter)]
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}: line {number}: expected {len(header)} fields, found {len(cells)}. Put quotes round "
                "a name that holds the separator."
            )
        if any(cells):
            fields = dict(zip(header, cells, strict=False))
            entries.append(_from_fields(len(entries), fields, f"{path}: line {number}"))
            if (entries[0].color is None) != (entries[-1].color is None):
                raise InputError(
                    f"{path}: line {number}: expected a colour on every line or on none. Add it, or remove "
                    "the line."
                )
    return entries


def _from_lines(lines: Sequence[tuple[int, str]], path: str, by_position: bool) -> list[ClassEntry]:
    for form in _LINE_FORMS:
        if all(form.fullmatch(line) for _, line in lines):
            matches = [(number, match) for number, line in lines if (match := form.fullmatch(line))]
            if "id" in form.groupindex and not _are_numbered([match for _, match in matches], by_position):
                continue
            return [
                _from_fields(position, match.groupdict(), f"{path}: line {number}")
                for position, (number, match) in enumerate(matches)
            ]
    # A list of colours with one bad line must not pass for a list of names.
    without_color = [number for number, line in lines if not re.search(_RGB, line)]
    if 2 * len(without_color) < len(lines):
        raise InputError(
            f"{path}: line {(without_color or [lines[0][0]])[0]}: expected a colour and a name, in the same "
            "form on every line. Write each as in `64 128 64 Animal`."
        )
    return [ClassEntry(position, line) for position, (_, line) in enumerate(lines)]


def _are_numbered(lines: Sequence[re.Match[str]], by_position: bool) -> bool:
    """Whether the lines start with their classes' numbers, and not with names such as `10 yen`."""
    values = sorted(int(line["id"]) for line in lines if line["id"] != "-1")
    if by_position and all(line.string[line.end("id")] == " " for line in lines):
        names = {line.groupdict().get("name") for line in lines}
        return values == list(range(len(lines))) and (len(names) == len(lines) or names == {None})
    return 0 in values or values[:3] == [1, 2, 3][: len(values)]


def parse_class_list(text: str, path: str, *, by_position: bool = False) -> list[ClassEntry]:
    if extension_of(path) == ".json":
        return _from_json(text, path)
    if extension_of(path) in (".yaml", ".yml"):
        return _from_yaml(text, path)
    # labelme's lists begin with a name for the value -1, and CVAT's with a comment.
    lines = [
        (number, " ".join(re.split(" +", line)))
        for number, line in numbered_lines(text)
        if line != "__ignore__" and not line.startswith("# ")
    ]
    if len(lines) > _core.MAX_CLASSES + 1:
        raise InputError(f"{path}: it has more than the limit of {_core.MAX_CLASSES:,} classes. Use fewer.")
    for number, line in lines:
        if len(line) > _MAX_LINE:
            raise InputError(
                f"{path}: line {number}: it is longer than the limit of {_MAX_LINE:,} characters. Write one "
                "class on each line."
            )
    if not lines:
        return []
    table = _from_table(lines, path)
    return _from_lines(lines, path, by_position) if table is None else table


def read_classes(
    classes: str | os.PathLike[str] | Iterable[Any], *, by_position: bool = False
) -> tuple[list[ClassEntry], str]:
    """From a file, or from names, colours or a mapping. Also returns what to call it in messages."""
    if isinstance(classes, str | os.PathLike):
        place = os.fspath(classes)
        entries = parse_class_list(read_text(place, MAX_BYTES), place, by_position=by_position)
    elif isinstance(classes, Iterable):
        place = "classes"
        entries = _from_values(classes, place)
    else:
        raise ArgumentTypeError(f"classes must be a path, or a list of names or colours, not {classes!r}.")
    if not entries:
        raise InputError(f"{place}: expected classes, found none. List one name for each.")
    return entries, place


def read_categories(classes: str | os.PathLike[str] | Iterable[Any]) -> list[dict[str, Any]]:
    """Reads YOLO's classes, where a name's position in a file is its number."""
    return categories_of(*read_classes(classes, by_position=True))
