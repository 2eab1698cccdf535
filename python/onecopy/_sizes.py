"""Byte counts as people read and write them."""

import re

from onecopy._errors import InputError

_UNITS = "KMGT"


def format_size(size: float) -> str:
    unit = "B"
    for prefix in _UNITS:
        if abs(size) < 1024:
            break
        size, unit = size / 1024, f"{prefix}iB"
    return f"{size:.0f} {unit}" if unit == "B" or abs(size) >= 100 else f"{size:.1f} {unit}"


def parse_size(text: str, name: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])I?)?B?\s*", text.upper())
    if not match:
        raise InputError(f"{name} must be a size such as 500M or 20G, not {text!r}.")
    return int(float(match[1]) * 1024 ** (_UNITS.index(match[2]) + 1 if match[2] else 0))
