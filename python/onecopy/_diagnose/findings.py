"""What a diagnostic found, and how it is printed."""

import dataclasses
import json
import math
import shutil
import textwrap
from dataclasses import dataclass, field
from typing import Any

from onecopy._terminal import printable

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
    text = str(place["place"])
    if ids := [f"{key} {place[key]!r:.40}" for key in ("id", "image_id") if key in place]:
        text += f" ({', '.join(ids)})"
    if "detail" in place:
        text += f": {place['detail']}"
    return text


def in_order(findings: list[Finding]) -> list[Finding]:
    """Errors first."""
    return sorted(findings, key=lambda finding: finding.severity != "error")


def _times(finding: Finding) -> str:
    return f" ({finding.count:,} times)" if finding.count > 1 else ""


def _one_line(finding: Finding) -> str:
    place = _place_text(finding.places[0])
    line = printable(f"{finding.severity}: {finding.kind}{_times(finding)} at {place}")
    return line if len(line) <= _width() else line[: _width() - 3] + "..."


def findings_text(findings: list[Finding], otherwise: str) -> str:
    """Ends with what to do. To fit a screen, many kinds get one line each, and only the first fixes."""
    findings = in_order(findings)
    fixes = list(dict.fromkeys(finding.fix for finding in findings)) or [otherwise]
    lines: list[str] = []
    if len(findings) > _MAX_IN_FULL and all(finding.places for finding in findings):
        lines += map(_one_line, findings)
        fixes[2:] = ["--json has every place and fix."]
    else:
        shown_places = _SHOWN_PLACES if len(findings) <= 3 else 1
        for finding in findings:
            lines.append(wrapped(f"{finding.severity}: {finding.message}{_times(finding)}"))
            lines += [wrapped(_place_text(place), "    ") for place in finding.places[:shown_places]]
    if lines:
        lines.append("")
    return "\n".join([*lines, "What to do:", *(wrapped(f"- {fix}", "  ") for fix in fixes)])


def finite(value: Any) -> Any:
    """JSON has no NaN, which a file's own ids may be."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def exit_status(findings: list[Finding]) -> int:
    return FOUND_ERRORS if any(finding.severity == "error" for finding in findings) else 0


def conclude(
    facts: dict[str, Any], lines: list[str], findings: list[Finding], otherwise: str, as_json: bool
) -> int:
    """Print the answer, and return the exit status."""
    if as_json:
        answer = {**facts, "findings": list(map(dataclasses.asdict, in_order(findings)))}
        print(json.dumps(finite(answer), indent=1))
    else:
        if lines:
            print(*lines, "", sep="\n")
        print(findings_text(findings, otherwise))
    return exit_status(findings)
