"""Whatever `check` passes, the pipeline runs, and `check` names whatever the pipeline drops or refuses."""

import tempfile
import warnings
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import onecopy
from onecopy import vision
from onecopy._diagnose.check import Tally, check_dataset
from onecopy._formats import Request, detect
from sample_coco import write_coco
from sample_formats import (
    HEIGHT,
    WIDTH,
    stripes,
    voc_object,
    voc_xml,
    write_image,
    write_semantic,
    write_voc,
    write_yolo,
)

# What each of the pipeline's counts may be called by `check`.
NAMES = {
    "empty_boxes": {"empty-box", "negative-box", "box-outside-image"},
    "empty_masks": {"empty-mask", "degenerate-polygon"},
    "damaged_images": {"damaged-pixels"},
}
ABSENT = object()


def assert_one_verdict(request, dataset, **options):
    check_dataset(detect(request), tally := Tally())
    kinds = {finding.kind for finding in tally.findings()}
    # A missing mask is a fault only for those who ask for masks.
    refusals = {finding.kind for finding in tally.findings() if finding.severity == "error"} | (
        kinds & {"no-segmentation"}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            pipeline = vision.Pipeline(dataset(), output="numpy", threads=1, crowds=True, **options)
            found = list(pipeline)
        except onecopy.Error as error:
            assert refusals, error  # noqa: PT017
            return
    assert len(found) == len(dataset())
    for count, names in NAMES.items():
        assert not pipeline.stats()[count] or kinds & names, count
    if not kinds and not isinstance(dataset(), vision.Segmentation):
        assert sum(len(batch.boxes[0]) for batch in found) == sum(
            len(each["annotations"]) for each in dataset()
        )


def changed(sound, odd):
    """A sound record, with up to two of its fields made odd."""
    change = st.sampled_from([(field, value) for field, values in odd.items() for value in [*values, ABSENT]])
    return st.lists(change, max_size=2).map(
        lambda pairs: {key: value for key, value in (sound | dict(pairs)).items() if value is not ABSENT}
    )


RING = [10, 5, 30, 5, 30, 15]
IMAGE = {"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}
ANNOTATION = {
    "image_id": 1,
    "category_id": 1,
    "bbox": [10, 5, 20, 10],
    "segmentation": [RING],
    "keypoints": [1, 2, 2],
}
images = changed(
    IMAGE | {"id": 2},
    {
        "id": [1, "2", 2.0, None, [2]],
        "file_name": ["gone.png", "cut.png", "turned.png", "", 3, "a\0.png", ".\\a.png"],
        "width": ["40", -1, 0, 20, 40.5, None, 2**40],
        "height": ["20", -1, 40, "tall"],
    },
)
annotations = changed(
    ANNOTATION | {"image_id": 2},
    {
        "image_id": ["2", 2.0, 9, None],
        "category_id": ["1", 1.0, 9, None, "thing"],
        "iscrowd": [1, "0", True, "no", None],
        "bbox": [
            None,
            [],
            [1, 2, 3],
            ["1", "2", "3", "4"],
            [1, 1, 0, 5],
            [9, 9, -1, 5],
            [50, 0, 5, 5],
            [1, 1, 1e-9, 1],
            [float("inf")] * 4,
            [39, 19, 9, 9],
            "1 2 3 4",
        ],
        "segmentation": [
            None,
            [],
            [[]],
            RING,
            [RING[:5]],
            [RING[:4]],
            [[1, 1, 2, 2, 3, 3]],
            [[90, 90, 99, 90, 99, 99]],
            [[1, 1, 1.1, 1, 1, 1.1]],
            {"size": [20, 40], "counts": [5, 795]},
            {"size": [20, 40], "counts": [800]},
            {"size": [40, 20], "counts": [5, 795]},
            {"size": [20, 40], "counts": "!"},
        ],
        "keypoints": [None, [], [1, 2], ["1", 2, 2], [1, 2, None]],
    },
)


@pytest.fixture
def photos(tmp_path):
    write_image(tmp_path / "a.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    (exif := Image.Exif())[0x0112] = 6
    Image.open(tmp_path / "a.png").save(tmp_path / "turned.png", exif=exif)
    return tmp_path


@settings(max_examples=500)
@given(
    images,
    st.lists(annotations, max_size=2),
    st.sampled_from([None, "bits"]),
    st.sampled_from(["apply", "ignore"]),
)
def test_coco(photos, image, odd, masks, exif):
    listed = [{"id": number, **each} for number, each in enumerate([ANNOTATION, *odd])]
    path = write_coco(photos, [IMAGE, image], listed, [{"id": 1, "keypoints": ["nose"]}])
    request = Request(path=str(path), images=str(photos), applies_exif=exif == "apply", needs_images=False)
    assert_one_verdict(
        request, lambda: vision.Detection(path, photos, exif=exif), masks=masks, keypoints=True
    )


fractions = st.sampled_from(["0.5", "0.25", "0.75", "0.5", "0", "1", "1.5", "-0.25", "1e-9", "30", "x"])
lines = st.builds(
    lambda label, numbers: " ".join([label, *numbers]),
    st.sampled_from(["0", "1", "1.0", "0", "2"]),
    st.sampled_from([4, 4, 4, 6, 8, 5]).flatmap(
        lambda count: st.lists(fractions, min_size=count, max_size=count)
    ),
)


@settings(max_examples=100)
@given(st.lists(lines, max_size=2))
def test_yolo(tmp_path, lines):
    path = write_yolo(Path(tempfile.mkdtemp(dir=tmp_path)), ["\n".join(lines)])
    assert_one_verdict(Request(path=str(path)), lambda: vision.Detection(path))


corners = st.lists(st.sampled_from([5, 10, 15, 30, 10.5, 0, -3, 90, "", "x"]), min_size=4, max_size=4)


@settings(max_examples=100)
@given(st.lists(corners, max_size=2), st.sampled_from(["40", "40", "0", "41"]))
def test_voc(tmp_path, boxes, width):
    text = voc_xml(*(voc_object(box=box) for box in boxes)).replace("<width>40", f"<width>{width}")
    folder = write_voc(Path(tempfile.mkdtemp(dir=tmp_path)), [text])
    assert_one_verdict(Request(path=str(folder)), lambda: vision.Detection(folder))


@settings(max_examples=40)
@given(
    st.sampled_from(["L", "P", "RGB", "1", "I;16"]),
    st.integers(19, 20),
    st.sampled_from([None, [(0, 0, 0)], ["a", "b", "c"]]),
)
def test_semantic(tmp_path, mode, height, classes):
    folder = write_semantic(
        Path(tempfile.mkdtemp(dir=tmp_path)), [Image.fromarray(stripes()[:height]).convert(mode)]
    )
    assert_one_verdict(
        Request(path=str(folder), classes=classes), lambda: vision.Segmentation(folder, classes=classes)
    )
