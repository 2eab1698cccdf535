"""onecopy.install, and the parts that it installs.

Every Python beneath a run imports this as it starts, so it imports next to nothing.
"""

from __future__ import annotations

import os

import onecopy._run.at_exit  # noqa: F401 (now, so that the program's exit handlers come before the summary)
from onecopy._integrations.parts import PARTS
from onecopy._integrations.watcher import when_imported
from onecopy._run import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

WITHOUT_VARIABLE = "ONECOPY_WITHOUT"

_hooks: dict[tuple[str, str], Callable[[Any], None]] = {}


def _hook(module: str, function: str) -> Callable[[Any], None]:
    """Most processes import none of the libraries, so our side of each is imported late too."""

    def call(library: Any) -> None:
        from importlib import import_module

        import_module("onecopy._run.notices").join_run()
        getattr(import_module(f"{__package__}.{module}"), function)(library)

    return _hooks.setdefault((module, function), call)


def parts_left_out() -> list[str]:
    return os.environ.get(WITHOUT_VARIABLE, "").replace(",", " ").split()


def checked_parts(without: str | Iterable[str]) -> list[str]:
    given = without.replace(",", " ").split() if isinstance(without, str) else list(without)
    for part in given:
        if part not in tuple(PARTS):
            from onecopy._errors import checked_choice

            checked_choice("without", part, *PARTS)
    return given


def prepare_environment(without: list[str]) -> None:
    """Every Python process started with it from now on installs the hooks, through onecopy_run.pth."""
    os.environ[WITHOUT_VARIABLE] = ",".join(sorted({*parts_left_out(), *without}))
    settings.start_run()


def install(
    *,
    without: str | Iterable[str] = (),
    quiet: bool | None = None,
    recycle: str | int | None = None,
    stall_timeout: float | None = None,
) -> None:
    """Do what `onecopy run` does, in this process and in those that it starts. Call it before any dataset
    is built.

    `without` names parts to leave out, such as loader or coco. `quiet` silences notices, warnings and the
    summary. `recycle` is "auto", "never", or the private memory past which a worker is replaced, in bytes or
    as in "2G". `stall_timeout` is the seconds after which a worker that makes no progress is replaced.
    None keeps a setting as the environment has it.
    """
    parts = checked_parts(without)
    settings.choose(quiet, recycle, stall_timeout, ("recycle", "stall_timeout"))
    prepare_environment(parts)
    left_out = parts_left_out()
    if unknown := sorted(set(left_out) - set(PARTS)):
        from onecopy._errors import warn

        warn(f"{WITHOUT_VARIABLE} names {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
    for part, hooks in PARTS.items():
        for library, module, function in hooks if part not in left_out else ():
            when_imported(library, _hook(module, function))


def keep_our_loader_in_accelerate() -> None:
    when_imported("accelerate.data_loader", _hook("accelerate_loaders", "hook_accelerate"))
