"""Translates a loader, and has it tried before it is taken over."""

from collections.abc import Callable, Iterable
from typing import Any

from onecopy._errors import failure_text
from onecopy._fast.declarations import Declaration
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.registry import Registry
from onecopy._fast.trial import require_alike
from onecopy._fast.unsupported import Unsupported


def checked_loader(
    dataset: Any,
    collate_fn: Callable[[Any], object],
    registry: Registry,
    *,
    replaces_workers: bool,
    for_gpu: bool = False,
    around: Iterable[Declaration] = (),
    timeout: float | None = None,
) -> NativeLoader:
    """Takes a snapshot if it replaces workers. `around` holds the dataset. Raises only Unsupported."""
    try:
        native = NativeLoader(dataset, collate_fn, registry)
        native.declarations += around
        if replaces_workers:
            native.take_snapshot(for_gpu)
        native.reach = require_alike(native, timeout)
    except Unsupported:
        raise
    except Exception as error:  # the program's own loader may well work
        raise Unsupported(f"translating it failed ({failure_text(error)})") from None
    return native
