"""The types of a pipeline's arguments, for type checkers. `Pipeline` says what each means."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypedDict

import torch

from onecopy.vision._source import Source
from onecopy.vision._transforms import Step

Transforms = Iterable[Step] | Callable[[int], Iterable[Step]]
Dataset = Source | Sequence["Dataset"] | torch.utils.data.Subset[Any] | torch.utils.data.ConcatDataset[Any]


class Options(TypedDict, total=False):
    """A pipeline's options but for `output` and `then`, which decide the type of a batch."""

    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    group_by_aspect: bool | Literal["sort"] | None
    weights: Iterable[float] | None
    sampler: Iterable[int] | None
    batch_sampler: Iterable[Iterable[int]] | None
    skip_empty: bool
    repeat_threshold: float
    endless: bool
    exactly_once: bool
    first_label: int
    masks: Literal["bits", "packed", "polygons", "overlap"] | None
    mask_ratio: int
    keypoints: bool | Sequence[str]
    oriented_boxes: bool
    crowds: bool
    interpolation: Literal["pillow", "opencv"]
    bgr: bool
    channels_last: bool
    rank: int | None
    world_size: int | None
    threads: int | None
    device: torch.device | str | int | None
    on_error: Literal["raise", "skip"]
    on_resume_mismatch: Literal["raise", "restart"] | None
    cache_pixels: bool | int | str
    cache_downloads: bool | int | str
    reduced_decoding: bool
    normalize_on_device: bool
    render_on_device: bool
    decode_on_device: bool
