"""Recognises the failures of data loading in a log."""

import codecs
import collections
import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from onecopy._diagnose.findings import Finding
from onecopy._diagnose.symptoms import ECHOES, SYMPTOMS, Symptom
from onecopy._errors import FileError

_MAX_LINE = 1 << 16
_CONTEXT_LINES = 30


@contextlib.contextmanager
def _opened(path: str) -> Iterator[io.TextIOWrapper]:
    with contextlib.ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = gzip.GzipFile(fileobj=file)
        is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        yield io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", "replace", newline="\n")


def _pieces(file: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """With its line's number, each stretch between carriage returns, as progress bars write them."""
    number, rest = 1, ""
    while text := file.readline(_MAX_LINE):
        pieces = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", rest + text).replace("\xa0", " ").split("\r")
        yield from ((number, piece.strip()) for piece in pieces)
        number, rest = (number + 1, "") if text.endswith("\n") else (number, pieces[-1][-100:])


def _symptom_of(latest_lines: Sequence[str]) -> Symptom | None:
    """Finds the symptom that the last of these lines shows. They are in lower case."""
    line = latest_lines[-1]
    for symptom in SYMPTOMS:
        if (
            any(mark in line for mark in symptom.marks)
            and re.search(symptom.pattern, line)
            and re.search(symptom.context, "\n".join(latest_lines))
        ):
            return symptom
    return None


def read_log(path: str) -> list[Finding]:
    any_mark = re.compile("|".join(re.escape(mark) for symptom in SYMPTOMS for mark in symptom.marks))
    found: dict[str, Finding] = {}
    latest_lines: collections.deque[str] = collections.deque(maxlen=_CONTEXT_LINES)
    try:
        with _opened(path) as file:
            for number, line in _pieces(file):
                latest_lines.append(line.lower())
                mark = any_mark.search(latest_lines[-1])
                if not mark or "onecopy: " in line or not (symptom := _symptom_of(latest_lines)):
                    continue
                place = {"place": f"line {number}", "detail": line[max(0, mark.start() - 100) :][:200]}
                found.setdefault(
                    symptom.kind,
                    Finding(symptom.severity, symptom.kind, symptom.cause, symptom.fix, 0, [place]),
                ).count += 1
    except (OSError, EOFError, zlib.error) as error:
        if not found:
            raise FileError(
                f"{path}: cannot read the log: {getattr(error, 'strerror', None) or error}. Check the path."
            ) from None
    has_cause = any(each.severity == "error" for kind, each in found.items() if kind not in ECHOES)
    return [finding for kind, finding in found.items() if kind not in ECHOES or not has_cause]
