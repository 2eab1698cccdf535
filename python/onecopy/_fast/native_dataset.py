"""A translated dataset's records in a store, which is built once for each machine."""

import abc
import hashlib
import os
import pickle
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np

from onecopy._cache import StoreFile
from onecopy._fast.translation import Indices, Translation
from onecopy._formats import records
from onecopy._store import store_in_memory
from onecopy._store.edits import stored_rows
from onecopy.vision._engine import PointRecipe, Recipe

# Gives something that stands for records that lie in a store, and otherwise None.
StoreIdentity = Callable[[object], object]

_VERSION = 1  # raise it when a translation's records change
_KEPT = 8

Kind = TypeVar("Kind", bound=Translation[Any])
Opened = TypeVar("Opened")  # what a kind of dataset makes of its store


@dataclass
class _Kept(Generic[Opened]):
    opened: Opened
    length: int
    fingerprints: Indices | None = None  # the hash of each record's, once someone has needed them


_kept: dict[Hashable, _Kept[Any]] = {}


def digest_of_records(holder: object) -> str:
    """Returns a digest of the records. Each epoch asks, since a program may edit its records in between."""
    digest = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), 5)
    pickler.fast = True  # no memo, which would be as large as the records
    for each in holder if isinstance(holder, Iterator) else [holder]:
        if (rows := stored_rows(each)) and not rows.derive and rows.is_pristine():
            pickler.dump((rows.store.identity, rows.table.number))
        else:
            pickler.dump(each)
    return digest.hexdigest()


class NativeDataset(abc.ABC, Generic[Kind, Opened]):
    # Only a dataset of images sets these. `caches` may be the size of the pixel cache.
    caches: bool | int = False
    reduces = has_unusual_files = False

    def __init__(self, translation: Kind, identity_in_store: StoreIdentity, is_probe: bool) -> None:
        self.translation, self._holder = translation, translation.holder()
        stored = identity_in_store(self._holder) or identity_in_store(translation.dataset)
        digest = digest_of_records(stored or self._holder)
        self.key: tuple[Hashable, ...] = (
            _VERSION,
            type(translation).__name__,
            translation.record_settings,
            digest,
        )
        self._kept = (
            self._keep(store_in_memory(translation.records(), is_dict=False)) if is_probe else self._find()
        )
        self._opened = self._kept.opened

    @abc.abstractmethod
    def _open(self, store: StoreFile) -> Opened:
        """Makes what the recipes need of the records. That is kept from epoch to epoch."""

    @abc.abstractmethod
    def recipe(self, variant: Hashable, seed: int) -> Recipe | PointRecipe:
        """Returns the recipe for the samples whose order has that variant."""

    def follow_files(self) -> bool:
        """Reads again the changed files of which it holds a copy. Returns whether its recipes are outdated.

        It raises Unsupported if one of them can no longer be read.
        """
        return False

    def _keep(self, store: StoreFile) -> _Kept[Opened]:
        return _Kept(self._open(store), len(store.root))

    def _find(self) -> _Kept[Opened]:
        place = self.key, os.getcwd(), self.caches, self.reduces
        if (kept := _kept.pop(place, None)) is None:
            name = f"the records of {type(self.translation.dataset).__name__}, for --fast"
            kept = self._keep(records.cached_store(name, self.key, self.translation.records()))
        _kept[place] = kept
        if len(_kept) > _KEPT:
            del _kept[next(iter(_kept))]
        return kept

    def remember_records(self) -> None:
        """Notes the records as they are now, which is as they were stored, for `is_edited`."""
        if self._kept.fingerprints is None:
            rows = range(self._kept.length)
            fingerprints = map(hash, map(self.translation.record_fingerprint, rows))
            self._kept.fingerprints = np.fromiter(fingerprints, np.int64, len(rows))

    def is_edited(self, index: int) -> bool:
        known = self._kept.fingerprints
        assert known is not None
        return index >= len(known) or hash(self.translation.record_fingerprint(index)) != known.item(index)

    def adopt(self, translation: Kind) -> bool:
        """Takes a newer translation of the dataset, if that has the same steps and holder of records."""
        holder = translation.holder()
        # One that is made anew each time cannot be told apart, and `is_edited` must do.
        has_same_holder = holder is self._holder or isinstance(holder, Iterator | tuple)
        if not has_same_holder or translation.identity != self.translation.identity:
            return False
        self.translation = translation
        return True
