"""The YOLOv3 and camera recipes beside OpenMMLab's own transforms, given the parameters that we drew."""

import copy
import json
from pathlib import Path
from unittest.mock import patch

import mmdet
import numpy as np
import pytest
from mmcv.transforms import Compose
from mmdet.registry import DATASETS, MODELS, TRANSFORMS
from mmdet.utils import register_all_modules
from mmengine import Config

import onecopy
from manual import FRAMEWORK_PAGES, run_examples
from onecopy import vision
from sample_photos import photo
from sample_scenes import VERSION, write_scenes
from sample_sets import SETS
from sampled import assert_sampled_alike, distance, with_params

CONFIG = Config.fromfile(
    Path(mmdet.__file__).with_name(".mim") / "configs/yolo/yolov3_d53_8xb8-ms-608-273e_coco.py"
)
DRAWS = "mmdet.datasets.transforms.transforms.random"


@pytest.fixture
def theirs():
    register_all_modules()
    return DATASETS.build({**CONFIG.train_dataloader.dataset, "data_root": str(SETS / "coco")})


def records_of(dataset):
    return vision.Records(map(dataset.get_data_info, range(len(dataset))))


def expanded(expand, results, step):
    height, width = results["img_shape"]
    if step is None:
        return results
    _, left, top, new_width, new_height = step
    ratio = max(new_width / width, new_height / height) + 1e-9
    with patch(f"{DRAWS}.uniform", side_effect=[0, ratio, -left, -top]):
        return expand(results)


def cropped(crop, results, step):
    """It params again, and so runs out of numbers, if it would not have taken our crop."""
    if step is None:
        return results
    _, left, top, width, height = step
    with (
        patch.object(crop, "_random_mode", return_value=0),
        patch(f"{DRAWS}.uniform", side_effect=[max(width, height / 2), max(height, width / 2), left, top]),
    ):
        return crop(results)


def distorted(distort, results, drawn):
    brightness, before, saturation, hue, after, order = drawn
    swap = [2 - channel for channel in order[::-1]]
    flags = (int(before != 1), 1, 1, 1, 1, 1, brightness, before * after, saturation, hue, swap)
    with patch.object(distort, "_random_flags", return_value=flags):
        return distort(results)


def test_yolov3_equals_the_configs_own_transforms(theirs):
    load, annotate, expand, crop, resize, flip, distort, pack = theirs.pipeline.transforms
    dataset = records_of(theirs)
    geometry = [
        vision.RandomExpand((1, 2)), vision.RandomIoUCrop((0.4, 0.5, 0.6, 0.7, 0.8, 0.9)),
        vision.Resize(320, up_to=608, keep_ratio=True), vision.RandomFlip(),
    ]  # fmt: skip
    undistorted = vision.Pipeline(
        dataset, geometry, shuffle=True, interpolation="opencv", bgr=True, crowds=True
    )
    kinds = set()
    for (batch, [drawn]), (plain, _) in zip(
        with_params(vision.recipes.yolov3(dataset), 3), with_params(undistorted, 3), strict=True
    ):
        steps = {step[0]: step for step in drawn["steps"]}
        kinds.add(tuple(steps))
        results = annotate(load(theirs.get_data_info(int(batch.indices))))
        results = cropped(crop, expanded(expand, results, steps.get("reframe")), steps.get("centre crop"))
        results = TRANSFORMS.build({"type": "Resize", "scale": steps["resize"][3:]})(results)
        with patch.object(flip, "_choose_direction", return_value="horizontal" if "flip" in steps else None):
            results = flip(results)
        assert distance(plain.images[0].permute(1, 2, 0), results["img"]) <= 1
        # The distortion can make much of one level, so it starts from our pixels.
        results["img"] = plain.images[0].permute(1, 2, 0).numpy()
        expected = pack(distorted(distort, results, drawn["distortion"]))
        [image], [data] = batch.to_mmdet().values()
        assert distance(image, expected["inputs"]) < 0.01
        for name in ("gt_instances", "ignored_instances"):
            a, b = data.get(name), expected["data_samples"].get(name)
            assert distance(a.bboxes, b.bboxes.tensor) < 1e-3
            assert a.labels.tolist() == b.labels.tolist()
    assert len(kinds) == 8
    assert resize.resize.keep_ratio


def test_yolov3_draws_as_the_configs_own_transforms(theirs):
    record = min(
        map(theirs.get_data_info, range(len(theirs))),
        key=lambda each: (len(each["instances"]), each["img_id"]),
    )
    load, annotate, expand, crop, resize, flip, distort, _ = theirs.pipeline.transforms
    loaded = annotate(load(copy.deepcopy(record)))
    loaded["img"] = loaded["img"][:, :, 0].copy()[:, :, None].repeat(3, 2)
    ours, expected = [], []
    np.random.seed(0)
    for batch, [drawn] in with_params(vision.recipes.yolov3(vision.Records([record] * 600))):
        brightness, before, saturation, hue, after, order = drawn["distortion"]
        ours.append(
            [*batch.sizes[0], *batch.boxes[0][0], brightness, before, saturation, hue, after, order[1]]
        )
        results = Compose([expand, crop, resize, flip])(copy.deepcopy(loaded))
        mode, *flags, brightness, contrast, saturation, hue, swap = distort._random_flags()
        contrast = contrast if flags[1] else 1
        colour = [
            brightness * flags[0],
            contrast if mode else 1,
            saturation if flags[2] else 1,
            hue * flags[3],
        ]
        colour += [1 if mode else contrast, swap[1] if flags[4] else 1]
        expected.append([*results["img"].shape[:2], *results["gt_bboxes"].tensor[0], *colour])
    assert_sampled_alike(ours, expected)


def test_evaluation_and_masks_equal_mmdetections(theirs):
    steps = [
        CONFIG.test_pipeline[0],
        {"type": "LoadAnnotations", "with_mask": True},
        *CONFIG.test_pipeline[1::2],
    ]
    pipeline = Compose(steps)
    for batch in vision.recipes.yolov3(records_of(theirs), train=False, masks="bits"):
        expected = pipeline(theirs.get_data_info(int(batch.indices)))
        [image], [data] = batch.to_mmdet().values()
        assert distance(image, expected["inputs"]) <= 1
        assert distance(data.scale_factor, expected["data_samples"].scale_factor) < 1e-9
        assert (data.ori_shape, data.img_shape) == (
            expected["data_samples"].ori_shape,
            expected["data_samples"].img_shape,
        )
        masks = expected["data_samples"].gt_instances.masks
        assert np.array_equal(data.gt_instances.masks.masks, masks.masks[masks.areas > 0])


def test_the_model_trains_on_a_batch_and_normalises_as_we_do(theirs):
    config = copy.deepcopy(CONFIG.model)
    config.backbone.init_cfg = None
    model, dataset = MODELS.build(config), records_of(theirs)
    plain, normalised = (
        next(iter(vision.recipes.yolov3(dataset, batch_size=2, normalize=each))) for each in (False, True)
    )
    data = model.data_preprocessor(plain.to_mmdet(), training=True)
    assert distance(normalised.images, data["inputs"]) < 1e-5
    assert all(loss.isfinite() for loss in model(**data, mode="loss")["loss_xy"])


def test_six_cameras_equal_mmdetection3ds_transforms(tmp_path):
    from mmdet3d.datasets.transforms.transforms_3d import RandomCrop3D, Resize3D

    places = [f"CAM_{end}{side}" for end in ("FRONT", "BACK") for side in ("", "_LEFT", "_RIGHT")]
    photos = {channel: tmp_path / f"{channel}.jpg" for channel in places}
    for seed, path in enumerate(photos.values()):
        photo(1600, 900, seed).save(path)
    write_scenes(tmp_path)
    tables = {
        name: json.loads((tmp_path / VERSION / f"{name}.json").read_text())
        for name in ("sensor", "calibrated_sensor", "sample_data")
    }
    front = {
        name: next(
            each
            for each in tables[name]
            if each.get("channel") == "CAM_FRONT" or each.get("camera_intrinsic")
        )
        for name in ("sensor", "calibrated_sensor")
    }
    shots = [
        each for each in tables["sample_data"] if each["filename"].endswith(".jpg") and each["is_key_frame"]
    ]
    for i, (channel, path) in enumerate(photos.items()):
        matrix = [[1260.0 + i, 0, 810 - i], [0, 1262, 490], [0, 0, 1]]
        tables["sensor"].append({**front["sensor"], "token": channel, "channel": channel})
        tables["calibrated_sensor"].append(
            {
                **front["calibrated_sensor"],
                "token": channel,
                "sensor_token": channel,
                "camera_intrinsic": matrix,
            }
        )
        own = {"calibrated_sensor_token": channel, "filename": str(path), "width": 1600, "height": 900}
        tables["sample_data"] += [{**shot, **own, "token": shot["token"] + channel} for shot in shots]
    for name, records in tables.items():
        (tmp_path / VERSION / f"{name}.json").write_text(json.dumps(records))

    dataset = vision.Cameras(onecopy.NuScenes(VERSION, tmp_path, verbose=False))
    load = TRANSFORMS.build({"type": "LoadImageFromFile"})
    for batch, params in with_params(vision.recipes.nuscenes_cameras(dataset)):
        assert batch.images.shape == (1, 6, 3, 256, 704)
        for view, (camera, drawn) in enumerate(zip(dataset[int(batch.indices)], params, strict=True)):
            (*_, width, height), (_, left, top, *_) = drawn["steps"]
            results = load(
                {"img_path": str(photos[camera["channel"]]), "cam2img": np.array(camera["intrinsics"])}
            )
            results = Resize3D(scale=(width, height))(results)
            with patch("numpy.random.randint", side_effect=[top, left]):
                results = RandomCrop3D((704, 256), allow_negative_crop=True)(results)
            levels = batch.images[0, view].permute(1, 2, 0).numpy() * (58.395, 57.12, 57.375) + (
                123.675,
                116.28,
                103.53,
            )
            assert distance(levels, results["img"][:, :, ::-1]) < 1.001
            assert distance(batch.intrinsics[0, view], results["cam2img"]) < 1e-3


def test_the_manuals_example_runs(tmp_path):
    run_examples(FRAMEWORK_PAGES["mmdet"], tmp_path)
