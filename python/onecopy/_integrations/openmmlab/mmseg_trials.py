"""Makes the probe datasets on which mmsegmentation's steps are tried."""

import copy
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from onecopy._fast import OF_ALL_STEPS, Probe, Probes, Tolerance, Trial
from onecopy._integrations.openmmlab.mmengine_table import probe_copy, shrunk
from onecopy._integrations.openmmlab.mmseg_records import Info
from onecopy._integrations.snapshots import with_attributes

_ORIENTATION = 0x0112
_LONGEST_SIDE = 170  # as a limit, it acts on some probes and not on others
_OF_ONE = Tolerance(bias=0.25, mask_share=0)  # OpenCV's resize is an eighth of a level too dark
# Each way back from HSV is within a level of OpenCV's, and the later changes magnify that.
_OF_DISTORTION = Tolerance(mean=0.5, bias=0.7, odd_share=0.04, mask_share=0)
OF_PIPELINE = dataclasses.replace(OF_ALL_STEPS, bias=1.2, odd_share=0.2, mask_share=0)


def _written_mask(probe: Probe, number: int) -> str:
    """Writes its labels, with a patch that has every value, as grey or with a palette, or with EXIF data."""
    from PIL import Image

    labels = probe.label_map()
    labels[labels == 0] = number % 3 * 5
    labels[20:36, 30:46] = np.arange(256).reshape(16, 16)
    image, exif = Image.fromarray(labels), Image.Exif()
    if number % 2:
        image.putpalette(bytes(7 * at % 256 for at in range(768)))
    if number % 3 == 1:
        exif[_ORIENTATION] = 3
    image.save(path := os.path.splitext(probe.path)[0] + "-labels.png", exif=exif)
    return path


def _infos(probes: Probes, model: Info) -> list[Info]:
    return [
        copy.deepcopy(model) | {"img_path": probe.path, "seg_map_path": _written_mask(probe, number)}
        for number, probe in enumerate(probes)
    ]


def _small(step: Any) -> Iterator[Any]:
    """Yields copies of the step with sizes that suit the probes."""
    small = shrunk(step)
    for each in (small, getattr(small, "resize", small)):
        if hasattr(each, "max_size"):
            each.max_size = _LONGEST_SIDE
    yield small
    if getattr(step, "cat_max_ratio", 1) < 1:  # a smaller crop is more often refused
        yield with_attributes(small, crop_size=tuple(side // 3 + 1 for side in small.crop_size))


def trials_of(
    dataset: Any, loading: list[Any], middle: list[Any], packing: list[Any], probes: Probes
) -> Iterator[Trial]:
    """The three lists are the dataset's steps: those that load, those of the table, and the rest."""
    model = dataset.get_data_info(0)
    model.pop("sample_idx", None)
    infos = _infos(probes, model)

    def with_steps(steps: list[Any]) -> Any:
        return probe_copy(dataset, infos, [*copy.deepcopy(loading), *steps, *copy.deepcopy(packing)])

    yield Trial(dataset=with_steps([]), tolerance=_OF_ONE)
    for step in middle:
        for small in _small(step):
            tolerance = _OF_DISTORTION if hasattr(step, "hue_delta") else _OF_ONE
            yield Trial(dataset=with_steps([small]), step=small, tolerance=tolerance)
    yield Trial(dataset=with_steps(copy.deepcopy(middle)), tolerance=OF_PIPELINE)
