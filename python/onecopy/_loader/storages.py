"""torch's storages, whose names began with an underscore up to release 1.12."""

from typing import Any

import torch


def _member(owner: Any, name: str) -> Any:
    return getattr(owner, name, None) or getattr(owner, f"_{name}")


Typed, Untyped = _member(torch, "TypedStorage"), _member(torch, "UntypedStorage")


def untyped(storage: Any) -> Any:
    found = getattr(storage, "_untyped_storage", None)
    return _member(storage, "untyped")() if found is None else found


def untyped_storage(tensor: torch.Tensor) -> Any:
    return tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else untyped(tensor.storage())
