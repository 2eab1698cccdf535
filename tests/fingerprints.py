"""Tells whether two processes made equal values, arrays and tensors included."""

import hashlib

import numpy as np
import torch


def _shown(value):
    if isinstance(value, dict):
        return [(key, _shown(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [isinstance(value, list), *map(_shown, value)]
    if isinstance(value, np.ndarray | torch.Tensor):
        return str(value.dtype), value.shape, value.tolist()
    if isinstance(value, set):
        return sorted(value)
    return (type(value), _shown(vars(value))) if hasattr(value, "tensor") else value


def fingerprint(value):
    return hashlib.md5(repr(_shown(value)).encode()).hexdigest()
