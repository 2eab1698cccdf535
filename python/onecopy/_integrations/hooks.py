"""onecopy.install, and the parts that it installs.

Every Python beneath a run imports this as it starts, so it imports next to nothing.
"""

from __future__ import annotations

import os

import onecopy._run.at_exit  # noqa: F401 (now, so that the program's exit handlers come before the summary)
from onecopy._environment import is_fast, run_name
from onecopy._integrations.parts import PARTS, WITHOUT_VARIABLE, checked_parts, parts_left_out
from onecopy._integrations.watcher import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from onecopy._fast import Registry

_hooks: dict[tuple[str, str], Callable[[Any], None]] = {}


def _hook(module: str, function: str) -> Callable[[Any], None]:
    """Most processes import none of the libraries, so our side of each is imported late too."""

    def call(library: Any) -> None:
        from importlib import import_module

        import_module("onecopy._run.notices").join_run()
        getattr(import_module(f"{__package__}.{module}"), function)(library)

    return _hooks.setdefault((module, function), call)


def prepare_environment(without: list[str]) -> None:
    """Every Python process started with it from now on installs the hooks, through onecopy_run.pth."""
    os.environ[WITHOUT_VARIABLE] = ",".join(sorted({*parts_left_out(), *without}))
    if not run_name():
        from onecopy._run import settings

        settings.start_run()


def install(
    *,
    without: str | Iterable[str] = (),
    quiet: bool | None = None,
    recycle: str | int | None = None,
    stall_timeout: float | None = None,
    fast: bool | None = None,
    cache_pixels: bool | int | str | None = None,
    reduced_decoding: bool | None = None,
    exact: bool | None = None,
    strict: bool | None = None,
    gpu: bool | None = None,
    gpu_decoding: bool | None = None,
    on_replay_mismatch: str | None = None,
) -> None:
    """Do what `onecopy run` does, in this process and in those that it starts.

    Call it before any dataset is built. The libraries that it hooks may be imported before or after.

    Args:
        without: The parts to leave out, as in "loader,coco" or ["loader", "coco"]. They are loader, lists,
            coco, lvis, cocovid, nuscenes, openmmlab, detectron2 and ultralytics.
        quiet: Whether to print no notices, warnings or summary.
        recycle: When a worker is replaced to free memory: "auto" (when memory is about to run out), "never",
            or past a size of private memory, in bytes or as in "2G".
        stall_timeout: Seconds after which a worker that makes no progress is replaced.
        fast: Whether loaders are made faster. Those that a table knows run on native threads, and their
            samples have the same distribution, but other random numbers. Any other keeps its bytes.
        cache_pixels: With `fast`: True, or a size such as "20G", to decode each image once a machine.
        reduced_decoding: With `fast`: whether large JPEGs are decoded smaller, where that is enough.
        exact: With `fast`: whether to use no table, so that every batch is that of a plain run.
        strict: With `fast`: whether a training loader that cannot be made faster raises `LoaderError`.
        gpu: With `fast`: whether tables render on the trainer's GPU. Their images are then CUDA tensors.
        gpu_decoding: With `gpu`: whether the card's JPEG decoder takes what the cores cannot. Its pixels may
            differ by one.
        on_replay_mismatch: "continue" lets a dead worker's stream go on although its replay differs, which
            may lose or repeat samples. "raise" is the default.

    None keeps a setting as the environment has it.

    Raises:
        InputError: For an unknown part, or a wrong size or number of seconds.
    """
    parts = checked_parts(without)
    chosen = (
        quiet,
        recycle,
        stall_timeout,
        fast,
        cache_pixels,
        reduced_decoding,
        exact,
        strict,
        gpu,
        gpu_decoding,
        on_replay_mismatch,
    )
    if any(each is not None for each in chosen):
        from onecopy._run import settings

        settings.choose_fast(
            lambda name: f"{name}=True" if name in ("fast", "gpu") else name,
            fast,
            cache_pixels,
            reduced_decoding=reduced_decoding,
            exact=exact,
            strict=strict,
            gpu=gpu,
            gpu_decoding=gpu_decoding,
        )
        settings.choose(quiet, recycle, stall_timeout, ("recycle", "stall_timeout"))
        settings.choose_on_replay_mismatch(on_replay_mismatch, "on_replay_mismatch")
    prepare_environment(parts)
    left_out = parts_left_out()
    if unknown := sorted(set(left_out) - set(PARTS)):
        from onecopy._errors import warn

        warn(f"{WITHOUT_VARIABLE} names {', '.join(unknown)}. The parts are {', '.join(PARTS)}.")
    for part, hooks in PARTS.items():
        if part in left_out:
            continue
        for library, module, function in hooks:
            when_imported(library, _hook(module, function))
    if is_fast():
        when_imported("torch", _hook("libraries.fast_loaders", "hook_torch"))
        when_imported(
            "onecopy._loader.worker.dataloader.fetching", _hook("libraries.fast_loaders", "hook_our_fetchers")
        )
        when_imported(
            "onecopy._loader.trainer.dataloader.loader", _hook("libraries.fast_loaders", "hook_our_loader")
        )
        when_imported("ultralytics.data.base", _hook("ultralytics.ram_cache", "hook_dataset"))


def table_registry() -> Registry:
    """Returns the tables of `--fast`. The first call imports them, and torch."""
    from onecopy._integrations.tables import REGISTRY

    return REGISTRY


def _hook_streams() -> None:
    for library in ("webdataset.filters", "webdataset.shardlists"):
        when_imported(library, _hook("libraries.webdataset_seeds", "hook_webdataset"))


def hook_libraries_for_our_loader() -> None:
    """Installs the hooks that onecopy.DataLoader needs, with or without a run."""
    from onecopy._loader.trainer.dataloader import prepare_workers_with

    prepare_workers_with(_hook_streams)
    when_imported("accelerate.data_loader", _hook("libraries.accelerate_loaders", "hook_accelerate"))
    when_imported("accelerate.data_loader", _hook("libraries.accelerate_checkpoints", "hook_adapters"))
    when_imported("accelerate.checkpointing", _hook("libraries.accelerate_checkpoints", "hook_checkpointing"))
    for package in ("lightning.pytorch", "pytorch_lightning"):
        when_imported(f"{package}.loops.fit_loop", _hook("libraries.lightning_checkpoints", "hook_lightning"))
