"""The label, calibration and frame-list files of the KITTI object benchmark."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from onecopy._errors import InputError
from onecopy._formats.text_files import MIB, numbered_lines, read_text

_MAX_BYTES = 16 * MIB
_LABEL_FIELDS = (
    *("type", "truncated", "occluded", "alpha", "left", "top", "right", "bottom"),
    *("height", "width", "length", "x", "y", "z", "rotation_y", "score"),
)
_SHAPES = {
    **dict.fromkeys(["P0", "P1", "P2", "P3", "Tr_velo_to_cam", "Tr_imu_to_velo"], (3, 4)),
    "R0_rect": (3, 3),
}
# Stricter than float(), which reads "1_0" as ten.
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf)", re.ASCII | re.IGNORECASE)


class Line(NamedTuple):
    path: str
    number: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}: line {self.number}"


def lines_of(path: str) -> Iterator[Line]:
    """Those that are not blank."""
    return (Line(path, number, text) for number, text in numbered_lines(read_text(path, _MAX_BYTES)))


def _number(word: str, place: str, name: str) -> float:
    if not _NUMBER.fullmatch(word):
        raise InputError(f"{place}: expected a number for {name}, found {word!r:.40}. Write it as in 1.5.")
    return float(word)


def parse_object(line: Line) -> dict[str, Any]:
    place, (kind, *words) = line.place, line.text.split()
    if len(words) not in (14, 15):
        raise InputError(
            f"{place}: expected 15 fields, or 16 with a score, found {len(words) + 1}. Write "
            f"{', '.join(_LABEL_FIELDS[:-1])}, with spaces between them and none in the type."
        )
    values = [_number(word, place, name) for word, name in zip(words, _LABEL_FIELDS[1:], strict=False)]
    if not values[1].is_integer():
        raise InputError(
            f"{place}: expected a whole number for occluded, found {words[1]}. Write 0 to 3, or -1."
        )
    record = {
        "type": kind,
        "truncated": values[0],
        "occluded": int(values[1]),
        "alpha": values[2],
        "bbox": values[3:7],
        "dimensions": values[7:10],
        "location": values[10:13],
        "rotation_y": values[13],
    }
    return record | {"score": values[14]} if len(values) == 15 else record


def read_objects(path: str) -> list[dict[str, Any]]:
    return list(map(parse_object, lines_of(path)))


def read_calibration(path: str) -> dict[str, Any]:
    matrices = {}
    for line in lines_of(path):
        place = line.place
        name, colon, rest = map(str.strip, line.text.partition(":"))
        if not colon or name in matrices:
            found = f"{name} again" if colon else repr(line.text[:40])
            raise InputError(
                f"{place}: expected a new name, a colon and numbers, found {found}. Write `P2: 1 0 ...`."
            )
        values = np.array([_number(word, place, name) for word in rest.split()])
        shape = _SHAPES.get(name, values.shape)
        if values.size != np.prod(shape):
            raise InputError(
                f"{place}: expected {np.prod(shape)} numbers for {name}, found {values.size}. Write its "
                f"{shape[0]} rows on one line."
            )
        matrices[name] = values.reshape(shape)
    if not matrices:
        raise InputError(f"{path}: line 1: expected a calibration, found an empty file. Copy it again.")
    return matrices
