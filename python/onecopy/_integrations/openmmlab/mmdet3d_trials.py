"""Makes the scenes and the object database on which mmdetection3d's steps are tried."""

import copy
import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from onecopy._fast import Tolerance, Trial
from onecopy._fast.point_steps import BoxFilter, LabelFilter, PointSteps
from onecopy._integrations.openmmlab.mmdet3d_records import Info
from onecopy._integrations.openmmlab.mmengine_table import probe_copy
from onecopy._integrations.snapshots import with_attributes
from onecopy.vision._frameworks import mmdet3d

TOLERANCE = Tolerance(coordinate=1e-4)  # in metres
_POINTS_TO_A_TIE = 10_000
_BOXES = (7, 3, 0, 12, 1, 5, 9, 2)  # in each frame
_LOSES_ITS_BOXES = 7  # the frame of which either filter leaves none
_POINTS_AT_FULL_SIZE = 300_000  # about as many as ten sweeps have
_MOST_SAMPLES = 48  # of one step
_NOISE_TRIES = 3  # so few that some boxes find no place
_LOADING = ("LoadPointsFromFile", "LoadPointsFromMultiSweeps", "LoadAnnotations3D")


def are_alike(ours: torch.Tensor, theirs: object) -> bool:
    """Tells whether two clouds have the same rows in the same order, but for a very few that one lacks."""
    if not isinstance(theirs, torch.Tensor) or (ours.dtype, ours.shape[1:]) != (
        theirs.dtype,
        theirs.shape[1:],
    ):
        return False
    own, other = ours.numpy(), theirs.numpy()

    def rows_alike(first: NDArray[Any], second: NDArray[Any]) -> int:
        count = min(len(first), len(second))
        is_close = np.isclose(first[:count], second[:count], 0, TOLERANCE.coordinate, equal_nan=True).all(1)
        return count if is_close.all() else int(is_close.argmin())

    for _ in range(len(other) // _POINTS_TO_A_TIE + 1):
        count = rows_alike(own, other)
        own, other = own[count:], other[count:]
        if not len(own) and not len(other):
            return True
        if not len(other) or (len(own) and rows_alike(own[1:3], other[:2]) > rows_alike(own[:2], other[1:3])):
            own = own[1:]
        else:
            other = other[1:]
    return False


def _sample_anywhere(cursor: Any, count: int) -> Any:
    """Draws the cursor's place and the objects after it, as `ObjectDatabase` does in a trial."""
    total = cursor._example_num
    start = np.random.randint(total)
    chosen = np.random.choice(total, min(count, total - start), replace=False)
    indices = np.zeros(total, np.int64)
    indices[start : start + len(chosen)] = chosen
    kept = cursor._idx, cursor._indices
    cursor._idx, cursor._indices = start, indices
    objects = type(cursor).sample(cursor, count)
    cursor._idx, cursor._indices = kept  # the next trial translates it again
    return objects


class _World:
    """It makes boxes that crowd, cross and contain each other, and points on both sides of every limit."""

    def __init__(self, steps: PointSteps, folder: str) -> None:
        self._steps, self._folder, self._files = steps, folder, 0
        self._generator = np.random.default_rng(0)
        ranges = [step.bounds for step in steps.of_scene if isinstance(step, BoxFilter)]
        bounds = np.array(steps.point_range or next(iter(ranges), (-50, -50, -5, 50, 50, 3)))
        self._middle, self._sides = (bounds[:3] + bounds[3:]) / 2, bounds[3:] - bounds[:3]
        self._on_edges = np.array([[*self._middle[:2], height] for height in bounds[2::3]])
        counts = [step.count for step in steps.of_scene if isinstance(step, LabelFilter)]
        self._label_count = max(
            [3, *counts, *(each.label + 1 for each in getattr(steps.paste, "quotas", ()))]
        )
        self._crowds = self._places(5, 0.9)
        self.objects = self._boxes(0)

    def _places(self, count: int, spread: float) -> NDArray[np.float64]:
        return np.array(self._middle + self._sides * spread * self._generator.uniform(-0.5, 0.5, (count, 3)))

    def _boxes(self, count: int) -> NDArray[np.float32]:
        uniform = self._generator.uniform
        boxes = uniform(-7, 7, (count, 9 if self._steps.has_velocities else 7))
        boxes[:, :3] += self._crowds[self._generator.integers(len(self._crowds), size=count)]
        boxes[:, 2] = self._middle[2] + self._sides[2] * uniform(-0.3, 0, count)
        boxes[::4, :3] = self._places(len(boxes[::4]), 1.3)
        boxes[:, 3:6] = np.exp(uniform(-1, 2, (count, 1))) * uniform(
            [0.9, 0.4, 0.4], [1.1, 0.7, 0.6], (count, 3)
        )
        return boxes.astype(np.float32)

    def _around(self, boxes: NDArray[np.float32]) -> NDArray[np.float64]:
        """Returns a point for each box, just within or just outside one of its faces."""
        count = len(boxes)
        shares = self._generator.uniform(-0.45, 0.45, (count, 3))
        faces = self._generator.choice([-0.52, -0.48, 0.48, 0.52], count)
        shares[np.arange(count), self._generator.integers(3, size=count)] = faces
        along, across, up = (shares * boxes[:, 3:6]).T
        cos, sin = np.cos(boxes[:, 6]), np.sin(boxes[:, 6])
        turned = np.column_stack(
            [along * cos - across * sin, along * sin + across * cos, up + boxes[:, 5] / 2]
        )
        return np.array(boxes[:, :3] + turned)

    def _file(self, places: NDArray[np.float64], width: int) -> str:
        self._files += 1
        rows = np.column_stack([places, self._generator.uniform(1, 99, (len(places), width - 3))])
        rows.astype(np.float32).tofile(path := os.path.join(self._folder, f"{self._files}.bin"))
        return path

    def _near_the_sensor(self) -> NDArray[np.float64]:
        signs = self._generator.choice([-1, 1], 3)
        return np.array(signs * [[0.97, -0.98, 0.1], [-1.02, 0.5, 0], [0.3, 1.03, -1]])

    def _sweep(self, number: int, width: int) -> Info:
        matrix = np.eye(4)
        matrix[:3] += self._generator.uniform(-0.1, 0.1, (3, 4))
        path = self._file(np.vstack([self._places(4, 1.2), self._near_the_sensor()]), width)
        return {
            "lidar_points": {"lidar_path": path, "lidar2sensor": matrix.tolist()},
            "timestamp": 1e9 - 0.05 * number,
        }

    def sampler(self, stock: Any) -> Any:
        """Returns a copy of a DataBaseSampler, with a small database whose cursors take their draws."""
        paste, cursors = self._steps.paste, {}
        assert paste is not None
        for name, quota in zip(stock.sample_classes, paste.quotas, strict=True):
            boxes = self._boxes(2 * max(quota.wanted, 1) + 1)
            self.objects = np.vstack([self.objects, boxes])
            own = stock.sampler_dict[name]._sampled_list  # a fork may read their other keys
            infos = [
                {
                    **own[number * len(own) // len(boxes)],
                    "name": name,
                    "box3d_lidar": box,
                    "path": self._file(self._around(box[None]) - box[:3], paste.layout.width),
                }
                for number, box in enumerate(boxes)
            ]
            cursor = cursors[name] = with_attributes(
                stock.sampler_dict[name],
                _sampled_list=infos,
                _indices=np.arange(len(infos)),
                _example_num=len(infos),
            )
            vars(cursor).update(_shuffle=False, sample=functools.partial(_sample_anywhere, cursor))
        return with_attributes(stock, sampler_dict=cursors, data_root=self._folder)

    def frame(self, number: int, model: Info, scattered: int = 40) -> Info:
        info, boxes = copy.deepcopy(model), self._boxes(_BOXES[number])
        if number == 3 and len(
            self.objects
        ):  # as when a scene draws its own objects, or holds one within a box
            boxes[:6] = self.objects[self._generator.integers(len(self.objects), size=6)]
            boxes[:4, 3:5] *= np.array([[0.4], [0.5], [2], [2.5]], np.float32)
        labels = (np.arange(len(boxes)) + 3 * number) % (self._label_count + 2) - 1
        if number == _LOSES_ITS_BOXES:
            boxes[:, 0], labels[:] = self._middle[0] + 0.6 * self._sides[0], -1
        near = np.vstack([self._around(boxes), self._around(boxes), self._around(self.objects[:120])])
        places = [self._places(scattered, 1.3), self._near_the_sensor(), self._on_edges, near]
        path = self._file(np.vstack(places), self._steps.layout.width)
        info["lidar_points"]["lidar_path"] = info["lidar_path"] = path
        info["ann_info"] = {
            "gt_bboxes_3d": mmdet3d.lidar_boxes(boxes),
            "gt_labels_3d": labels.astype(np.int64),
        }
        info["plane"] = np.array([0.02, -0.01, 0.99, -self._middle[2]]) + self._generator.uniform(
            -0.01, 0.01, 4
        )
        info["timestamp"] = 1e9
        info.pop("lidar_sweeps", None)
        if (sweeps := self._steps.sweeps) and number != 1:
            count = (sweeps.count + 2, 0, 1, sweeps.count, 0, sweeps.count + 1, 2, 1)[number]
            info["lidar_sweeps"] = [self._sweep(at + 1, sweeps.layout.width) for at in range(count)]
        cameras = list(info.pop("images", {}).items())
        if number % 3:  # the metadata is looked for in one camera, in several, or in the lidar
            info["images"] = dict(cameras[: 1 if number % 3 == 1 else None])
        return info


def _for_trial(step: Any, world: _World) -> Any:
    kind = type(step).__name__
    if kind == "ObjectSample":
        return step if step.disabled else with_attributes(step, db_sampler=world.sampler(step.db_sampler))
    step = copy.deepcopy(step)
    if kind == "ObjectNoise":
        step.num_try = min(step.num_try, _NOISE_TRIES)
    return step


def trials_of(dataset: Any, steps: PointSteps, folder: str) -> Iterator[Trial]:
    """`steps` is what the dataset's steps have become."""
    world = _World(steps, folder)
    *all_steps, pack = (_for_trial(step, world) for step in dataset.pipeline.transforms)
    model = dataset.get_data_info(0)
    model.pop("sample_idx", None)
    infos = [world.frame(number, model) for number in range(len(_BOXES))]
    loading = [step for step in all_steps if type(step).__name__ in _LOADING]

    def trial(chosen: list[Any], step: object = None) -> Trial:
        probe = probe_copy(dataset, infos, [*chosen, pack])
        return Trial(dataset=probe, step=step, tolerance=TOLERANCE, most_samples=_MOST_SAMPLES)

    yield trial(loading)
    for step in all_steps[len(loading) :]:
        yield trial([*loading, step], step)
    yield trial(all_steps)
    if steps.paste:  # then the loader's own samples cannot be compared, and a fork may thin large clouds
        large = probe_copy(dataset, [world.frame(0, model, _POINTS_AT_FULL_SIZE)], [*all_steps, pack])
        yield Trial(dataset=large, tolerance=TOLERANCE, least_samples=1)
