"""RF-DETR's dataset that pads another to a whole number of optimiser steps."""

from typing import Any

from onecopy._fast import Wrapper


def _aligned_index(dataset: Any, index: int) -> int:
    beyond = index - dataset._dataset_length
    return index if beyond < 0 else int(dataset._pad_indices[beyond])


ALIGNED = Wrapper("_dataset", _aligned_index, reads="_dataset_length _pad_indices _length")
