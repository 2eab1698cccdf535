"""Makes stand-ins of real containers and arrays."""

import collections
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._errors import InputError
from onecopy._store.containers import store_of
from onecopy._store.editable import EditableList, Rows
from onecopy._store.editable_dict import EditableDict, EditableListDict, TableEntries
from onecopy._store.store_file import StoreFile

# Below this a real container costs little, and behaves best.
MIN_RECORDS = 256
# Every read makes a whole record, so larger ones are looked into instead.
MAX_OBJECTS_IN_A_RECORD = 5000
MAX_ARRAY_BYTES = 2**31 - 4096


def values_of(container: Any) -> Iterable[Any]:
    return container if type(container) is list else container.values()


def store_like(
    container: Any, values: Iterable[Any], make: Callable[..., StoreFile] = store_of
) -> StoreFile | None:
    """A store of these values, under the container's keys. None if those are not keys that a store takes."""
    is_dict = type(container) is not list
    try:
        return make(zip(container, values, strict=True) if is_dict else values, is_dict=is_dict)
    except InputError:
        return None


def stand_in_like(container: Any, rows: Rows, *, by_hook: bool = True) -> Any:
    """`by_hook` is false only where the user asked for a store."""
    rows.is_hook_made = by_hook
    if type(container) is list:
        return EditableList(rows)
    return (EditableListDict if type(container) is collections.defaultdict else EditableDict)(
        TableEntries(rows)
    )


def mapped_like(array: Any) -> Any:
    """An equal array over a store's pages, which are copied only where they are written to."""
    order: Any = "C" if array.flags.c_contiguous else "F"
    # The first row is padding, which puts the second's content at a multiple of 64 bytes.
    size_bytes = -(-array.nbytes.bit_length() // 7)
    store = store_of([bytes(61 - size_bytes), array.tobytes(order)])
    memory = _core.map_writable(store.descriptor, is_shared=False)
    weakref.finalize(memory, id, store)  # keeps it in the cache for the other ranks
    mapped = np.ndarray(array.shape, array.dtype, memory, store.root.content_offset(1), order=order)
    mapped.flags.writeable = array.flags.writeable
    return mapped
