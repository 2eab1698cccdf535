"""One pipeline's use of the cache of pixels, or of downloads: how much it may take, and the upkeep."""

import os
import shutil
import threading
import time
from collections.abc import Mapping

from onecopy import _core
from onecopy._cache import entry_sets
from onecopy._cache.entry_sets import HeldSet, Kind
from onecopy._cache.folder import CacheFolder
from onecopy._errors import warn
from onecopy._os import files
from onecopy._os.memory import tightest_budget

_UPKEEP_SECONDS = 1.0


def default_limit(folder: CacheFolder, kind: Kind) -> int:
    """Half of the disk's room. Pixels pay only while they stay in memory, so that bounds them too."""
    cached = sum(each.size for each in entry_sets.sets_in(folder, kind))
    limit = (shutil.disk_usage(folder.root).free + cached) // 2
    if files.file_system_of(folder.root) in ("tmpfs", "ramfs"):  # the kernel cannot take those pages back
        return min(limit, (tightest_budget().left + cached) // 4)
    return min(limit, tightest_budget().left // 2) if kind == "pixels" else limit


class Budget:
    """`size` bounds the pipeline's own sets. All sets together stay within that or the default, if larger."""

    def __init__(self, folder: CacheFolder, kind: Kind, size: int | None) -> None:
        self._folder, self._kind = folder, kind
        default = default_limit(folder, kind)
        self.limit = default if size is None else size
        self._total_limit = max(self.limit, default)
        self._held: dict[str, HeldSet] = {}
        self._natives: list[_core.CacheBudget] = []
        self._sets: dict[str, _core.CacheSet] = {}
        self._upkeep_due = 0.0
        self._has_recounted = self._has_warned = False

    @property
    def size(self) -> int:
        return sum(held.set.size for held in self._held.values())

    def sets(self, names: Mapping[str, str]) -> dict[str, _core.CacheSet]:
        """`names` has, by each set's key, what `onecopy cache list` calls it."""
        if not names.keys() <= self._held.keys():
            root = self._folder.root / self._kind
            self._held |= {key: HeldSet(root / key, names[key]) for key in names.keys() - self._held.keys()}
            native = _core.CacheBudget(os.fsencode(root), set(self._held), self.limit, self._total_limit)
            self._natives.append(native)
            self._sets = {key: _core.CacheSet(native, key) for key in self._held}
        return self._sets

    def keep_up(self) -> None:
        """Removes what keeps the threads from writing, if it can. It is cheap while nothing does."""
        if time.monotonic() < self._upkeep_due:
            return
        for native in self._natives:
            if (refusal := native.take_refusal()) is _core.Refusal.NONE:
                continue
            if self._removes(refusal):
                native.try_again()
            else:
                self._upkeep_due = time.monotonic() + _UPKEEP_SECONDS

    def _removes(self, refusal: _core.Refusal) -> bool:
        if refusal is _core.Refusal.CANNOT_WRITE:
            was_deleted = not all(held.set.is_in_use for held in self._held.values())
            for held in self._held.values():
                held.renew()
            if was_deleted and all(held.set.is_in_use for held in self._held.values()):
                return True
            self._warn_once("it cannot be written")
        elif refusal is not _core.Refusal.OWN_LIMIT and entry_sets.discard_oldest(self._folder, self._kind):
            return refusal is _core.Refusal.TOTAL_LIMIT  # the disk has room only once the files are deleted
        elif refusal is _core.Refusal.DISK_FULL:
            self._warn_once("its disk is nearly full")
        if not self._has_recounted:
            self._has_recounted = True
            threading.Thread(target=self._recount, name="onecopy-recount", daemon=True).start()
        return False

    def _recount(self) -> None:
        entry_sets.empty_trash(self._folder, self._kind)
        for held in list(self._held.values()):
            held.set.recount()

    def _warn_once(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"the cache in {self._folder.root / self._kind} has stopped growing: {problem}. Batches are "
                "the same, but slower. Free some space, or set ONECOPY_CACHE to a folder on another disk."
            )
