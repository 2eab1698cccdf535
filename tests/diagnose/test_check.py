"""Every kind of fault is planted in a sound data set, and must be found at its place."""

import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask

import onecopy
from children import run_onecopy
from onecopy import _core
from onecopy._diagnose.check import Tally, check_dataset
from onecopy._diagnose.check.kinds import KINDS
from onecopy._formats import Request, detect
from sample_coco import noise, write_coco
from sample_scenes import VERSION, write_scenes
from sample_sets import SETS
from support import DATA, needs_data

TRAIN = "coco/annotations/instances_train2017.json"
OF_ONE_RECORD = set(KINDS) - {
    "fractional-boxes",
    "mostly-crowds",
    "unknown-label",
    "unreadable-split",
    "broken-split",
    "split-overlap",
    "left-out",
    "bad-3d-box",
    "empty-point-file",
    "no-point-files",
    "note",
}


def checked(*arguments):
    result = run_onecopy("check", *arguments, "--json")
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == 3 * any(finding["severity"] == "error" for finding in findings)
    return {finding["kind"]: [place["place"] for place in finding["places"]] for finding in findings}


def check_here(path, images=None):
    request = Request(path=str(path), images=images and str(images), needs_images=False)
    [counts] = check_dataset(detect(request), tally := Tally()).values()
    return counts, [finding.kind for finding in tally.findings()]


@needs_data
def test_untouched_real_files_give_no_finding():
    assert checked(DATA / TRAIN, DATA / "coco/train2017") == {}
    others = [
        "lvis/lvis_val_100.json",
        "coco/panoptic/panoptic_examples.json",
        "cocovid/mmtracking/demo_cocovid_data/ann.json",
    ]
    for path in [*DATA.glob("coco/annotations/*.json"), *(DATA / name for name in others)]:
        has_boxes = "captions" not in path.name and "panoptic" not in path.name
        assert check_here(path)[1] == ([] if has_boxes else ["note"]), path


@pytest.fixture
def planted(tmp_path):
    content, folder = (
        json.loads((SETS / TRAIN).read_bytes()),
        shutil.copytree(SETS / "coco/train2017", tmp_path / "images", copy_function=shutil.copyfile),
    )
    boxes, images = content["annotations"], content["images"]
    size = next([i["height"], i["width"]] for i in images if i["id"] == boxes[13]["image_id"])
    changes = [
        *(
            {},
            {"id": boxes[0]["id"]},
            {"image_id": 1},
            {"category_id": "1"},
            {"bbox": [1, 2, 3]},
            {"bbox": [9, 9, -1, 5]},
        ),
        *({"bbox": [9000, 0, 5, 5]}, {"bbox": [9, 9, 0, 5]}, {"bbox": [9, 9, 9000, 5]}, {"bbox": None}),
        *(
            {"segmentation": form}
            for form in ([1, 2, 3, 4, 5, 7], [[1, 2, 3, 4]], [], {"size": size, "counts": [1, 2]})
        ),
        *({"segmentation": form} for form in ([[]], [[1, 1, 2, 2, 3, 3]], {"size": [1, 3], "counts": "12"})),
    ]
    changes += [{}, {"segmentation": [[1, 2, 3, 4, 5]]}, {"segmentation": [[1, 1, 1.1, 1, 1, 1.1]]}]
    changes += [{"keypoints": [1, 2], "category_id": 1}]
    next(each for each in content["categories"] if each["id"] == 1)["keypoints"] = ["nose"]
    for box, change in zip(boxes, changes, strict=False):
        box.update(change)
    del boxes[17]["id"]
    files = [folder / image["file_name"] for image in images]
    files[0].unlink()
    files[1].write_bytes(files[1].read_bytes()[: files[1].stat().st_size // 2])
    Image.open(files[2]).copy().save(files[2], "PNG")
    images[9]["width"] += 1
    (exif := Image.Exif())[0x0112] = 6
    Image.open(files[4]).copy().save(files[4], exif=exif)
    files[5].write_text("<html>")
    images[6]["file_name"] = ".\\" + images[6]["file_name"]
    files[8].write_bytes(files[8].read_bytes()[:-9] + b"\xff\xd9")
    images[7]["file_name"] = "7.tif"
    Image.open(files[7]).save(folder / "7.tif")
    (tmp_path / "planted.json").write_text(json.dumps(content))
    return tmp_path / "planted.json", folder


def test_every_planted_fault_is_found_and_nothing_else(planted):
    def at(field, *rows):
        return [f"$.annotations[{row}].{field}" for row in rows]

    expected = {
        "malformed-record": at("id", 17),
        "duplicate-id": at("id", 1),
        "dangling-id": at("image_id", 2),
        "mixed-ids": at("category_id", 3),
        **{
            kind: at("bbox", row)
            for row, kind in enumerate(
                [
                    "malformed-box",
                    "negative-box",
                    "box-outside-image",
                    "empty-box",
                    "box-past-edge",
                    "no-box",
                ],
                4,
            )
        },
        "nonstandard-value": at("segmentation", 10),
        "malformed-polygon": at("segmentation", 18),
        "empty-mask": at("segmentation", 19),
        "malformed-keypoints": at("keypoints", 20),
        "degenerate-polygon": at("segmentation", 11, 14, 15),
        "no-segmentation": at("segmentation", 12),
        "bad-rle": at("segmentation.counts", 13) + at("segmentation.size", 16),
        "wrong-size": ["$.images[4]", "$.images[9]"],
        "damaged-file": ["$.images[1]", "$.images[5]"],
        **{
            kind: [f"$.images[{row}]"]
            for kind, row in [
                ("missing-file", 0),
                ("misnamed-file", 2),
                ("exif-rotation", 4),
                ("damaged-pixels", 8),
            ]
        },
    }
    assert checked(*planted) == expected
    assert set(expected) == OF_ONE_RECORD
    text = run_onecopy("check", *planted).stdout
    assert text.rindex("error:") < text.index("warning:") < text.index("What to do:")
    assert len(text.splitlines()) <= 31


def test_show_draws_what_was_flagged_however_wrong_it_is(planted, tmp_path):
    result = run_onecopy(
        "show", *planted, "--flagged", "--limit", 64, "--json", "--out", tmp_path / "sheet.png"
    )
    faults = {fault for image in json.loads(result.stdout)["images"] for fault in image["faults"]}
    assert (result.returncode, faults) == (3, OF_ONE_RECORD - {"dangling-id"})
    assert (np.array(Image.open(tmp_path / "sheet.png")) == (255, 0, 0)).all(axis=2).any()


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "bmp", "gif", "tif", "ppm", "jp2", "tga"])
def test_a_sound_image_of_any_format_is_not_flagged(tmp_path, ending):
    noise(6, 4).save(tmp_path / f"a.{ending}")
    path = write_coco(tmp_path, [{"id": 1, "file_name": f"a.{ending}", "width": 6, "height": 4}])
    assert check_here(path, tmp_path)[1] == []


def test_ids_of_two_types_have_one_verdict(tmp_path):
    Image.new("RGB", (480, 240)).save(tmp_path / "a.png")
    box = {"id": 1, "image_id": "7", "category_id": 1, "bbox": [20, 50, 100, 100]}
    path = write_coco(tmp_path, [{"id": 7, "file_name": "a.png"}], [box])
    assert len(next(iter(onecopy.vision.Pipeline(onecopy.vision.Detection(path)))).boxes[0]) == 1
    result = run_onecopy("check", path)
    assert (result.returncode, "pycocotools does not" in " ".join(result.stdout.split())) == (0, True)
    run_onecopy("show", path, "--out", tmp_path / "s.png")
    assert np.array(Image.open(tmp_path / "s.png"))[136, 26].any()


@pytest.mark.parametrize(
    ("change", "kind"),
    [({"iscrowd": 1}, "mostly-crowds"), ({"bbox": [0.1, 0.1, 0.5, 0.5]}, "fractional-boxes")],
)
def test_labels_that_cannot_train_are_found(tmp_path, change, kind):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], **change}
    assert check_here(write_coco(tmp_path, [{"id": 1, "file_name": "a.png"}], [box]))[1] == [kind]


def test_show_draws_boxes_and_both_kinds_of_mask_where_they_are(tmp_path):
    Image.new("RGB", (480, 240)).save(tmp_path / "a.png")
    pixels = np.zeros((240, 480), np.uint8, order="F")
    pixels[100:200, 300:400] = 1
    rle = mask.encode(pixels)
    shapes = [
        {"bbox": [20, 50, 100, 100], "segmentation": [[20, 50, 120, 50, 120, 150, 20, 150]]},
        {"segmentation": {**rle, "counts": rle["counts"].decode()}},
    ]
    boxes = [{"id": i, "image_id": "x", "category_id": 1, **shape} for i, shape in enumerate(shapes)]
    path = write_coco(tmp_path, [{"id": 0}, {"id": "x", "file_name": "a.png"}], boxes)
    assert (
        "Drew 1 of 1" in run_onecopy("show", path, tmp_path, "--ids", "x", "--out", tmp_path / "s.png").stdout
    )
    drawn = np.array(Image.open(tmp_path / "s.png"))[36:276, 6:486].max(axis=2)
    assert (drawn[100, 20], drawn[100, 70], drawn[100, 200]) == (255, 110, 0)
    assert (
        (drawn[:, 200:] > 0) != pixels[:, 200:]
    ).sum() <= 201  # the box round it takes one more row and column
    assert "no image has the id 9" in run_onecopy("show", path, tmp_path, "--ids", 9).stderr


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=20))
def test_compressed_counts_decode_as_pycocotools_wrote_them(runs):
    text = mask.frPyObjects({"size": [1, sum(runs)], "counts": runs}, 1, sum(runs))["counts"].decode()
    assert _core.decode_counts(text) == runs
    assert _core.decode_counts(text + "P") is _core.decode_counts(text + "!") is None


values = st.recursive(
    st.sampled_from([None, True, 1, 2, 1.5, float("nan"), "1", "", 2**70]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["size", "counts", "id"]), inner)
    ),
    max_leaves=6,
)
fields = [
    "id",
    "image_id",
    "category_id",
    "video_id",
    "bbox",
    "segmentation",
    "segments_info",
    "file_name",
    "width",
    "height",
]
records = st.lists(st.dictionaries(st.sampled_from(fields), values, max_size=5) | values, max_size=3)


@given(
    st.fixed_dictionaries(
        {"images": records, "annotations": records}, optional={"categories": records, "videos": records}
    )
)
def test_any_records_give_findings_and_no_traceback(tmp_path, content):
    (tmp_path / "odd.json").write_text(json.dumps(content))
    noise(2, 2).save(tmp_path / "1", "PNG")
    counts, kinds = check_here(tmp_path / "odd.json", tmp_path)
    assert counts["images"] == len(content["images"])
    if any(type(record) is not dict for record in content["images"]):
        assert kinds[0] == "malformed-record"


def test_faults_of_nuscenes_are_found(tmp_path):
    def plant(tables):
        tables["ego_pose"].append(tables["ego_pose"][0])
        tables["sample"][1]["next"] = "gone"
        tables["sample_annotation"][2].update(size=[0, 1, 1], attribute_tokens=["gone"])
        tables["sample_data"][5]["width"] = 7
        (tmp_path / "bad" / tables["sample_data"][0]["filename"]).unlink()

    for name, change in (("good", id), ("bad", plant)):
        (tmp_path / name).mkdir()
        write_scenes(tmp_path / name, change)
    assert checked(tmp_path / "good", tmp_path / "good") == {}
    assert checked(tmp_path / "bad" / VERSION, tmp_path / "bad") == {
        "duplicate-id": ["ego_pose.json: $[30].token"],
        "dangling-id": ["sample.json: $[1].next", "sample_annotation.json: $[2].attribute_tokens"],
        "missing-file": ["sample_data.json: $[0]"],
        "wrong-size": ["sample_data.json: $[5]"],
        "empty-box": ["sample_annotation.json: $[2].size"],
    }


@needs_data
def test_faults_of_kitti_are_found(tmp_path):
    root = shutil.copytree(
        DATA / "kitti/training", tmp_path / "t", copy_function=shutil.copyfile, ignore=lambda *_: ["velodyne"]
    )
    assert checked(root) == {}
    (root / "label_2/000000.txt").write_text("\nCar 0 0 0 5000 5 5009 9 1 1 1 0 0 0 0")
    (root / "label_2/000001.txt").write_text("Car 0")
    (root / "calib/000002.txt").unlink()
    (root / "image_2/000002.png").write_bytes((root / "image_2/000002.png").read_bytes()[:9000])
    found = checked(root)
    assert found["box-outside-image"] == [f"{root / 'label_2/000000.txt'}: line 2"]
    assert found["malformed-record"] == [f"{root / 'label_2/000001.txt'}: line 1"]
    assert (found["missing-file"], list(map(os.path.normpath, found["damaged-file"]))) == (
        [f"{root / 'calib/000002.txt'}"],
        [f"{root / 'image_2/000002.png'}"],
    )
