"""The values that the native encoder leaves to Python: NumPy's, and whatever needs pickle.

src/bindings/store imports this module, and calls its functions, by name.
"""

import contextlib
import io
import pickle
import sys
from typing import Any, Literal, NoReturn

from onecopy._errors import InputError

# Kinds of dtype whose bytes say everything. The rest hold objects or have fields.
PLAIN_KINDS = "biufcmMSU"

load_pickle = pickle.loads


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch would write all the memory that a tensor is a view of, and its address. So a store of slices
        would grow with their square, and equal records would not make equal stores."""
        torch = sys.modules.get("torch")
        if not torch or not issubclass(type(value), torch.Tensor) or value.layout is not torch.strided:
            return NotImplemented
        if type(value) is torch.Tensor and not vars(value):
            with contextlib.suppress(TypeError, RuntimeError):  # one that NumPy cannot hold
                return torch.from_numpy, (value.numpy(),)
        with torch.no_grad():
            own = value.clone()
        if type(own) is not type(value):  # a Parameter, whose data comes here next
            return NotImplemented
        vars(own).update(vars(value))
        own.requires_grad = value.requires_grad
        return own.__reduce_ex__(4)


def pickled(value: object) -> bytes:
    _Pickler(content := io.BytesIO(), 4).dump(value)
    return content.getvalue()


def encode_value(value: Any) -> tuple[object, ...] | bytes:
    """The arguments of decode_array or decode_scalar, or else a pickle."""
    numpy = sys.modules.get("numpy")
    if numpy and (type(value) is numpy.ndarray or isinstance(value, numpy.generic)):
        array = numpy.asarray(value)
        if array.dtype.kind in PLAIN_KINDS and array.dtype.itemsize and array.dtype.metadata is None:
            if array is value:
                order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
                return array.dtype.str, array.shape, order, array.tobytes(order)
            if type(value) is array.dtype.type:
                return array.dtype.str, array.tobytes()
    return pickled(value)


def decode_array(dtype: str, shape: tuple[int, ...], order: Literal["C", "F"], content: bytes) -> object:
    import numpy

    return numpy.frombuffer(content, dtype).reshape(shape, order=order).copy(order=order)


def decode_scalar(dtype: str, content: bytes) -> object:
    import numpy

    return numpy.frombuffer(content, dtype)[0]


def _unstorable_part(value: Any) -> str | None:
    """The path, within a record, of the first value that pickle refuses."""
    if type(value) not in (dict, list, tuple):
        try:
            encode_value(value)
        except Exception:
            return ""
        return None
    items = value.items() if type(value) is dict else enumerate(value)
    for key, item in items:
        if (rest := _unstorable_part(item)) is not None:
            return f"[{key!r}]{rest}"
    return None


def refuse_record(key: object, record: object, cause: Exception) -> NoReturn:
    if isinstance(cause, InputError):
        raise InputError(f"records[{key!r}] cannot be stored: {cause}.") from None
    raise InputError(
        f"records[{key!r}]{_unstorable_part(record) or ''} cannot be stored: {cause}. "
        "Keep plain data in records, and make such objects where they are used."
    ) from cause
