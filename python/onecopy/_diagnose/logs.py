"""Recognises the failures of data loading in a log."""

import codecs
import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from onecopy._diagnose.findings import Finding
from onecopy._errors import FileError

_MAX_LINE = 1 << 16
_RUN = "Start the job with `onecopy run`"
_SHARE = (
    f"{_RUN}, or pass your dataset to onecopy.share(), so that the machine has one copy of the annotations."
)


class _Symptom(NamedTuple):
    kind: str
    marks: tuple[str, ...]  # any of these in a line, in lower case
    cause: str
    fix: str
    pattern: str = ""  # which the line must match too


# A line counts as the first that it matches. docs/troubleshooting.md has a section for each.
_SYMPTOMS = [
    _Symptom(
        "gpu-memory",
        ("cuda out of memory", "cuda error: out of memory"),
        "the GPU's memory ran out. This is not the data loader's doing",
        "Use a smaller batch or smaller images, or mixed precision.",
    ),
    _Symptom(
        "small-shm",
        (
            "bus error",
            "sigbus",
            "insufficient shared memory",
            "unable to write to file </torch_",
            "unable to allocate shared memory",
        ),
        "/dev/shm is full. torch's loader sends every batch through it, and a container has only 64 MiB",
        f"{_RUN}, which needs no /dev/shm, or give the container --shm-size=8g.",
    ),
    _Symptom(
        "commit-limit",
        ("1455", "paging file is too small"),
        "Windows has promised all the memory that it has, with its paging file. Every loader worker there "
        "is a new Python that loads torch's DLLs and gets a copy of the dataset",
        "Start the job with `onecopy run --fast`, which needs no workers where it knows the transforms, and "
        "otherwise sends the dataset once. Or use fewer workers, or a larger paging file.",
        r"(winerror|error( code)?)\W+1455\b|paging file is too small",
    ),
    _Symptom(
        "no-main-guard",
        ("finished its bootstrapping phase", "a spawned worker imports the main script"),
        "a spawned worker imports the main script, and so began the training again. Windows and macOS always "
        "spawn",
        'Put the training code under `if __name__ == "__main__":`.',
    ),
    _Symptom(
        "truncated-pickle",
        ("pickle data was truncated",),
        "a process was killed, nearly always for lack of memory, while it sent the whole dataset to a "
        "spawned worker. The worker got half of it. No file is corrupt",
        _SHARE,
    ),
    _Symptom(
        "dict-view",
        ("pickle 'dict_", "pickle dict_"),
        "the dataset holds a dict view, which cannot be sent to a spawned worker. With nuScenes it is "
        "eval_detection_configs.class_names",
        f"{_RUN}, which sends it, or wrap it in list(). print(onecopy.explain(dataset)) shows where it is.",
    ),
    _Symptom(
        "unpicklable",
        ("can't pickle", "cannot pickle", "can't get local object"),
        "something in the dataset cannot be sent to a spawned worker",
        "print(onecopy.explain(dataset)) shows where it is. Create it in the worker, or leave it out in "
        "__getstate__.",
    ),
    _Symptom(
        "worker-killed",
        ("killed by signal: killed",),
        "the kernel killed a loader worker for lack of memory. Forked workers slowly copy every Python "
        "object that they read, so this comes hours in. No image is corrupt",
        _SHARE,
    ),
    _Symptom(
        "process-killed",
        ("killed", "sigkill", "exitcode", "exit code", "oom-kill", "oom_kill", "cannot allocate memory"),
        "a process was killed or refused memory. Every rank and worker holds its own copy of the "
        "annotations, so more GPUs need more memory",
        _SHARE,
        r"^killed\s*$|\d killed |oomkilled|killed process|sigkill|"
        r"exit ?code\W+(-9|137)\b|oom.kill|allocate memory",
    ),
    _Symptom(
        "worker-crashed",
        ("killed by signal", "unexpected segmentation fault", "exited unexpectedly"),
        "a loader worker ended without a word: a crash in a library, or a kill for lack of memory",
        f"{_RUN}, which replaces the worker, says why it died and names a sample that keeps doing that.",
    ),
    _Symptom(
        "few-descriptors",
        ("too many open files", "received 0 items of ancdata"),
        "the process ran out of file descriptors. torch's loader takes one for each tensor that is kept or "
        "under way",
        f"{_RUN}, or run `ulimit -n hard` first.",
    ),
    _Symptom(
        "bad-image",
        (
            "image file is truncated",
            "cannot identify image file",
            "premature end of jpeg",
            "corrupt jpeg data",
            "mismatched image shape",
        ),
        "an image is damaged, or is not what the annotations say",
        "`onecopy check ANNOTATIONS IMAGES` names every such file.",
    ),
    _Symptom(
        "leaked-semaphores",
        ("leaked semaphore",),
        "a process was killed before it could clean up. The semaphores are a trace of that, and not its "
        "cause",
        _SHARE,
    ),
]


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


def _symptom_of(line: str) -> _Symptom | None:
    for symptom in _SYMPTOMS:
        if any(mark in line for mark in symptom.marks) and re.search(symptom.pattern, line):
            return symptom
    return None


def read_log(path: str) -> list[Finding]:
    any_mark = re.compile("|".join(re.escape(mark) for symptom in _SYMPTOMS for mark in symptom.marks))
    found: dict[str, Finding] = {}
    try:
        with _opened(path) as file:
            for number, line in _pieces(file):
                mark = any_mark.search(line.lower())
                if not mark or "onecopy: " in line or not (symptom := _symptom_of(line.lower())):
                    continue
                place = {"place": f"line {number}", "detail": line[max(0, mark.start() - 100) :][:200]}
                found.setdefault(
                    symptom.kind, Finding("error", symptom.kind, symptom.cause, symptom.fix, 0, [place])
                ).count += 1
    except (OSError, EOFError, zlib.error) as error:
        if not found:
            raise FileError(
                f"{path}: cannot read the log: {getattr(error, 'strerror', None) or error}. Check the path."
            ) from None
    # These only follow from the others.
    causes = found.keys() - {"worker-crashed", "leaked-semaphores"}
    return [finding for kind, finding in found.items() if kind in causes or not causes]
