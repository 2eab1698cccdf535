"""Looks through mmengine's datasets that repeat the samples of another."""

from typing import Any

from onecopy._fast import Wrapper


def _repeated_index(dataset: Any, index: int) -> int:
    return int(dataset._get_ori_dataset_idx(index))


REPEATING = Wrapper(
    "dataset",
    _repeated_index,
    supplying=("full_init",),
    reads="times repeat_indices sample_indices _ori_len _fully_initialized",
)
