"""Finds and keeps the entries of recorded loaders.

Nothing says which data set a file belongs to, but sets are evicted whole. So a process looks in the sets of
recent runs, holds those in which it finds its images, and adds to the first of them or else to its run's own.
"""

import collections
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import onecopy
from onecopy import _core
from onecopy._cache import Budget, CacheFolder, cache_folder, entry_sets, key_of
from onecopy._environment import run_name
from onecopy._fast.recording.state import STATE
from onecopy._run import settings

# A smaller image decodes about as fast as it is found and read back.
LEAST_PIXELS = 128 * 128

_PREFIX = "recorded-"
_MOST_SETS = 32
_LISTING_SECONDS = 1.0
# After fewer misses, the set with this process's images may not be held yet, and could be evicted.
_MISSES_BEFORE_EVICTING = 16
_DESCRIPTION_LENGTH = 8


def key_for(decoder: object, source: bytes) -> bytes:
    """`decoder` has all else that the pixels depend on. `source` is a file's digest, or its path."""
    return f"{onecopy.__version__} {decoder!r} ".encode() + source


class Entries:
    """Only the thread that is making a batch may use it."""

    def __init__(self, folder: CacheFolder, size: int | None, run: str) -> None:
        self._folder, self._budget = folder, Budget(folder, "pixels", size)
        self._own = _PREFIX + key_of(run)
        self._title = f"the recorded loaders of {os.path.abspath(sys.argv[0] if sys.argv else '')}"
        self._only_reading = _core.CacheBudget(os.fsencode(folder.root / "pixels"), set(), 0, 0)
        self._held: dict[str, _core.CacheSet] = {}
        self._others: dict[str, _core.CacheSet] = {}
        self._listing_due, self._misses = 0.0, 0
        self._encoded_sizes: collections.deque[int] = collections.deque(maxlen=256)

    def _hold(self, name: str) -> _core.CacheSet:
        sets = self._budget.sets({name: self._title})
        self._held = {each: sets[each] for each in (*self._held, name)}
        return sets[name]

    def _set_with(self, key: bytes) -> _core.CacheSet | None:
        for each in self._held.values():
            if _core.has_entry(each, key):
                return each
        if time.monotonic() >= self._listing_due:
            self._listing_due = time.monotonic() + _LISTING_SECONDS
            names = [each.path.name for each in entry_sets.sets_in(self._folder, "pixels")]
            recent = [name for name in names if name.startswith(_PREFIX)][-_MOST_SETS:]
            self._others = {name: _core.CacheSet(self._only_reading, name) for name in (self._own, *recent)}
        for name, each in self._others.items():
            if name not in self._held and _core.has_entry(each, key):
                return self._hold(name)
        return None

    def _set_for_new(self, file_size: int) -> _core.CacheSet | None:
        """Returns None for a file that the samples have encoded themselves, which will never come again."""
        if file_size in self._encoded_sizes:
            return None
        self._misses += 1
        return next(iter(self._held.values()), None) or self._hold(self._own)

    def note_encoded(self, file_size: int) -> None:
        self._encoded_sizes.append(file_size)

    def set_for(self, key: bytes, file_size: int) -> _core.CacheSet | None:
        """Returns the set that has this entry, or that is to get it."""
        return self._set_with(key) or self._set_for_new(file_size)

    def find(self, key: bytes, version: int = 0) -> _core.CacheEntry | None:
        found = self._set_with(key)
        entry = found and _core.open_entry(found, key)
        return entry if entry and entry.version == version else None

    def keep(
        self,
        key: bytes,
        pixel_bytes: int,
        file_size: int,
        pixels_if_sound: Callable[[], Any],
        description: Sequence[int] = (),
        version: int = 0,
    ) -> None:
        """Calls `pixels_if_sound` only if there is room. That gives a contiguous buffer, or None."""
        place = self.set_for(key, file_size)
        if place is None or not _core.accepts_entry(place, key, pixel_bytes):
            return
        if (pixels := pixels_if_sound()) is not None:
            padding = [0] * (_DESCRIPTION_LENGTH - len(description))
            _core.write_entry(place, key, version, [*description, *padding], pixels)
            STATE.gains += 1

    def enforce_budget(self) -> None:
        if self._misses >= _MISSES_BEFORE_EVICTING:
            self._budget.keep_up()


def fill(buffer: Any, entry: _core.CacheEntry) -> bool:
    """Returns False if the entry is damaged. The buffer must then be thrown away."""
    is_filled = entry.read_into(buffer)
    STATE.gains += is_filled
    return is_filled


@functools.lru_cache(maxsize=1)
def _entries_for(size: str, folder_setting: str | None, run: str | None) -> Entries | None:
    """The first two arguments only tell when the settings have changed."""
    limit = settings.pixel_cache()
    folder = cache_folder() if limit else None
    return Entries(folder, None if limit is True else limit, run or str(os.getpid())) if folder else None


def chosen() -> Entries | None:
    """Returns the cache that the run's settings ask for."""
    size = os.environ.get(settings.CACHE_PIXELS)
    return _entries_for(size, os.environ.get("ONECOPY_CACHE"), run_name()) if size else None


in_use: Entries | None = None  # during a batch


def serving() -> Entries | None:
    """Returns the cache, on the thread that is making a batch."""
    return in_use if STATE.thread == threading.get_ident() else None


def place_of_jpeg(file: bytes, size: tuple[int, int]) -> tuple[_core.CacheSet, bytes] | None:
    """Returns the set and the key under which a deferred JPEG keeps its planes."""
    if (cache := serving()) is None or size[0] * size[1] < LEAST_PIXELS:
        return None
    key = key_for(("planes", _core.JPEG_LIBRARY), _core.content_digest(file))
    place = cache.set_for(key, len(file))
    return (place, key) if place else None
