"""Writes Python objects into a new store."""

from collections.abc import Iterable, Sequence

from onecopy import _core
from onecopy._cache import StoreFile, Write, cache_folder, eviction, publish


def writer_of(rows: Iterable[object], *, is_dict: bool, indexed: Sequence[str] = ()) -> Write:
    """With `is_dict`, each row is a key and its value. `indexed` names the fields to index in a list."""
    return lambda descriptor, name: _core.write_store(descriptor, name, rows, is_dict, indexed)


def store_of(rows: Iterable[object], *, is_dict: bool = False, indexed: Sequence[str] = ()) -> StoreFile:
    """A store with no source: it is one with any equal store, and goes after its last user."""
    if folder := cache_folder():
        eviction.remove_leftovers_once(folder)
    return publish(folder, writer_of(rows, is_dict=is_dict, indexed=indexed))


def store_in_memory(rows: Iterable[object], *, is_dict: bool) -> StoreFile:
    """In a memfd, which is gone when its processes are, however they end."""
    return publish(None, writer_of(rows, is_dict=is_dict))
