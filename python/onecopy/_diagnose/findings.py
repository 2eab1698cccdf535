"""What a diagnostic found, and how it is printed."""

import dataclasses
import json
import shutil
import textwrap
from dataclasses import dataclass, field
from typing import Any

from onecopy._progress import printable

FOUND_ERRORS = 3  # an exit status: 1 is for a command that could not do its work, and 2 for wrong usage
_SHOWN_PLACES = 3
_MAX_IN_FULL = 6


@dataclass
class Finding:
    severity: str  # "error" or "warning"
    kind: str
    message: str
    fix: str
    count: int = 1
    # Each has a "place", and maybe a "detail" and ids.
    places: list[dict[str, Any]] = field(default_factory=list)


def _width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 30), 120)


def wrapped(text: str, indent: str = "", hanging: str = "  ") -> str:
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(
        printable(text), _width(), initial_indent=indent, subsequent_indent=indent + hanging, **options
    )


def _place_text(place: dict[str, Any]) -> str:
    ids = ", ".join(f"{key} {place[key]!r:.40}" for key in ("id", "image_id") if key in place)
    return (
        str(place["place"])
        + (f" ({ids})" if ids else "")
        + (f": {place['detail']}" if "detail" in place else "")
    )


def in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity != "error")


def findings_text(findings: list[Finding], otherwise: str) -> str:
    """Ends with what to do. To fit a screen, many kinds get one line each, and only the first fixes."""
    is_brief = len(findings) > _MAX_IN_FULL and all(finding.places for finding in findings)
    lines = []
    for finding in in_order(findings):
        count = f" ({finding.count:,} times)" if finding.count > 1 else ""
        if is_brief:
            line = printable(f"{finding.severity}: {finding.kind}{count} at {_place_text(finding.places[0])}")
            lines.append(line if len(line) <= _width() else line[: _width() - 3] + "...")
        else:
            lines.append(wrapped(f"{finding.severity}: {finding.message}{count}"))
            shown = finding.places[: _SHOWN_PLACES if len(findings) <= 3 else 1]
            lines += [wrapped(_place_text(place), "    ") for place in shown]
    fixes = list(dict.fromkeys(finding.fix for finding in in_order(findings))) or [otherwise]
    if is_brief:
        fixes[2:] = ["--json has every place and fix."]
    return "\n".join(
        [*lines, *[""] * bool(lines), "What to do:", *(wrapped(f"- {fix}", "  ") for fix in fixes)]
    )


def finite(value: Any) -> Any:
    """JSON has no NaN, which a file's own ids may be."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return repr(value) if isinstance(value, float) and value - value != 0 else value


def conclude(
    facts: dict[str, Any], lines: list[str], findings: list[Finding], otherwise: str, as_json: bool
) -> int:
    """Print the answer, and return the exit status."""
    if as_json:
        print(
            json.dumps(
                finite({**facts, "findings": [dataclasses.asdict(f) for f in in_order(findings)]}), indent=1
            )
        )
    else:
        print("\n".join([*lines, *[""] * bool(lines), findings_text(findings, otherwise)]))
    return FOUND_ERRORS if any(finding.severity == "error" for finding in findings) else 0
