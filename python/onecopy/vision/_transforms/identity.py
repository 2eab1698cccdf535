"""Tells steps apart by their classes and arguments, for the keys of caches."""

import dataclasses
import enum
import inspect
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from onecopy.vision._transforms.base import Step, Transform, is_albumentations


def _of_transform(step: Transform) -> Hashable:
    # A user's subclass can only pass arguments on, so it is known by those of our class.
    kind = next(each for each in type(step).__mro__ if each.__module__.startswith("onecopy."))
    prefix = "" if dataclasses.is_dataclass(kind) else "_"
    arguments = (getattr(step, prefix + name) for name in inspect.signature(kind).parameters)
    return kind.__name__, *map(_of_value, arguments)


def _of_value(value: object) -> Hashable:
    if isinstance(value, Transform):
        return _of_transform(value)
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.generic | np.ndarray):
        return _of_value(value.tolist())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return tuple((str(key), _of_value(value[key])) for key in sorted(value, key=str))
    if isinstance(value, list | tuple | range):
        return tuple(map(_of_value, value))
    named = value if inspect.isroutine(value) or isinstance(value, type) else type(value)
    name = f"{named.__module__}.{named.__qualname__}"
    if is_albumentations(value):
        inner = getattr(value, "transforms", None)
        settings = value.get_transform_init_args() if inner is None else list(inner)  # type: ignore[attr-defined]
        return name, _of_value(settings), vars(value).get("p")
    return name


def identity_of(steps: Step | Iterable[Step]) -> Hashable:
    """Returns nested tuples of strings and numbers, which are the same in every process.

    Transforms of ours with equal identities do the same. A user's function is known only by its name.
    """
    is_several = isinstance(steps, Iterable) and not is_albumentations(steps)
    return _of_value(list(steps) if is_several else steps)  # type: ignore[arg-type]
