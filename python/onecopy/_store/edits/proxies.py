"""Makes proxies for real containers and arrays."""

import collections
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._errors import InputError
from onecopy._store.edits.editable_dict import EditableDict, EditableListDict, TableEntries
from onecopy._store.edits.editable_list import EditableList, Rows
from onecopy._store.writing import store_of

# Below this a real container costs little, and behaves best.
MIN_RECORDS = 256
# Every read makes a whole record, so larger ones are looked into instead.
MAX_OBJECTS_IN_A_RECORD = 5000
MAX_ARRAY_BYTES = _core.MAX_RECORD_BYTES - 4096  # leaves room for the padding


def values_of(container: Any) -> Iterable[Any]:
    return container if type(container) is list else container.values()


def store_like(
    container: Any, values: Iterable[object], make: Callable[..., StoreFile] = store_of
) -> StoreFile | None:
    """A store of these values, under the container's keys. None if those are not keys that a store takes."""
    is_dict = type(container) is not list
    rows = zip(container, values, strict=True) if is_dict else values
    try:
        return make(rows, is_dict=is_dict)
    except InputError:
        return None


def proxy_like(container: object, rows: Rows, *, by_hook: bool = True) -> EditableList | EditableDict:
    """`by_hook` is false only where the user asked for a store."""
    rows.is_hook_made = by_hook
    if type(container) is list:
        return EditableList(rows)
    if type(container) is collections.defaultdict:
        return EditableListDict(TableEntries(rows))
    return EditableDict(TableEntries(rows))


def mapped_like(array: NDArray[Any]) -> NDArray[Any]:
    """An equal array over a store's pages, which are copied only where they are written to."""
    order: Literal["C", "F"] = "C" if array.flags.c_contiguous else "F"
    # The first row is padding, which puts the second's content at a multiple of 64 bytes.
    store = store_of([bytes(_core.alignment_padding(array.nbytes)), array.tobytes(order)])
    memory = _core.map_writable(store.descriptor, is_shared=False)
    weakref.finalize(memory, id, store)  # keeps it in the cache for the other ranks
    mapped = np.ndarray(array.shape, array.dtype, memory, store.root.content_offset(1), order=order)
    mapped.flags.writeable = array.flags.writeable
    return mapped
