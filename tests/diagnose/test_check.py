"""Every kind of fault is planted in real data, and must be found at its place."""

import contextlib
import json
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
from onecopy._diagnose.coco_check import check_coco
from onecopy._diagnose.kinds import KINDS, Tally
from sample_coco import noise, write_coco
from sample_scenes import VERSION, write_scenes
from support import DATA, needs_data

TRAIN = DATA / "coco/annotations/instances_train2017.json"


def checked(*arguments):
    result = run_onecopy("check", *arguments, "--json")
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == 3 * any(finding["severity"] == "error" for finding in findings)
    return {finding["kind"]: [place["place"] for place in finding["places"]] for finding in findings}


@needs_data
def test_untouched_real_files_give_no_finding():
    assert checked(TRAIN, DATA / "coco/train2017") == {}
    others = [
        "lvis/lvis_val_100.json",
        "coco/panoptic/panoptic_examples.json",
        "cocovid/mmtracking/demo_cocovid_data/ann.json",
    ]
    for path in [*DATA.glob("coco/annotations/*.json"), *(DATA / name for name in others)]:
        check_coco(str(path), None, tally := Tally())
        assert tally.findings() == [], path


@pytest.fixture
def planted(tmp_path):
    content, folder = (
        json.loads(TRAIN.read_bytes()),
        shutil.copytree(DATA / "coco/train2017", tmp_path / "images", copy_function=shutil.copyfile),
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
    for box, change in zip(boxes, changes, strict=False):
        box.update(change)
    del boxes[17]["id"]
    files = [folder / image["file_name"] for image in images]
    files[0].unlink()
    files[1].write_bytes(files[1].read_bytes()[:20_000])
    Image.open(files[2]).copy().save(files[2], "PNG")
    images[3]["width"] += 1
    (exif := Image.Exif())[0x0112] = 6
    Image.open(files[4]).copy().save(files[4], exif=exif)
    files[5].write_text("<html>")
    images[6]["file_name"] = ".\\" + images[6]["file_name"]
    images[7]["file_name"] = "7.tif"
    Image.open(files[7]).save(folder / "7.tif")
    (tmp_path / "planted.json").write_text(json.dumps(content))
    return tmp_path / "planted.json", folder


@needs_data
def test_every_planted_fault_is_found_and_nothing_else(planted):
    def at(field, *rows):
        return [f"$.annotations[{row}].{field}" for row in rows]

    expected = {
        "malformed-record": at("id", 17),
        "duplicate-id": at("id", 1),
        "dangling-id": at("image_id", 2) + at("category_id", 3),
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
        "malformed-polygon": at("segmentation", 10),
        "degenerate-polygon": at("segmentation", 11, 14, 15),
        "no-segmentation": at("segmentation", 12),
        "bad-rle": at("segmentation", 13, 16),
        "damaged-file": ["$.images[1]", "$.images[5]"],
        **{
            kind: [f"$.images[{row}]"]
            for kind, row in [
                ("missing-file", 0),
                ("misnamed-file", 2),
                ("wrong-size", 3),
                ("exif-rotation", 4),
                ("unsupported-file", 7),
            ]
        },
    }
    assert checked(*planted) == expected
    assert set(expected) == set(KINDS)
    text = run_onecopy("check", *planted).stdout
    assert text.rindex("error:") < text.index("warning:") < text.index("What to do:")
    assert len(text.splitlines()) <= 27


@needs_data
def test_show_draws_what_was_flagged_however_wrong_it_is(planted, tmp_path):
    result = run_onecopy(
        "show", *planted, "--flagged", "--limit", 64, "--json", "--out", tmp_path / "sheet.png"
    )
    faults = {fault for image in json.loads(result.stdout)["images"] for fault in image["faults"]}
    assert (result.returncode, faults) == (3, set(KINDS))
    assert (np.array(Image.open(tmp_path / "sheet.png")) == (255, 0, 0)).all(axis=2).any()


@pytest.mark.parametrize(
    ("name", "frames", "expected"),
    [
        *((f"a.{ending}", 1, []) for ending in ("jpg", "png", "webp", "bmp")),
        *(
            (name, frames, ["unsupported-file"])
            for name, frames in (("a.webp", 2), ("a.gif", 1), ("a.tif", 1))
        ),
    ],
)
def test_an_image_is_flagged_just_when_the_pipeline_refuses_it(tmp_path, name, frames, expected):
    later = {"save_all": True, "append_images": [noise(6, 4, 1)]} if frames > 1 else {}
    noise(6, 4).save(tmp_path / name, **later)
    path = write_coco(tmp_path, [{"id": 1, "file_name": name, "width": 6, "height": 4}])
    check_coco(str(path), str(tmp_path), tally := Tally())
    assert [finding.kind for finding in tally.findings()] == expected
    with pytest.raises(onecopy.Error) if expected else contextlib.nullcontext():
        onecopy.vision.decode(tmp_path / name)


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
    assert ((drawn[:, 200:] > 0) == pixels[:, 200:]).all()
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
    counts = check_coco(str(tmp_path / "odd.json"), str(tmp_path), tally := Tally())
    assert counts["images"] == len(content["images"])
    if any(type(record) is not dict for record in content["images"]):
        assert tally.findings()[0].kind == "malformed-record"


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
    assert found["box-outside-image"] == [f"{root}/label_2/000000.txt: line 2"]
    assert "000001.txt: line 1: expected 15 fields" in found["malformed-record"][0]
    assert (found["missing-file"], found["damaged-file"]) == ([f"{root}/calib/000002.txt"], ["image_2"])
