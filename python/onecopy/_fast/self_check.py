"""Makes a few samples both ways, before a loader is taken over."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from onecopy._errors import Error
from onecopy._fast.batches import NativeBatches
from onecopy._fast.comparison import difference
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.registry import Registry
from onecopy._fast.translation import NotNative
from onecopy._fast.unsupported import Unsupported
from onecopy._loader.rng import preserved
from onecopy.vision._engine import Driver

_SAMPLES = 4
_passed: set[Hashable] = set()


def _compare(batches: NativeBatches, index: int, timeout: float | None) -> None:
    native = batches.loader
    parts, _ = native.locate(np.array([index], np.int64))
    part = native.parts[0 if parts is None else int(parts[0])]
    with preserved():
        batches.start_epoch()
        batches.add([index])
        batches.submit()
        if (request := batches.wait(timeout)) is None:
            raise Unsupported(f"dataset[{index}] did not load within its timeout")
        ours = batches.native_batch(request) if native.batch_makers else batches.native_samples(request)
    with preserved():
        theirs: object = [native.dataset[index]]
        if native.batch_makers:
            theirs = native.collate_fn(theirs)
    ours, theirs = map(part.translation.comparable, (ours, theirs))
    if found := difference(ours, theirs, part.translation.pixel_step if part.is_exact else None):
        raise Unsupported(f"the native threads would not match it: for dataset[{index}], batch{found}")


def _require_alike(native: NativeLoader, timeout: float | None) -> None:
    """Checks once for the same records and steps. The program's random generators are left as they were."""
    collate_name = getattr(native.collate_fn, "__qualname__", "") if native.batch_makers else None
    key = native.identity, collate_name
    if key in _passed:
        return
    batches, length, problems = NativeBatches(native, Driver(1), seed=0), len(native.dataset), []
    indices = sorted({step * (length - 1) // (_SAMPLES - 1) for step in range(_SAMPLES)}) if length else []
    for index in indices:
        try:
            _compare(batches, index, timeout)
        except NotNative as reason:
            problems.append(str(reason).rstrip("."))
    if len(problems) > len(indices) // 2:
        raise Unsupported(f"the native threads cannot make its samples ({problems[0]})")
    _passed.add(key)


def checked_loader(
    dataset: Any,
    collate_fn: Callable[[Any], object],
    registry: Registry,
    *,
    replaces_workers: bool,
    timeout: float | None = None,
) -> NativeLoader:
    """Translates and checks a loader, with a snapshot if it replaces workers. Raises only Unsupported."""
    try:
        native = NativeLoader(dataset, collate_fn, registry)
        if replaces_workers:
            native.take_snapshot()
        _require_alike(native, timeout)
    except Unsupported:
        raise
    except Exception as error:  # the program's own loader may well work
        detail = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise Unsupported(f"translating it failed ({detail.rstrip('.')})") from None
    return native
