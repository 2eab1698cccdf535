"""What is in a batch: its size, and for a comparison its digest, form and statistics."""

import collections
import hashlib
import itertools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from onecopy._profile.records import Batch

_MAX_PARTS, _MAX_DEPTH = 20_000, 8
_MAX_VALUES = 1 << 16  # of one array, for its statistics


def _is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _leaves(value: Any, place: str, depth: int) -> Iterator[tuple[str, Any]]:
    """The items of a list have one place, since their number varies with the samples."""
    if isinstance(value, np.ndarray) or _is_tensor(value) or depth == _MAX_DEPTH:
        yield place, value
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(value[key], f"{place}[{key!r}]", depth + 1)
    elif isinstance(value, list | tuple):
        # But default_collate gives the fields of a sample as a list.
        are_fields = not depth and len(value) < 8 and any(map(_is_tensor, value))
        for position, item in enumerate(value):
            yield from _leaves(item, f"{place}[{position if are_fields else ':'}]", depth + 1)
    elif hasattr(value, "__dict__") and not callable(value):
        for name, item in sorted(vars(value).items()):
            yield from _leaves(item, f"{place}.{name}", depth + 1)
    else:
        yield place, value


def leaves_of(batch: object) -> list[tuple[str, Any]]:
    """Returns what the batch's containers hold, each with its place."""
    return list(itertools.islice(_leaves(batch, "batch", 0), _MAX_PARTS))


def _array_of(value: Any) -> "np.ndarray[Any, Any] | None":
    if _is_tensor(value):
        dense = value.detach().cpu().to_dense() if value.is_sparse else value.detach().cpu()
        value = (dense.float() if "bfloat" in str(dense.dtype) else dense).numpy()
    is_numeric = isinstance(value, int | float | np.number | np.ndarray)
    return array if is_numeric and (array := np.asarray(value)).dtype.kind in "biuf" else None


def _size_of(value: Any) -> int:
    if _is_tensor(value):
        return int(value.numel() * value.element_size())
    return value.nbytes if isinstance(value, np.ndarray) else 0


def describe(batch: object, loader: int, *, in_full: bool) -> Batch:
    leaves = leaves_of(batch)
    size = sum(_size_of(value) for _, value in leaves)
    if not in_full:
        return Batch(loader, size, "", {}, {})
    digest, forms, moments = hashlib.sha256(), {}, collections.defaultdict(list)
    for place, value in leaves:
        forms[place] = type(value).__name__
        if (array := _array_of(value)) is None:
            text = value if isinstance(value, str | bytes | int | None) else forms[place]
            digest.update(ascii((place, text)).encode())
            continue
        if hasattr(value, "dtype"):
            forms[place] += f" of {array.dtype} with {array.ndim} dimensions"
        digest.update(ascii((place, array.shape, forms[place])).encode())
        digest.update(array.tobytes())
        if array.size:
            # An odd stride, so that it does not stay in one column.
            some = array.reshape(-1)[:: array.size // _MAX_VALUES | 1].astype(float)
            moments[place].append((some.mean(), np.square(some).mean()))
    means = {place: np.mean(found, axis=0).tolist() for place, found in moments.items()}
    return Batch(loader, size, digest.hexdigest(), forms, means)
