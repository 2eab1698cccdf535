"""What one object weighs by itself, what it refers to, and what of that pickle would send."""

import copyreg
import pickle
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from onecopy._cache import StoreFile
from onecopy._object_graph import children_of

# Where an object counts: in this process's memory, in the pickle, or both.
IN_MEMORY, IS_SENT = 1, 2
_DEFINITIONS = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_HANDLE_BYTES = 150


class Parts(NamedTuple):
    objects: int = 0  # bytes of Python objects
    buffers: int = 0  # bytes of arrays, which forked workers share
    stores: int = 0
    pickled: int = 0
    problem: str | None = None
    children: Iterable[tuple[str, Any, int]] = ()  # a step of the path, the object, and where it counts


def object_size(value: Any) -> int:
    try:
        return -(-sys.getsizeof(value) // 16) * 16
    except Exception:
        return object.__sizeof__(value)


def _is_bound_to_an_object(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    return owner is not None and type(owner) is not types.ModuleType


def _definition(value: Any) -> Parts:
    closure = ((step, part, IN_MEMORY) for step, part in children_of(value, None))
    try:
        return Parts(pickled=len(pickle.dumps(value, 4)), children=closure)
    except Exception as error:
        return Parts(problem=str(error), children=closure)


def _array(value: Any) -> Parts:
    own = value.nbytes if value.flags.owndata else 0
    children = [(".base", value.base, IN_MEMORY)] if isinstance(value.base, type(value) | bytes) else []
    if value.dtype != object:
        return Parts(objects=128, buffers=own, pickled=value.nbytes + 40, children=children)
    items = ((f"[{index}]", item, IN_MEMORY | IS_SENT) for index, item in enumerate(value.flat))
    return Parts(objects=128 + own, pickled=40, children=items)


def _tensor(value: Any) -> Parts:
    if value._base is not None:
        return Parts(objects=256, pickled=150, children=[("._base", value._base, IN_MEMORY | IS_SENT)])
    size = value.numel() * value.element_size()
    on_host = size if value.device.type == "cpu" else 0
    return Parts(objects=256, buffers=on_host, pickled=size + 350)


def _sent_with(reduced: tuple[Any, ...]) -> Iterator[Any]:
    yield reduced[0]
    yield from reduced[1]
    state = reduced[2] if len(reduced) > 2 else None
    # An object with slots gives two dicts.
    for part in state if type(state) is tuple and len(state) == 2 else [state]:
        yield from part.values() if type(part) is dict else [part]


def _children_sent_or_not(value: Any, reduced: tuple[Any, ...]) -> Iterator[tuple[str, Any, int]]:
    sent = {id(part): part for part in _sent_with(reduced)}
    sends_items = any(part is not None for part in reduced[3:5])
    others = dict(sent)
    for step, child in children_of(value, None):
        others.pop(id(child), None)
        is_sent = id(child) in sent or (sends_items and step[0] == "[")
        yield step, child, (IN_MEMORY | IS_SENT) if is_sent else IN_MEMORY
    for part in others.values():
        yield ".__class__" if part is type(value) else ".<state>", part, IS_SENT


def _instance(value: Any, counts: int) -> Parts:
    kind = type(value)
    try:
        size = object_size(value) + object_size(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        size = object_size(value)
    unsent = ((step, child, IN_MEMORY) for step, child in children_of(value, None))
    # multiprocessing's own objects are sent by other means as a worker starts.
    if not counts & IS_SENT or kind.__module__.startswith("multiprocessing."):
        return Parts(objects=size, children=unsent)
    try:
        reducer = copyreg.dispatch_table.get(kind)
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        children = unsent if isinstance(reduced, str) else _children_sent_or_not(value, reduced)
        return Parts(objects=size, pickled=20, children=children)
    except Exception as error:
        return Parts(objects=size, problem=str(error) or type(error).__name__, children=unsent)


def parts_of(value: Any, counts: int) -> Parts:
    """For any object but Python's own scalars, lists, tuples, sets and dicts."""
    kind, numpy, torch = type(value), sys.modules.get("numpy"), sys.modules.get("torch")
    if issubclass(kind, _DEFINITIONS) and not _is_bound_to_an_object(value):
        return _definition(value)
    if kind is StoreFile:
        return Parts(stores=value.size, pickled=_HANDLE_BYTES)
    if numpy and issubclass(kind, numpy.ndarray):
        return _array(value)
    if numpy and issubclass(kind, numpy.generic):
        return Parts(objects=32, pickled=12 + value.nbytes)
    if torch and issubclass(kind, torch.Tensor):
        return _tensor(value)
    return _instance(value, counts)
