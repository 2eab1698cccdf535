import collections
import json
import os
import pickle

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from torchvision.datasets import ImageFolder

import onecopy
from onecopy import vision
from sample_coco import draw_coco, noise, write_coco
from sample_scenes import VERSION, write_scenes
from sample_videos import write_frames, write_videos
from sampled import distance
from support import DATA, exact, needs_data
from systems import WINDOWS, not_under_wine

TRANSFORMS = [vision.RandomResizedCrop(24), vision.RandomFlip()]


def contents(dataset, transforms=TRANSFORMS, **options):
    dataset = pickle.loads(pickle.dumps(dataset))
    return [
        exact({**vars(batch), "paths": list(map(os.path.normpath, batch.paths))})
        for batch in vision.Pipeline(dataset, transforms, batch_size=4, output="numpy", **options)
    ]


@pytest.mark.parametrize("kind", [onecopy.COCO, onecopy.LVIS, onecopy.CocoVID, COCO])
def test_a_dataset_object_reads_as_its_file(tmp_path, kind):
    path = draw_coco(tmp_path, 9)
    content = json.loads(path.read_text())
    content["images"] = [{**image, "video_id": 1} for image in content["images"]]
    path.write_text(json.dumps(content))
    opened = kind(path)
    dataset = vision.Detection(opened, tmp_path)
    assert contents(dataset) == contents(vision.Detection(path, tmp_path))
    assert list(dataset) == list(vision.Detection(path, tmp_path))
    assert kind is COCO or dataset._store is opened._store


def test_edits_to_a_dataset_object_reach_the_batches(tmp_path):
    coco = onecopy.COCO(draw_coco(tmp_path, 3))
    coco.anns[1]["bbox"] = np.array([2, 3, 4, 5])
    coco.dataset["categories"].insert(0, {"id": 0})
    [batch] = vision.Pipeline(vision.Detection(coco, tmp_path), batch_size=3)
    assert (batch.boxes[1].tolist(), batch.labels[1].tolist()) == ([[2, 3, 6, 8]], [1])
    del coco.dataset["images"][0]
    assert len(vision.Detection(coco, tmp_path)) == 2


def test_lvis_images_are_found_by_their_addresses(tmp_path):
    (tmp_path / "val2017").mkdir()
    noise(7, 5).save(tmp_path / "val2017/1.jpg")
    path = write_coco(tmp_path, [{"id": 1, "coco_url": "http://images.example/val2017/1.jpg"}])
    [batch] = vision.Pipeline(vision.Detection(onecopy.LVIS(path), tmp_path))
    assert batch.images.shape == (1, 3, 5, 7)


@pytest.mark.parametrize("form", ["detectron2", "mmdet"])
@pytest.mark.parametrize("container", [list, iter, onecopy.SharedList])
def test_records_of_either_framework_read_as_the_file(tmp_path, form, container):
    path = draw_coco(tmp_path, 9)
    coco, records = json.loads(path.read_text()), []
    for image, annotation in zip(coco["images"], coco["annotations"], strict=True):
        x, y, w, h = annotation["bbox"]
        polygon = np.array([x, y, x + w, y, x, y + h], float)
        mask = (
            coco_mask.frPyObjects([polygon], image["height"], image["width"])[0]
            if image["id"] % 2
            else [polygon]
        )
        annotation["segmentation"] = (
            {**mask, "counts": mask["counts"].decode()} if image["id"] % 2 else [[*polygon]]
        )
        if form == "detectron2":
            instance = {
                "bbox": (x, y, w, h),
                "bbox_mode": 1,
                "category_id": np.int64(0),
                "segmentation": mask,
            }
            records.append(
                {
                    "file_name": tmp_path / image["file_name"],
                    "image_id": image["id"],
                    "annotations": [instance],
                }
            )
        else:
            instance = {
                "bbox": np.array([x, y, x + w, y + h]),
                "bbox_label": 0,
                "ignore_flag": 0,
                "mask": mask,
            }
            records.append({"img_path": image["file_name"], "img_id": image["id"], "instances": [instance]})
    path.write_text(json.dumps(coco))
    expected = contents(vision.Detection(path, tmp_path), masks="bits")
    assert contents(vision.Records(container(records), tmp_path), masks="bits") == expected


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (7, "expected a dict, found int"),
        ({"width": 3}, 'expected "file_name" or "img_path"'),
        ({"file_name": "a", "label": 1}, 'expected a "label" in every record or in none'),
        ({"file_name": "a", "annotations": [{"bbox": [1, 2, 3, 4]}]}, "an annotation has no 'category_id'"),
        ({"file_name": "a", "annotations": [{"bbox_mode": 4}]}, "bbox_mode must be"),
        (
            {"file_name": "a", "annotations": [{"bbox": [1], "category_id": 0}]},
            r"annotations\[0\].bbox: expected 4",
        ),
        (
            {"file_name": "a", "annotations": [{"bbox": [1] * 4, "category_id": "cat"}]},
            'a label, from 0 on, found "cat"',
        ),
    ],
)
def test_bad_record_is_named(record, message):
    with pytest.raises(onecopy.Error, match=rf"records\[1\].*{message}"):
        vision.Pipeline(vision.Records([{"file_name": "a"}, record]))


@needs_data
def test_kitti_frames_give_their_boxes():
    kitti = onecopy.KITTI(DATA / "kitti/training")
    dataset = vision.Records(kitti)
    [batch] = vision.Pipeline(dataset, batch_size=3)
    for frame, boxes, labels in zip(kitti, batch.boxes, batch.labels, strict=True):
        objects = [each for each in frame["objects"] if each["type"] != "DontCare"]
        assert distance(boxes, [each["bbox"] for each in objects]) < 1e-3
        assert [dataset.categories[label]["name"] for label in labels] == [each["type"] for each in objects]


def test_image_folder_lists_as_torchvisions(tmp_path):
    for name in [
        "b é/2.PNG",
        "b é/10.png",
        "b é/x-y/1.bmp",
        "b é/x/z/1.webp",
        "a/é.jpg" if WINDOWS else os.fsdecode(b"a/\xe9.jpg"),
        "c/1.jpeg",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        noise(6, 5, len(name)).save(tmp_path / name)
    (tmp_path / "c/notes.txt").touch()
    (tmp_path / "d").symlink_to("c")
    theirs = ImageFolder(tmp_path)
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / "c/._1.jpeg").touch()
    ours = vision.ImageFolder(tmp_path)
    [batch] = vision.Pipeline(ours, batch_size=9, output="numpy")
    assert [category["name"] for category in ours.categories] == theirs.classes
    assert (batch.labels.tolist(), batch.boxes) == (theirs.targets, [])
    assert np.array_equal(batch.images.transpose(0, 2, 3, 1), [image for image, _ in theirs])


def test_image_folder_explains_what_it_cannot_use(tmp_path):
    noise(4, 4).save(tmp_path / "loose.png")
    with pytest.raises(onecopy.Error, match="expected a folder of images for each class"):
        vision.ImageFolder(tmp_path)
    (tmp_path / "a").mkdir()
    noise(4, 4).save(tmp_path / "a/1.tif")
    with pytest.warns(RuntimeWarning, match="class's folder: loose.png"):
        dataset = vision.ImageFolder(tmp_path)
    assert len(list(vision.Pipeline(dataset, on_error="skip"))) == 1


@not_under_wine("makes no links")
def test_image_folder_names_a_link_that_leads_in_a_circle(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/again").symlink_to(tmp_path)
    with pytest.raises(onecopy.Error, match="again: this link leads back"):
        vision.ImageFolder(tmp_path)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("method", ["uniform", "bilateral_uniform"])
@pytest.mark.parametrize("key_as_reference", [False, True])
def test_references_are_those_that_mmtrackings_rule_allows(tmp_path, in_order, method, key_as_reference):
    path = write_videos(tmp_path, [7, 1])
    if in_order:
        content = json.loads(path.read_text())
        path.write_text(json.dumps({**content, "images": content["images"][::-1]}))
    write_frames(path)
    videos = onecopy.CocoVID(path)
    dataset = vision.Video(
        videos, tmp_path, frame_range=(-2, 1), method=method, key_as_reference=key_as_reference
    )
    pipeline = vision.Pipeline(dataset, [vision.RandomIoUCrop(), *TRANSFORMS], batch_size=2, output="numpy")
    ours, theirs = collections.defaultdict(set), collections.defaultdict(set)
    for batch in (batch for _ in range(60) for batch in pipeline):
        assert batch.images.shape[1:] == (3, 3, 24, 24)
        assert (batch.matrices == batch.matrices[:, :1]).all()
        for key, *references in batch.image_ids:
            ours[key].add(tuple(sorted(references)))
            for _ in range(3):
                drawn = videos.ref_img_sampling(
                    videos.imgs[key],
                    [-2, 1],
                    num_ref_imgs=2,
                    method=method,
                    filter_key_img=not key_as_reference,
                )
                theirs[key].add(
                    tuple(sorted([image["id"] for image in drawn[1:]] + [key] * (3 - len(drawn))))
                )
    assert ours == theirs
    assert sorted(ours) == sorted(
        image["id"] for image in videos.imgs.values() if image["is_vid_train_frame"]
    )


@pytest.mark.filterwarnings("ignore:onecopy")
def test_a_bad_frame_takes_out_its_whole_sample_and_no_other(tmp_path):
    path = write_frames(write_videos(tmp_path, [1, 2, 1]))
    options = {"references": 1, "method": "uniform", "key_as_reference": False}
    [whole] = vision.Pipeline(vision.Video(path, tmp_path, **options), batch_size=3, output="numpy")
    (tmp_path / "2/1.jpg").unlink()
    [batch] = vision.Pipeline(
        vision.Video(path, tmp_path, **options), batch_size=3, output="numpy", on_error="skip"
    )
    assert batch.image_ids == whole.image_ids[::2] == [[1, 1], [4, 4]]
    assert np.array_equal(batch.images, whole.images[::2])
    assert exact(batch.boxes) == exact(whole.boxes[::2])


def test_cameras_project_into_the_transformed_images(tmp_path):
    write_scenes(tmp_path)
    tables = onecopy.NuScenes(VERSION, tmp_path, verbose=False)
    dataset = vision.Cameras(tables, channels=["CAM_FRONT"] * 2, scenes=["scene-0916"])
    assert [cameras[1]["sample_token"] for cameras in dataset] == [
        sample["token"] for sample in tables.sample[3:]
    ]
    transforms = [vision.Resize((45, 80)), vision.CenterCrop((25, 60)), vision.RandomFlip(1)]
    [batch] = vision.Pipeline(pickle.loads(pickle.dumps(dataset)), transforms, batch_size=3)
    assert (batch.images.shape, batch.indices.tolist()) == ((3, 2, 3, 25, 60), [0, 1, 2])
    assert distance(batch.intrinsics, [[[[-60, 0, 30], [0, 60, 12.5], [0, 0, 1]]] * 2] * 3) < 1e-5
    with pytest.raises(onecopy.Error, match=r"expected the camera CAM_FRONT_RIGHT.*channels="):
        vision.Cameras(tables)
    tables.calibrated_sensor[1]["camera_intrinsic"][0][0] = 7
    assert vision.Cameras(tables, channels="CAM_FRONT")[0][0]["intrinsics"][0][0] == 7
