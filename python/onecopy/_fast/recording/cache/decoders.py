"""Puts the cache beneath the libraries that the program has imported, for one batch at a time."""

import contextlib
import functools
import sys
from collections.abc import Iterator

from onecopy._fast.recording.cache import entries, opencv, pillow, torchvision
from onecopy._fast.recording.patches import Applied, Patch

_PATCHES = {"PIL.Image": pillow.patches, "cv2": opencv.patches, "torchvision.io": torchvision.patches}


@functools.lru_cache(maxsize=1)
def _patches_for(libraries: tuple[str, ...]) -> tuple[Patch, ...]:
    return tuple(patch for name in libraries for patch in _PATCHES[name]())


def _patches() -> tuple[Patch, ...]:
    return _patches_for(tuple(name for name in _PATCHES if sys.modules.get(name)))


def find_decoders() -> bool:
    """Looks for them anew, so that forked workers need not. Tells whether the cache will serve any."""
    if entries.in_use is None:  # within a batch, our own functions are in their places
        _patches_for.cache_clear()
    return entries.chosen() is not None and bool(_patches())


@contextlib.contextmanager
def caching() -> Iterator[None]:
    """Does nothing without `--cache-pixels`."""
    if (cache := entries.chosen()) is None:
        yield
        return
    applied = Applied(_patches())
    entries.in_use = cache
    try:
        yield
    finally:
        entries.in_use = None
        applied.undo()
    cache.enforce_budget()
