"""Has mmsegmentation's own steps, and makes its data samples."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from onecopy import _core
from onecopy.vision import _transforms as t
from onecopy.vision._arguments import Interval
from onecopy.vision._frameworks.assembly import assembled
from onecopy.vision._frameworks.openmmlab import RandomLevels
from onecopy.vision._frameworks.tensors import imported
from onecopy.vision._transforms import Build, Step, Transform

if TYPE_CHECKING:
    from torch import Tensor

_HUES = 180  # OpenCV's


@dataclass(frozen=True)
class ResizeShortestEdge(Transform):
    """Scales the shorter side to about `size`, unless the longer one would pass `max_size`."""

    size: int
    max_size: int | None

    def _native(self, build: Build) -> _core.Transform:
        return _core.Transform.resize_shortest_edge(
            [self.size], self.max_size, _core.Rounding.MMSEG, _core.Resample.BILINEAR
        )


def distortion(
    brightness: float = 32, contrast: Interval = (0.5, 1.5), saturation: float = 0.5, hue: int = 18
) -> list[Step]:
    """Returns PhotoMetricDistortion, which rounds to 8 bits after each change.

    The saturation's gain is within `saturation` of 1, and `hue` counts OpenCV's units.
    """
    gain = t.RandomApply(RandomLevels(contrast, (0, 0)))
    colour = [t.RandomApply(t.RandomHSV(0, saturation, 0)), t.RandomApply(t.RandomHSV(hue / _HUES, 0, 0))]
    offset = t.RandomApply(RandomLevels((1, 1), (-brightness, brightness)))
    return [offset, t.RandomChoice([[gain, *colour], [*colour, gain]])]


@functools.cache
def _classes() -> tuple[type, type]:
    return imported("mmseg.structures").SegDataSample, imported("mmengine.structures").PixelData


def data_sample(metadata: dict[str, Any], labels: Tensor) -> Any:
    """Returns a `SegDataSample`. `labels` is int64 (1, height, width)."""
    sample_class, pixels_class = _classes()
    pixels = assembled(pixels_class, {"_metainfo_fields": set(), "_data_fields": {"data"}, "data": labels})
    attributes = {
        "_metainfo_fields": set(metadata),
        # mmengine lists each of its properties under both names.
        "_data_fields": {"gt_sem_seg", "_gt_sem_seg"},
        "_gt_sem_seg": pixels,
        **metadata,
    }
    return assembled(sample_class, attributes)
