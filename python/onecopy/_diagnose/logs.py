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
    "If memory is the cause, start the job with `onecopy run`, or pass your dataset to onecopy.share(), so "
    "that the machine has one copy of the annotations."
)
_CONFIRM = "`onecopy doctor`, run where the job ran, counts the kernel's kills."


class _Symptom(NamedTuple):
    kind: str
    marks: tuple[str, ...]  # any of these in a line, in lower case
    cause: str
    fix: str
    pattern: str = ""  # which the line must match too
    severity: str = "error"


# A line counts as the first that it matches. docs/troubleshooting.md has a section for each.
_SYMPTOMS = [
    _Symptom(
        "stream-not-replayed",
        ("cannot be replaced without losing or repeating samples",),
        "a worker died, and its replacement did not get the same data from the stream",
        "Seed all of the stream's randomness, or accept the risk with --on-replay-mismatch continue.",
    ),
    _Symptom(
        "resume-mismatch",
        ("cannot resume in mid-epoch without missing or repeating samples",),
        "the loader differs from the one that saved the checkpoint",
        "Make it the same, or set ONECOPY_ON_RESUME_MISMATCH=restart to start that epoch anew.",
    ),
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
        "most likely /dev/shm is full. torch's loader sends every batch through it, and a container has "
        "64 MiB",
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
        "a pickle was cut short. If the traceback is in multiprocessing's spawn, its sender was killed while "
        "it sent the whole dataset to a worker, most often for lack of memory",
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
        ("can't pickle", "cannot pickle", "can't get local object", "cannot be pickled"),
        "an object cannot be pickled. If that came as workers started, it is in the dataset",
        "print(onecopy.explain(dataset)) shows where it is. Create it in the worker, or leave it out in "
        "__getstate__.",
    ),
    _Symptom(
        "worker-killed",
        ("killed by signal: killed",),
        "a loader worker got SIGKILL, and the log does not say from whom. Most often that is the kernel, "
        "when memory runs out: forked workers slowly copy every Python object that they read",
        f"{_CONFIRM} {_SHARE}",
    ),
    _Symptom(
        "worker-terminated",
        ("killed by signal: terminated", "killed by signal: hangup", "killed by signal: interrupt"),
        "a loader worker was told to end: by a scheduler's time limit, by a user, or because the job was "
        "ending",
        "Look for an earlier error in this log and in the other ranks', and at the scheduler's record of "
        "the job.",
    ),
    _Symptom(
        "process-killed",
        ("killed", "sigkill", "exitcode", "exit code", "oom-kill", "oom_kill", "cannot allocate memory"),
        "a process was killed or refused memory. If memory ran out, a common cause is that every rank and "
        "worker holds its own copy of the annotations",
        f"{_CONFIRM} {_SHARE}",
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
        "shm-removed",
        ("could not unlink the shared memory file", "unable to open shared memory object"),
        "a file of torch's in /dev/shm was gone when torch needed it. systemd removes a user's files "
        "there at their last logout, unless RemoveIPC is off",
        f"{_RUN}, which needs no /dev/shm.",
    ),
    _Symptom(
        "daemonic-parent",
        ("daemonic processes are not allowed to have children",),
        "a process of a pool, or a loader worker, tried to start processes of its own",
        "Use num_workers=0 or threads there, or start the outer process without daemon=True.",
    ),
    _Symptom(
        "unknown-category",
        ("encountered category_id",),
        "an annotation has a category that its file does not list",
        "`onecopy check ANNOTATIONS` names every such annotation.",
    ),
    _Symptom(
        "stray-jpeg-bytes",
        ("extraneous bytes before marker",),
        "a JPEG file has stray bytes between two of its parts. libjpeg skips them, and decodes the image",
        "Nothing, unless the job failed for another reason.",
        severity="warning",
    ),
    _Symptom(
        "bad-image",
        (
            "image file is truncated",
            "cannot identify image file",
            "premature end of jpeg",
            "corrupt jpeg data",
            "mismatched image shape",
            "decompressionbomberror",
            "libpng error",
            "decompressed data too large",
            "not a tiff file",
        ),
        "an image is damaged, too large for its reader, or not what the annotations say",
        "`onecopy check FOLDER`, or `onecopy check ANNOTATIONS IMAGES`, decodes every image, and names those "
        "that fail or have another size. If it names none, your reader is stricter: print the file name in "
        "__getitem__.",
    ),
    _Symptom(
        "loader-timeout",
        ("dataloader timed out",),
        "no worker gave a batch within the DataLoader's timeout",
        "Start the job with `onecopy run --stall-timeout SECONDS`, which shows where a stuck worker is, "
        "and replaces it.",
    ),
    _Symptom(
        "loader-error",
        (
            "in dataloader worker process",
            "in pin memory thread",
            "pin memory thread exited",
            "data/_utils/",
            "data\\_utils\\",
        ),
        "an exception was raised while data was loaded. It is none that onecopy knows, and the last line "
        "of its traceback says what it is",
        "Run with num_workers=0, to get a plain traceback and a debugger at the sample.",
        r"dataloader worker process|pin memory thread|"
        r'file ".*_utils.(fetch|worker|collate|pin_memory)\.py", line',
    ),
    _Symptom(
        "leaked-semaphores",
        ("leaked semaphore",),
        "a process ended before it could clean up. The semaphores are a trace of that, and not its cause",
        f"{_CONFIRM} {_SHARE}",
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
                    symptom.kind,
                    Finding(symptom.severity, symptom.kind, symptom.cause, symptom.fix, 0, [place]),
                ).count += 1
    except (OSError, EOFError, zlib.error) as error:
        if not found:
            raise FileError(
                f"{path}: cannot read the log: {getattr(error, 'strerror', None) or error}. Check the path."
            ) from None
    # These only follow from the others.
    echoes = {"worker-crashed", "leaked-semaphores", "loader-error"}
    has_cause = any(each.severity == "error" for kind, each in found.items() if kind not in echoes)
    return [finding for kind, finding in found.items() if kind not in echoes or not has_cause]
