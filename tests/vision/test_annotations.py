import json
import pickle
import re

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

import onecopy
from onecopy import vision
from sample_coco import noise, write_coco
from sample_sets import SETS
from support import DATA, exact, needs_data, path_pattern

IMAGE = {"id": 1, "file_name": "a.png", "width": 40, "height": 20}
BOX = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}


def pipeline_of(tmp_path, *coco, **options):
    noise(40, 20).save(tmp_path / "a.png")
    return vision.Pipeline(vision.Detection(write_coco(tmp_path, *coco), tmp_path), output="numpy", **options)


@pytest.mark.parametrize("flip", [0, 1])
def test_coco_batches_match_pycocotools_and_pillow(flip):
    path, folder = SETS / "coco/annotations/instances_train2017.json", SETS / "coco/train2017"
    coco, dataset = COCO(path), vision.Detection(path, folder)
    expected = [{**image, "annotations": coco.imgToAnns[image["id"]]} for image in coco.dataset["images"]]
    assert exact(list(pickle.loads(pickle.dumps(dataset)))) == exact(expected)
    transforms = [vision.ResizeShortestEdge(800, max_size=1333), vision.RandomFlip(flip)]
    seen = []
    for batch in vision.Pipeline(dataset, transforms, batch_size=8, first_label=1):
        assert (batch.images.dtype, batch.images.is_contiguous()) == (torch.uint8, True)
        assert list(batch.images.shape[2:]) == batch.sizes.max(0).values.tolist()
        for i, image_id in enumerate(batch.image_ids):
            image = Image.open(folder / coco.imgs[image_id]["file_name"])
            scale = min(800 / min(image.size), 1333 / max(image.size))
            width, height = (int(side * scale + 0.5) for side in image.size)
            assert batch.sizes[i].tolist() == [height, width]
            pixels = np.array(image.resize((width, height), Image.Resampling.BILINEAR), np.int16)
            ours = batch.images[i].permute(1, 2, 0).numpy()
            assert np.abs(ours[:height, :width] - (pixels[:, ::-1] if flip else pixels)).max() <= 1
            assert not ours[height:].any()
            assert not ours[:, width:].any()

            kept = coco.loadAnns(coco.getAnnIds(imgIds=image_id, iscrowd=False))
            boxes = np.array([annotation["bbox"] for annotation in kept]).reshape(-1, 4)
            boxes[:, 2:] += boxes[:, :2]
            boxes *= [width / image.width, height / image.height] * 2
            if flip:
                boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
            torch.testing.assert_close(batch.boxes[i], torch.tensor(boxes).float(), atol=0.05, rtol=0)
            assert batch.labels[i].tolist() == [1 + sorted(coco.cats).index(a["category_id"]) for a in kept]
        seen += batch.image_ids
    assert seen == list(coco.imgs)


@needs_data
@pytest.mark.parametrize(
    "tool", ["cvat", "roboflow", "label_studio", "labelme", "via", "coco_annotator", "mediapipe"]
)
def test_exports_of_labelling_tools_keep_every_annotation(tool):
    [path] = (DATA / "exports" / tool).iterdir()
    dataset = vision.Detection(path, ".")
    assert len(vision.Pipeline(dataset)) == len(dataset)
    assert sum(len(record["annotations"]) for record in dataset) == len(
        json.loads(path.read_bytes())["annotations"]
    )


def test_labels_follow_id_order_and_crowds_are_left_out(tmp_path):
    categories = [{"id": 90}, {"id": "10"}, {"id": 2}, {"id": 2}]
    annotations = [{**BOX, "category_id": id} for id in (90, 10, "2")] + [{"image_id": 1, "iscrowd": True}]
    [batch] = pipeline_of(tmp_path, [IMAGE], annotations, categories)
    assert (batch.labels[0].tolist(), batch.labels[0].dtype) == ([2, 1, 0], np.int64)


def test_ids_keep_their_type_and_value(tmp_path):
    ids = ["0000001_02999_d_0000005", "007", 7, 2**63 + 1, 2**63 + 2, 2.5]
    annotations = [{**BOX, "image_id": id, "bbox": [i, 0, 1, 1]} for i, id in enumerate(ids)]
    [batch] = pipeline_of(tmp_path, [{**IMAGE, "id": id} for id in ids], annotations, batch_size=6)
    assert exact(batch.image_ids) == exact(ids)
    assert [boxes[:, 0].tolist() for boxes in batch.boxes] == [[i] for i in range(6)]


def test_hexadecimal_ids_and_file_names_are_read(tmp_path):
    token = "00ff" * 8
    noise(8, 8).save(tmp_path / token, "PNG")
    box = {"id": 1, "image_id": token, "category_id": 1, "bbox": [1, 1, 2, 2]}
    source = vision.Detection(write_coco(tmp_path, [{"id": token, "file_name": token}], [box]), tmp_path)
    [batch] = vision.Pipeline(source, [], batch_size=1)
    assert (batch.image_ids, batch.boxes[0].tolist()) == ([token], [[1, 1, 3, 3]])


def test_records_larger_than_a_chunk_are_read(tmp_path):
    huge = {"segmentation": [[1.5] * 200_000], **BOX}
    [batch] = pipeline_of(tmp_path, [{"notes": ["x"] * 200_000, **IMAGE}], [BOX, huge, BOX])
    assert batch.boxes[0].tolist() == [[1, 2, 4, 6]] * 3
    assert vision.Detection(tmp_path / "coco.json", tmp_path)[0]["annotations"] == [BOX, huge, BOX]


def test_boxes_are_clipped_and_empty_ones_counted(tmp_path):
    boxes = [[-5, 10, 100, 100], [1, 1, 0, 5], [50, 1, 5, 5]]
    pipeline = pipeline_of(
        tmp_path, [IMAGE, {**IMAGE, "id": 2}], [{**BOX, "bbox": box} for box in boxes], batch_size=2
    )
    with pytest.warns(RuntimeWarning, match="no area"):
        [batch] = pipeline
    assert (batch.boxes[0].tolist(), pipeline.stats()["empty_boxes"]) == ([[0, 10, 40, 20]], 2)
    assert (batch.boxes[1].shape, batch.boxes[1].dtype) == ((0, 4), np.float32)


@pytest.mark.parametrize(
    ("images", "annotation", "message"),
    [
        ([IMAGE], {**BOX, "bbox": [1, 2, 3]}, "$.annotations[1].bbox: expected 4 numbers, found 3"),
        (
            [IMAGE],
            {**BOX, "bbox": [1, "2", 3, float("nan")]},
            "bbox: expected 4 numbers, found only 3 finite",
        ),
        (
            [IMAGE],
            {**BOX, "bbox": None},
            "$.annotations[1].bbox: expected a list of 4 numbers, found nothing",
        ),
        ([IMAGE], {**BOX, "category_id": 5}, "category_id: expected the id of one of $.categories, found 5"),
        ([IMAGE], {**BOX, "iscrowd": "no"}, '$.annotations[1].iscrowd: expected 0 or 1, found "no"'),
        ([IMAGE], 7, "$.annotations[1].image_id: expected a number or a string"),
        ([{"id": 1}], BOX, "$.images[0].file_name: expected a path"),
        (["a.png"], BOX, "$.images[0].id: expected a number or a string"),
        ([{**IMAGE, "width": 1.5}], BOX, "$.images[0].width: expected a whole number of pixels, found 1.5"),
        (
            [IMAGE, {**IMAGE, "file_name": "b.png"}],
            BOX,
            "$.images[0] and $.images[1] are different files with the id 1",
        ),
        (None, BOX, "$: expected a COCO object with an \"images\" list, found the keys ['images',"),
        ({"a": IMAGE}, BOX, "$.images: expected a list of records"),
    ],
)
def test_bad_record_is_named_before_the_first_batch(tmp_path, images, annotation, message):
    with pytest.raises(
        onecopy.Error, match=f"^{path_pattern(tmp_path / 'coco.json')}: .*{re.escape(message)}"
    ):
        pipeline_of(tmp_path, images, [BOX, annotation])


def test_wrong_paths_are_explained(tmp_path):
    path = write_coco(tmp_path, [])
    with pytest.raises(FileNotFoundError, match=r"gone.json: cannot open it"):
        vision.Detection(tmp_path / "gone.json", tmp_path)
    with pytest.raises(onecopy.Error, match="Give the annotation file first"):
        vision.Detection(tmp_path, path)
    with pytest.raises(
        onecopy.Error, match=r"cannot tell the format.*give the JSON file, such as .*coco.json"
    ):
        vision.Detection(tmp_path, tmp_path)
