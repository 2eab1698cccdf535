"""Tells the user what the hooks did: once for all the processes of a run on this machine, and again in
the summary."""

import contextlib
import functools
import os
import sys
from collections.abc import Mapping

from onecopy import _terminal
from onecopy._cache import cache_folder, key_of
from onecopy._environment import run_name
from onecopy._run import at_exit, event_log, summary
from onecopy._terminal import printable

_said: set[str] = set()


def dataset_name(dataset: object) -> str:
    """`random_split` makes Subsets, and people know their datasets by the class within."""
    kind = type(dataset)
    if (kind.__module__, kind.__name__) == ("torch.utils.data.dataset", "Subset"):
        return f"a Subset of {dataset_name(vars(dataset).get('dataset'))}"
    return kind.__name__


def is_worker() -> bool:
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return get_worker_info is not None and get_worker_info() is not None


def _print_summary() -> None:
    if is_worker():
        return
    with contextlib.suppress(OSError), event_log.leaving() as events:
        text = "\n".join(map(printable, summary.lines_of(events)))
        # A script may run one program after another, and no program knows that it is the last.
        if text and [summary.SHOWN, text] not in events:
            event_log.record(summary.SHOWN, text)
            _terminal.write(text)


@functools.cache
def _join(pid: int) -> None:
    event_log.hold()
    at_exit.call_last(_print_summary)


def join_run() -> None:
    """The summary waits for this process, which prints it if it is the last to exit."""
    if run_name():
        _join(os.getpid())


def say_once(subject: str, message: str) -> None:
    if subject in _said or not (run := run_name()):
        return
    _said.add(subject)
    try:
        if folder := cache_folder():
            folder.run_marker(run, key_of(subject)).touch(exist_ok=False)
    except FileExistsError:
        return
    except OSError:
        pass
    _terminal.write(f"onecopy: {printable(message)}")


def replaced(what: str, message: str, *, subject: str = "") -> None:
    """`what` is a few words for the summary. `message` is said now, once for each `subject`."""
    if (subject := subject or what) not in _said:
        event_log.record(summary.REPLACED, what)
        say_once(subject, message)
        _said.add(subject)


def left_alone(what: str, why: str, *, at_once: bool = True) -> None:
    """`why` follows "because". Without `at_once` it is said in the summary only."""
    if (subject := f"left {what} {why}") not in _said:
        event_log.record(summary.LEFT_ALONE, what, why)
        if at_once:
            say_once(subject, f"left {what} alone, because {why}.")
        _said.add(subject)


def left_slow(dataset: str, why: str, *, subject: str) -> None:
    """Says once for each `subject` that --fast leaves a loader alone. `why` follows "because"."""
    if (subject := f"slow {subject}") not in _said:
        event_log.record(summary.LEFT_ALONE, f"the transforms of {dataset}", why)
        say_once(subject, f"the loader of {dataset} runs without --fast, because {why}.")
        _said.add(subject)


def will_record(dataset: str, no_table: str | None, *, subject: str, is_cached: bool) -> None:
    """Says once for each `subject` that a loader is recorded. `no_table` follows "because"."""
    if (subject := f"recorded {subject}") not in _said:
        event_log.record(summary.RECORDED_LOADER, dataset)
        why = f" No table takes it, because {no_table}." if no_table else ""
        what = "is recorded wherever it uses Pillow or torchvision, and keeps the bytes of a plain run"
        cache = " What it reads with those or with OpenCV goes through the pixel cache." if is_cached else ""
        say_once(subject, f"the loader of {dataset} {what}.{cache}{why}")
        _said.add(subject)


def recorded() -> None:
    event_log.record(summary.RECORDED)


def forced_pixels(counts: Mapping[str, int]) -> None:
    """Notes how often each call has needed the real pixels of a recorded image."""
    for call, count in counts.items():
        event_log.record(summary.FORCED, call, str(count))


def left_some(what: str, example: str) -> None:
    """For what may happen again and again, each time for another reason. Only the first is told."""
    if (subject := f"some {what}") not in _said:
        event_log.record(summary.LEFT_ALONE, subject, "the native threads cannot make them")
        say_once(
            subject, f"left {subject} to the framework's own code. The first reason: {example.rstrip('.')}."
        )
        _said.add(subject)


def on_cpu(work: str, why: str) -> None:
    """Says once what `--gpu` leaves to the CPU, as in "images are decoded". `why` follows "because"."""
    if (subject := f"on the CPU {work} {why}") not in _said:
        event_log.record(summary.ON_CPU, f"{work} on the CPU", why)
        say_once(subject, f"{work} on the CPU, because {why}.")
        _said.add(subject)


def awaits_gpu() -> None:
    event_log.record(summary.AWAITS_GPU)


def rendered_on_gpu(dataset: str) -> None:
    event_log.record(summary.ON_GPU, dataset)


def decoded_on_gpu() -> None:
    event_log.record(summary.GPU_DECODING)


def restarted(*, to_free_memory: bool = False) -> None:
    event_log.record(summary.RECYCLE if to_free_memory else summary.RESTART)


def used_a_table() -> None:
    event_log.record(summary.TABLE)


def drew_other_numbers() -> None:
    event_log.record(summary.FAST)


def not_reproducible(why: str) -> None:
    """`why` follows "because"."""
    event_log.record(summary.NOT_REPRODUCIBLE, why)


def not_checked(why: str) -> None:
    """For a recovery that may or may not have been exact. `why` follows "because"."""
    event_log.record(summary.NOT_CHECKED, why)
