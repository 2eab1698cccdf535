"""vision.recipes.mask_rcnn beside detectron2's own mapper, which is given the parameters that we drew."""

import numpy as np
import pytest
import torch
from detectron2 import model_zoo
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, DatasetMapper, MetadataCatalog
from detectron2.data import transforms as T
from detectron2.data.build import filter_images_with_only_crowd_annotations
from detectron2.data.datasets import register_coco_instances
from detectron2.data.detection_utils import create_keypoint_hflip_indices
from detectron2.data.samplers import RepeatFactorTrainingSampler
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage

from manual import FRAMEWORK_PAGES, run_examples
from onecopy import vision
from sample_sets import SETS
from sampled import assert_sampled_alike, distance, with_params

IMAGES = SETS / "coco/train2017"


def opened(name):
    path = SETS / f"coco/annotations/{name}_train2017.json"
    if name not in DatasetCatalog:
        register_coco_instances(name, {}, str(path), str(IMAGES))
    records = DatasetCatalog.get(name)
    for annotation in (each for record in records for each in record["annotations"]):
        # detectron2 cuts the fractions off what a transform makes of integers.
        annotation["bbox"] = list(map(float, annotation["bbox"]))
        if isinstance(annotation["segmentation"], list):
            annotation["segmentation"] = [list(map(float, each)) for each in annotation["segmentation"]]
    return vision.Detection(path, IMAGES), {record["image_id"]: record for record in records}


def pointrend_mapper(steps, **options):
    """The short side is ours, and the long side is detectron2's to work out."""
    drawn = min(steps[0][3:]) if max(steps[0][3:]) < 1333 else 800
    augmentations = [T.ResizeShortestEdge(drawn, 1333), T.RandomFlip(prob=len(steps) - 1)]
    return DatasetMapper(
        True, augmentations=augmentations, image_format="BGR", use_instance_mask=True, **options
    )


@pytest.mark.parametrize("source", ["file", "records"])
def test_images_boxes_and_bit_masks_equal_the_mappers(source):
    dataset, records = opened("instances")
    dataset = dataset if source == "file" else vision.Records(records.values())
    seen, sizes = set(), set()
    for batch, params in with_params(vision.recipes.mask_rcnn(dataset, batch_size=2)):
        for ours, drawn in zip(batch.to_detectron2(), params, strict=True):
            theirs = pointrend_mapper(drawn["steps"], instance_mask_format="bitmask")(
                records[ours["image_id"]]
            )
            assert (ours["height"], ours["width"]) == (theirs["height"], theirs["width"])
            assert distance(ours["image"], theirs["image"]) <= 1
            a, b = ours["instances"], theirs["instances"]
            assert distance(a.gt_boxes.tensor, b.gt_boxes.tensor) < 1e-3
            assert torch.equal(a.gt_classes, b.gt_classes)
            assert torch.equal(a.gt_masks.tensor, b.gt_masks.tensor)
            seen.add(ours["image_id"])
            sizes.add(min(a.image_size))
    assert seen == {each["image_id"] for each in filter_images_with_only_crowd_annotations(records.values())}
    assert sizes >= {640, 672, 704, 736, 768, 800}


def test_keypoints_and_polygons_equal_the_mappers():
    dataset, records = opened("person_keypoints")
    theirs = MetadataCatalog.get("keypoints_coco_2017_train")
    options = {"use_keypoint": True, "keypoint_hflip_indices": create_keypoint_hflip_indices([theirs.name])}
    points = 0
    for batch, [drawn] in with_params(vision.recipes.mask_rcnn(dataset, masks="polygons", keypoints=True)):
        a = batch.to_detectron2()[0]["instances"]
        b = pointrend_mapper(drawn["steps"], **options)(records[batch.image_ids[0]])["instances"]
        assert torch.equal(a.gt_keypoints.tensor, b.gt_keypoints.tensor)
        for ours, expected in zip(a.gt_masks.polygons, b.gt_masks.polygons, strict=True):
            assert all(np.array_equal(x, y) for x, y in zip(ours, expected, strict=True))
        points += a.gt_keypoints.tensor[:, :, 2].count_nonzero()
    assert points > 500


def test_large_scale_jitter_draws_and_crops_as_detectron2s():
    dataset, records = opened("instances")
    record = records[dataset[0]["id"]]
    own = [T.ResizeScale(0.1, 2.0, 256, 256), T.FixedSizeCrop((256, 256))]
    pipeline = vision.Pipeline(vision.Records([record] * 600), [vision.LargeScaleJitter(256)], masks="bits")
    ours, theirs = [], []
    np.random.seed(0)
    for batch, [drawn] in with_params(pipeline):
        (*_, width, height), (_, left, top, *_) = drawn["steps"]
        ours.append((width, height, left, top, left - top))
        resize, crop, *_ = T.AugmentationList(own)(
            T.AugInput(np.zeros((record["height"], record["width"]), "uint8")[..., None].repeat(3, 2))
        ).transforms
        theirs.append((resize.new_w, resize.new_h, crop.x0, crop.y0, crop.x0 - crop.y0))
        if len(ours) <= 30:
            steps = [T.Resize((height, width)), T.CropTransform(left, top, 256, 256, width, height), own[1]]
            mapper = DatasetMapper(
                True,
                augmentations=steps,
                image_format="RGB",
                use_instance_mask=True,
                instance_mask_format="bitmask",
            )
            expected = mapper(record)
            assert distance(batch.images[0], expected["image"]) <= 1
            assert distance(batch.boxes[0], expected["instances"].gt_boxes.tensor) < 1e-3
            assert torch.equal(batch.masks[0], expected["instances"].gt_masks.tensor)
    assert_sampled_alike(ours, theirs)


def test_repeat_factors_equal_the_samplers():
    dataset, records = opened("instances")
    kept = filter_images_with_only_crowd_annotations([records[image["id"]] for image in dataset])
    theirs = RepeatFactorTrainingSampler.repeat_factors_from_category_frequency(kept, 0.2)
    assert vision.recipes.mask_rcnn(dataset, repeat_threshold=0.2)._samples.repeats == theirs.tolist()


def test_the_model_trains_on_a_batch_and_normalises_as_we_do():
    dataset, _ = opened("instances")
    cfg = get_cfg()
    cfg.merge_from_file(model_zoo.get_config_file("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml"))
    cfg.merge_from_list(["MODEL.DEVICE", "cpu", "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE", 8])
    model = build_model(cfg)
    plain, normalised = (
        next(iter(vision.recipes.mask_rcnn(dataset, batch_size=2, normalize=each))) for each in (False, True)
    )
    assert distance(normalised.images, model.preprocess_image(plain.to_detectron2()).tensor) < 1e-4
    small = vision.Pipeline(
        dataset, [vision.Resize(96)], masks="bits", crowds=True, bgr=True, then=vision.Batch.to_detectron2
    )
    with EventStorage():
        assert model(next(iter(small)))["loss_mask"].isfinite()


def test_the_manuals_example_runs(tmp_path):
    run_examples(FRAMEWORK_PAGES["detectron2"], tmp_path)
