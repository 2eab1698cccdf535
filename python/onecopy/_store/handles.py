"""A store pickles as a handle: its identity, who had it open, and where it came from.

What a hook made pickles as data instead, since the program did not ask for a store:

- `hook_made(EditableList(EditedRows(store)))` marks a stand-in, with its copies and the indexes over it.
- `stand_in_like`, `move_into_stores` and `PackedRecords` need no mark: theirs have it.
- A class of a hook's own derives from `travel.StandIn`, and gives both of its forms.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from onecopy._errors import Error, MissingFileError
from onecopy._os import files
from onecopy._store.folder import cache_folder
from onecopy._store.store_file import Origin, StoreFile, open_cached, open_regular

# A handle may be loaded after its object is gone, as with Process(args=(SharedList(...),)), so a
# store that cannot be found again stays open from the time it is first pickled.
_pinned: dict[str, StoreFile] = {}
_known: weakref.WeakValueDictionary[str, StoreFile] = weakref.WeakValueDictionary()
_this_thread = threading.local()
_NO_DESCRIPTOR = -1

_StandIn = TypeVar("_StandIn")


def wants_handles() -> bool:
    return getattr(_this_thread, "wants_handles", False)


@contextlib.contextmanager
def as_handles() -> Iterator[None]:
    """Within it, all that this thread pickles is for a process on this machine, and goes as handles."""
    before, _this_thread.wants_handles = wants_handles(), True
    try:
        yield
    finally:
        _this_thread.wants_handles = before


def hook_made(stand_in: _StandIn) -> _StandIn:
    """Mark a list or dict stand-in as one that the program takes for real, and return it."""
    marked: Any = stand_in
    marked.backing_rows().is_hook_made = True
    return stand_in


def reduce_store(store: StoreFile) -> tuple[object, ...]:
    if store.origin is None:
        store = _pinned.setdefault(store.identity, store)
    _known[store.identity] = store
    descriptor = _NO_DESCRIPTOR if store.is_found_by_name() else store.descriptor
    return restore_store, (store.identity, os.getpid(), descriptor, store.origin)


def _from_cache(identity: str) -> StoreFile | None:
    folder = cache_folder()
    return open_cached(folder, identity) if folder else None


def _from_sender(pid: int, descriptor: int) -> StoreFile | None:
    path = files.descriptor_path(descriptor, pid)
    # By now the number may be another process's, and the descriptor anything at all.
    with contextlib.suppress(OSError, Error):
        if path.is_file():
            store = StoreFile(open_regular(path), path.resolve())
            if not store.root.has_pickles or os.fstat(store.descriptor).st_uid == os.geteuid():
                return store
    return None


def restore_store(identity: str, pid: int, descriptor: int, origin: Origin | None) -> StoreFile:
    places: list[Callable[[], StoreFile | None]] = [
        lambda: _known.get(identity),
        lambda: _from_cache(identity),
        lambda: _from_sender(pid, descriptor),
        lambda: origin[0](*origin[1]) if origin else None,
    ]
    for look in places:
        if (store := look()) and store.identity == identity:
            store.origin = store.origin or origin
            _known[identity] = store
            return store
    source = f"{origin[1][0]} has changed since" if origin else "it has no file to be rebuilt from"
    raise MissingFileError(
        f"store {identity} is gone: the cache does not have it, the process that pickled it has let go of "
        f"it, and {source}. A pickle holds only a handle: to keep the data or move it to another machine, "
        "use save() and open()."
    )
