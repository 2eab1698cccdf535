"""onecopy.install, and the parts that it installs."""

import functools
import importlib
import os
from collections.abc import Callable, Iterable
from typing import Any

from onecopy._errors import checked_choice, warn
from onecopy._integrations.parts import PARTS
from onecopy._integrations.watcher import when_imported
from onecopy._run import settings

WITHOUT_VARIABLE = "ONECOPY_WITHOUT"


@functools.cache
def _hook(module: str, function: str) -> Callable[[Any], None]:
    """Most processes import none of the libraries, so our side of each is imported late too."""

    def call(library: Any) -> None:
        importlib.import_module("onecopy._run.notices").join_run()
        getattr(importlib.import_module(f"{__package__}.{module}"), function)(library)

    return call


def _parts_left_out() -> list[str]:
    return os.environ.get(WITHOUT_VARIABLE, "").replace(",", " ").split()


def prepare_environment(without: str | Iterable[str]) -> None:
    """Every Python process started with it from now on installs the hooks, through onecopy_run.pth."""
    given = without.replace(",", " ").split() if isinstance(without, str) else without
    left_out = {*_parts_left_out(), *(checked_choice("without", part, *PARTS) for part in given)}
    os.environ[WITHOUT_VARIABLE] = ",".join(sorted(left_out))
    settings.start_run()


def install(*, without: str | Iterable[str] = ()) -> None:
    """Do what `onecopy run` does, in this process and in those that it starts. Call it before any dataset
    is built.

    `without` names parts to leave out: loader, coco, lvis, cocovid, nuscenes, openmmlab or detectron2.
    """
    prepare_environment(without)
    left_out = _parts_left_out()
    if unknown := sorted(set(left_out) - set(PARTS)):
        warn(f"{WITHOUT_VARIABLE} names {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
    for part, hooks in PARTS.items():
        for library, module, function in hooks if part not in left_out else ():
            when_imported(library, _hook(module, function))


def keep_our_loader_in_accelerate() -> None:
    when_imported("accelerate.data_loader", _hook("accelerate_loaders", "hook_accelerate"))
