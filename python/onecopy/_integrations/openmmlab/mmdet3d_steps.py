"""Translates the steps of mmdetection3d's lidar pipelines."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onecopy._fast import Draw, Unsupported, declare, dropped, full_name, require, require_values, units_of
from onecopy._fast import point_steps as points
from onecopy._fast.point_steps import Layout, Numbers, PointSteps, SceneStep
from onecopy._integrations.openmmlab.mmengine_table import taken
from onecopy._integrations.snapshots import with_attributes
from onecopy._loader import rng

_TRANSFORMS = "mmdet3d.datasets.transforms"
_LOAD = f"{_TRANSFORMS}.loading.LoadPointsFromFile"
_AGE_PLACE = 4  # the sweeps overwrite this column
_UNLOADED = (
    *("with_attr_label", "with_mask_3d", "with_seg_3d", "with_panoptic_3d", "with_bbox_depth"),
    *("with_bbox", "with_label", "with_mask", "with_seg", "with_keypoints"),
)


@dataclass
class Pipeline:
    """This is what the steps so far add up to.

    Attributes:
        stage: How far they have come in the order that the threads' one pass over the points has.
        fixed: What MultiScaleFlipAug3D puts into the results, in place of draws.
        flow: What adds to `transformation_3d_flow`, in order: "move" or "mirror".
        seen: The stage of each step, by the name of its class.
    """

    steps: PointSteps
    stage: int = 0
    has_labels: bool = False
    is_random: bool = False
    sampler: Any = None
    shuffle: Any = None
    fixed: dict[str, Any] = field(default_factory=dict)
    flow: list[str] = field(default_factory=list)
    seen: dict[str, int] = field(default_factory=dict)

    def change(self, **fields: Any) -> None:
        self.steps = dataclasses.replace(self.steps, **fields)

    def add(self, step: SceneStep) -> None:
        self.change(of_scene=(*self.steps.of_scene, step))


def _numbers(values: Any, count: int, step: object, name: str, dtype: type = np.float64) -> Numbers:
    found: Any = np.asarray(values, dtype)
    require(found.shape == (count,) and np.isfinite(found).all(), step, f"{name}={values!r:.60}")
    return tuple(found.tolist())


def _layout(step: Any, columns: list[int]) -> Layout:
    """`columns` are the file's columns that the step's `use_dim` chooses from."""
    used = [columns[each] for each in step.use_dim]
    is_known = used[:3] == [0, 1, 2] and len(used) <= points.MAX_COLUMNS and min(step.use_dim) >= 0
    require(is_known, step, f"use_dim={step.use_dim}")
    return Layout(step.load_dim, tuple(used[3:]))


def taken_point_loader(steps: list[Any]) -> Layout:
    """Removes the first step, which must read a local file of lidar points."""
    known = dict.fromkeys(("shift_height", "use_color", "norm_intensity", "norm_elongation"), False)
    load = taken(steps, 0, _LOAD, reads=" ".join([*known, "coord_type load_dim use_dim backend_args"]))
    require_values(load, coord_type="LIDAR", backend_args=None, **known)
    return _layout(load, list(range(load.load_dim)))


def _sweeps(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads="load_dim sweeps_num use_dim backend_args pad_empty_sweeps remove_close test_mode")
    require_values(step, backend_args=None)
    key = pipeline.steps.layout
    loaded = [0, 1, 2, *key.features]
    require(
        len(loaded) == step.load_dim > _AGE_PLACE, step, f"load_dim={step.load_dim} for {len(loaded)} columns"
    )
    own = list(range(step.load_dim))
    loaded[_AGE_PLACE] = own[_AGE_PLACE] = points.AGE
    sweeps = points.Sweeps(
        layout=_layout(step, own),
        count=int(step.sweeps_num),
        takes_first=bool(step.test_mode),
        drops_near=bool(step.remove_close),
        pads=bool(step.pad_empty_sweeps),
    )
    pipeline.change(layout=_layout(step, loaded)._replace(width=key.width), sweeps=sweeps)
    pipeline.is_random |= not step.test_mode


def _annotations(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads=" ".join(["with_bbox_3d with_label_3d", *_UNLOADED]))
    require_values(step, with_bbox_3d=True, with_label_3d=True, **dict.fromkeys(_UNLOADED, False))
    pipeline.has_labels = True


def _try_cursor(sampler: Any) -> None:
    """Raises unless it gives each object once, and then starts anew in a shuffled order."""
    count = 20
    twin = with_attributes(
        sampler, _sampled_list=range(count), _indices=np.arange(count), _idx=0, _example_num=count
    )
    with rng.preserved():
        rng.seed_all(0)
        orders = [[each for asked in (7, 6, last) for each in twin.sample(asked)] for last in (7, 9, 7)]
        rng.seed_all(0)
        expected = [list(range(count))]
        for _ in orders[1:]:
            expected.append(np.random.permutation(expected[-1]).tolist())
    if orders != expected:
        raise Unsupported("the installed BatchSampler does not choose objects as onecopy would")


def _quota(sampler: Any, name: str, wanted: int) -> points.Quota:
    cursor = sampler.sampler_dict.get(name)
    require(cursor is not None and len(cursor._sampled_list), sampler, f"no objects of the class {name}")
    kind = full_name(type(cursor))
    require(kind == f"{_TRANSFORMS}.dbsampler.BatchSampler", sampler, f"a {kind}")
    declare(
        cursor,
        reads="_shuffle",
        ignores="_sampled_list _indices _idx _example_num _name",
        check=functools.partial(_try_cursor, cursor),
    )
    is_whole = len(cursor._indices) == cursor._example_num == len(cursor._sampled_list)
    require(is_whole, cursor, "another number of objects than it was made with")
    is_even = np.bincount(cursor._indices, minlength=cursor._example_num).all()
    require(is_even, cursor, f"an order in which some objects of the class {name} come more than once")
    return points.Quota(sampler.cat2label[name], int(wanted), len(cursor._sampled_list))


def _paste(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads="disabled sample_2d use_ground_plane", ignores="db_sampler sampler_cfg")
    if step.disabled:
        return
    require_values(step, sample_2d=False)
    sampler = pipeline.sampler = taken(
        [step.db_sampler],
        0,
        f"{_TRANSFORMS}.dbsampler.DataBaseSampler",
        "rate sample_classes sample_max_nums cat2label",
    )
    declare(sampler, ignores="sampler_dict points_loader data_root")
    layout = taken_point_loader([sampler.points_loader])
    require(
        len(layout.features) == len(pipeline.steps.layout.features), sampler, "objects with other columns"
    )
    require(sampler.rate >= 0, sampler, f"rate={sampler.rate}")
    listed = zip(sampler.sample_classes, sampler.sample_max_nums, strict=True)
    quotas = tuple(_quota(sampler, name, wanted) for name, wanted in listed)
    pipeline.add(
        points.Paste(
            quotas=quotas, rate=float(sampler.rate), layout=layout, follows_ground=bool(step.use_ground_plane)
        )
    )
    pipeline.is_random = True


def _try_by_try(step: object, draws: list[Draw]) -> list[float]:
    """It draws every offset, then every angle, and then as many numbers that go unused."""
    units, count = units_of(draws), len(draws) // 5
    return [unit for at in range(count) for unit in (*units[3 * at : 3 * at + 3], units[3 * count + at])]


def _spread(step: Any, name: str, signs: tuple[int, ...], dtype: type = np.float64) -> Numbers:
    """Returns an argument for which one number may stand, with each of these signs."""
    value = getattr(step, name)
    return _numbers(np.multiply(value, signs) if np.isscalar(value) else value, len(signs), step, name, dtype)


def _noise(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads="translation_std global_rot_range rot_range num_try", draws=_try_by_try)
    low, high = _spread(step, "global_rot_range", (-1, 1))
    require(low == high, step, f"global_rot_range={step.global_rot_range}")
    deviations = _spread(step, "translation_std", (1, 1, 1), np.float32)
    angle = _spread(step, "rot_range", (-1, 1))
    pipeline.add(points.ObjectNoise(deviations=deviations, angle=angle, tries=int(step.num_try)))
    pipeline.is_random = True


def _move(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads="rot_range scale_ratio_range translation_std shift_height")
    require_values(step, shift_height=False)
    fixed = pipeline.fixed.get("pcd_scale_factor")
    move = points.GlobalMove(
        angle=_numbers(step.rot_range, 2, step, "rot_range"),
        scale=_numbers(
            step.scale_ratio_range if fixed is None else (fixed, fixed), 2, step, "scale_ratio_range"
        ),
        draws_scale=fixed is None,
        deviations=_numbers(step.translation_std, 3, step, "translation_std", np.float32),
    )
    pipeline.add(move)
    pipeline.flow.append("move")
    pipeline.is_random |= any(move.angle) or any(move.deviations) or move.scale[0] != move.scale[1]


def _mirror(step: Any, pipeline: Pipeline) -> None:
    # With no image, what it inherits plays no part.
    reads = "flip_ratio_bev_horizontal flip_ratio_bev_vertical flip_box3d"
    declare(step, reads=reads, ignores="sync_2d prob direction swap_seg_labels")
    require_values(step, flip_box3d=True)
    pipeline.flow.append("mirror")
    if "pcd_horizontal_flip" not in pipeline.fixed:
        chances = float(step.flip_ratio_bev_horizontal), float(step.flip_ratio_bev_vertical)
        pipeline.add(points.Mirror(y_chance=chances[0], x_chance=chances[1]))
        pipeline.is_random |= any(chances)


def _point_filter(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads="pcd_range")
    pipeline.change(point_range=_numbers(step.pcd_range, 6, step, "point_cloud_range", np.float32))


def _box_filter(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads="pcd_range")
    pipeline.add(points.BoxFilter(_numbers(step.pcd_range, 6, step, "point_cloud_range", np.float32)))


def _label_filter(step: Any, pipeline: Pipeline) -> None:
    declare(step, reads="labels")
    require(list(step.labels) == list(range(len(step.labels))), step, f"labels={step.labels}")
    pipeline.add(points.LabelFilter(len(step.labels)))


def _shuffle(step: Any, pipeline: Pipeline) -> None:
    declare(step, draws=dropped)  # the table's script puts them last
    pipeline.change(shuffles=True)
    pipeline.shuffle, pipeline.is_random = step, True


def _test_variants(step: Any, pipeline: Pipeline) -> None:
    reads = "img_scale pts_scale_ratio flip flip_direction pcd_horizontal_flip pcd_vertical_flip"
    declare(step, reads=reads, ignores="transforms")
    mirrors = step.flip and (step.pcd_horizontal_flip or step.pcd_vertical_flip)
    is_single = len(step.img_scale) == len(step.pts_scale_ratio) == len(step.flip_direction) == 1
    require(is_single and not mirrors, step, "several variants of each sample")
    require(not pipeline.flow, step, "a step before it that moves the scene")
    pipeline.fixed = {
        "scale": step.img_scale[0],
        "flip": bool(step.flip),
        "flip_direction": step.flip_direction[0],
        "pcd_scale_factor": step.pts_scale_ratio[0],
        "pcd_horizontal_flip": False,
        "pcd_vertical_flip": False,
    }
    declare(step.transforms, reads="transforms")
    declare(step.transforms.transforms[0], ignores="scale")  # which it sets for every sample
    translate(step.transforms.transforms, pipeline)
    # It gives a list, which only the packing takes.
    pipeline.stage = pipeline.seen[type(step).__name__] = _LAST_STAGE + 1


_LAST_STAGE = 6
# A step with a stage must not come after one with a later stage. The last item says whether it needs labels.
_STEPS: dict[str, tuple[Callable[[Any, Pipeline], None], int | None, bool]] = {
    f"{_TRANSFORMS}.loading.LoadPointsFromMultiSweeps": (_sweeps, 1, False),
    f"{_TRANSFORMS}.loading.LoadAnnotations3D": (_annotations, 1, False),
    f"{_TRANSFORMS}.transforms_3d.ObjectSample": (_paste, 2, True),
    f"{_TRANSFORMS}.transforms_3d.ObjectNoise": (_noise, 3, True),
    f"{_TRANSFORMS}.transforms_3d.GlobalRotScaleTrans": (_move, 4, False),
    f"{_TRANSFORMS}.transforms_3d.RandomFlip3D": (_mirror, 4, False),
    f"{_TRANSFORMS}.transforms_3d.PointsRangeFilter": (_point_filter, 5, False),
    f"{_TRANSFORMS}.transforms_3d.PointShuffle": (_shuffle, _LAST_STAGE, False),
    f"{_TRANSFORMS}.transforms_3d.ObjectRangeFilter": (_box_filter, None, True),
    f"{_TRANSFORMS}.transforms_3d.ObjectNameFilter": (_label_filter, None, True),
    f"{_TRANSFORMS}.test_time_aug.MultiScaleFlipAug3D": (_test_variants, None, False),
}


def translate(steps: list[Any], pipeline: Pipeline) -> None:
    """Adds the steps that lie between the loading of the key frame and the packing."""
    for name in map(full_name, map(type, steps)):  # first, since no other order would help
        if name not in _STEPS:
            raise Unsupported(
                f"it has the step {name}, which onecopy does not know (docs/fast.md has the list)"
            )
    for step in steps:
        add, stage, needs_labels = _STEPS[full_name(type(step))]
        stage = min(pipeline.stage, _LAST_STAGE) if stage is None else stage
        name = type(step).__name__
        if name in pipeline.seen:
            raise Unsupported(f"its {name} comes twice")
        if needs_labels and not pipeline.has_labels:
            raise Unsupported(f"its {name} has no LoadAnnotations3D before it")
        if stage < pipeline.stage:
            later = next(each for each, reached in pipeline.seen.items() if reached > stage)
            raise Unsupported(f"its {name} comes after its {later}, and onecopy can only run it before")
        pipeline.stage = pipeline.seen[name] = stage
        add(step, pipeline)
