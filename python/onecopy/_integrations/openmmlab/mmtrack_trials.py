"""Makes the probe datasets on which mmtracking's steps are tried."""

import copy
import os
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from onecopy._fast import Probe, Probes, Tolerance, Trial
from onecopy._integrations.snapshots import with_attributes

_Info = dict[str, Any]

_FRAMES = 3
_SMALL_SCALE = (131, 90)
# OpenCV's integer arithmetic rounds down a little more often than ours.
_TOLERANCE = Tolerance(bias=0.3)
# conda's OpenCV of those years has libjpeg 9, which enlarges a JPEG's colour planes in another way.
_OF_DECODERS = Tolerance(mean=1.5, bias=1, odd_share=0.25)


def _lossless_frames(probe: Probe) -> list[str]:
    """Writes the probe several times, with its colours in other places."""
    with Image.open(probe.path) as image:
        bands = ImageOps.exif_transpose(image).convert("RGB").split()
    paths = [f"{probe.path}-{number}.png" for number in range(_FRAMES)]
    for number, path in enumerate(paths):
        Image.merge("RGB", bands[number:] + bands[:number]).save(path, compress_level=0)
    return paths


def _labels(probe: Probe, frame: int) -> _Info:
    """Each frame has one instance fewer, and the first has a box that passes the edges."""
    wanted = [each for each in probe.instances[frame:] if not each.is_crowd]
    boxes = np.array([each.box for each in wanted], np.float32).reshape(-1, 4)
    if frame == 0:
        boxes[:1] += (-9, -7, 60, 60)
    crowds = [each.box for each in probe.instances if each.is_crowd]
    return {
        "bboxes": boxes,
        "labels": np.array([each.label for each in wanted], np.int64),
        "bboxes_ignore": np.array(crowds, np.float32).reshape(-1, 4),
        "instance_ids": np.arange(frame, frame + len(wanted)),
    }


class _Videos:
    """It has a short video for each probe, and supplies what a dataset would read from its annotations."""

    def __init__(self, probes: Probes, files_of: Callable[[Probe], list[str]]) -> None:
        self._probes = probes
        self.frames: dict[int, _Info] = {}
        self._labels: dict[int, _Info] = {}
        for video, probe in enumerate(probes):
            for frame, path in enumerate(files_of(probe)):
                name, image_id = os.path.relpath(path, probes.folder), video * _FRAMES + frame
                self._labels[image_id] = _labels(probe, frame)
                self.frames[image_id] = {
                    **{"id": image_id, "video_id": video, "frame_id": frame, "file_name": name},
                    **{"filename": name, "height": probe.height, "width": probe.width},
                }

    def labels(self, info: _Info) -> _Info:
        return copy.deepcopy(self._labels[info["id"]])

    def with_references(self, info: _Info, **options: object) -> list[_Info]:
        """Every other key frame has only one, as at a video's end."""
        return [self.frames[info["id"] + frame] for frame in range(_FRAMES - info["video_id"] % 2)]

    def copy_of(self, dataset: Any, steps: list[Any]) -> Any:
        """Returns the dataset with these videos and those steps."""
        return with_attributes(
            dataset,
            pipeline=with_attributes(dataset.pipeline, transforms=steps),
            ann_file=self._probes[0].path,
            img_prefix=self._probes.folder,
            coco=SimpleNamespace(imgs=self.frames),
            data_infos=list(self.frames.values())[::_FRAMES],
            get_ann_info=self.labels,
            ref_img_sampling=self.with_references,
        )


def trials_of(dataset: Any, resize: object, flip: object, probes: Probes) -> Iterator[Trial]:
    """No step can be left out, so all are tried together: at their size, and then on many small images."""
    listed, lossless = dataset.pipeline.transforms, _Videos(probes, _lossless_frames)
    yield Trial(
        dataset=lossless.copy_of(dataset, copy.deepcopy(listed)), tolerance=_TOLERANCE, least_samples=1
    )
    steps = copy.deepcopy(listed)
    steps[listed.index(resize)].img_scale = [_SMALL_SCALE]
    yield Trial(
        dataset=lossless.copy_of(dataset, steps), step=steps[listed.index(flip)], tolerance=_TOLERANCE
    )
    stills = _Videos(probes, lambda probe: [probe.path] * _FRAMES)
    yield Trial(dataset=stills.copy_of(dataset, steps), tolerance=_OF_DECODERS, least_samples=1)
