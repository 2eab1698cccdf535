"""Finds the values through which a trainer tells its persistent workers the epoch."""

from multiprocessing.sharedctypes import SynchronizedBase

import torch

from onecopy._object_graph import near_the_top


def has_shared_values(roots: dict[str, object]) -> bool:
    """Tells whether the dataset holds a value in shared memory, as Hugging Face's streams do."""
    return any(
        issubclass(type(value), SynchronizedBase) or (type(value) is torch.Tensor and value.is_shared())
        for _, value in near_the_top(roots)
    )
