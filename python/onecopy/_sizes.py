"""Byte counts as people read and write them."""

import re

_UNITS = "KMGT"


def format_size(size: float) -> str:
    unit = "B"
    for prefix in _UNITS:
        if abs(size) < 1024:
            break
        size, unit = size / 1024, f"{prefix}iB"
    return f"{size:.0f} {unit}" if unit == "B" or abs(size) >= 100 else f"{size:.1f} {unit}"


def parse_size(text: str) -> int | None:
    """The bytes in a size such as 500M or 1.5GiB. None for any other text."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])I?)?B?\s*", text.upper())
    if not match:
        return None
    number, prefix = match.groups()
    exponent = _UNITS.index(prefix) + 1 if prefix else 0
    return int(float(number) * 1024**exponent)
