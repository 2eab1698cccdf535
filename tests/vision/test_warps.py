"""Warps, turns, letterboxes and filters beside OpenCV and Pillow, and the labels that follow them."""

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask as rle

from onecopy import vision
from sample_coco import noise, write_coco
from sampled import distance, each_sample

OPENCV = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC, "nearest": cv2.INTER_NEAREST}
PILLOW = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "nearest": Image.NEAREST}
FILL = (10, 200, 30)
WARPS = {
    "shifts": {"translate": 0.6, "scale": (0.1, 3)},
    "turns": {"degrees": 180, "shear": 20, "translate": 0.3, "scale": (0.3, 3)},
    "tilts": {"degrees": 20, "perspective": 0.003},
}


def of_one(folder, image, steps, **options):
    image.save(folder / "a.png")
    return vision.Pipeline(
        vision.Records([{"file_name": "a.png", "label": 0}], folder), steps, output="numpy", **options
    )


def resized_by_pillow(image, width, height, resample):
    """Along the rows first. From version 13 on Pillow does so only where that is cheaper."""
    return image.resize((width, image.height), PILLOW[resample]).resize((width, height), PILLOW[resample])


def pixels_of(batch):
    return batch.images[0].transpose(1, 2, 0)


@pytest.mark.parametrize("resample", OPENCV)
@pytest.mark.parametrize("kind", WARPS)
@pytest.mark.parametrize("library", ["opencv", "pillow"])
def test_warp_is_within_one_of_the_librarys(tmp_path, library, kind, resample):
    image = noise(97, 61)
    step = vision.RandomAffine(**WARPS[kind], size=(70, 150), fill=FILL, resample=resample)
    for batch, _, _ in each_sample(of_one(tmp_path, image, [step], interpolation=library), epochs=25):
        matrix = batch.matrices[0]
        if library == "opencv":
            expected = cv2.warpPerspective(
                np.asarray(image), matrix, (150, 70), flags=OPENCV[resample], borderValue=FILL
            )
        else:
            inverse = np.linalg.inv(matrix).ravel()
            method, count = (Image.PERSPECTIVE, 8) if kind == "tilts" else (Image.AFFINE, 6)
            expected = image.transform(
                (150, 70), method, inverse[:count] / inverse[8], PILLOW[resample], fillcolor=FILL
            )
        wrong = np.abs(pixels_of(batch).astype(int) - expected).max(2) > 1
        # OpenCV picks the nearest pixel in single precision.
        assert wrong.sum() <= (2 if (library, resample) == ("opencv", "nearest") else 0)


@pytest.mark.parametrize("resample", ["bicubic", "nearest"])
@pytest.mark.parametrize("library", ["opencv", "pillow"])
@pytest.mark.parametrize("channels", [1, 3])
def test_resize_is_within_one_of_the_librarys(library, resample, channels):
    sides = np.random.default_rng(0).integers(1, [300, 300, 90, 90], (60, 4)).tolist()
    for width, height, new_width, new_height in sides + [each[::-1] for each in sides]:
        image = noise(width, height).convert("RGB" if channels == 3 else "L")
        found = vision.resize(
            np.asarray(image), (new_height, new_width), interpolation=library, resample=resample
        )
        if library == "opencv":
            expected = cv2.resize(np.asarray(image), (new_width, new_height), interpolation=OPENCV[resample])
        else:
            expected = resized_by_pillow(image, new_width, new_height, resample)
        assert distance(found, expected) <= (resample == "bicubic")


@pytest.mark.parametrize("resample", PILLOW)
@pytest.mark.parametrize("layout", [{}, {"channels_last": True, "bgr": True}])
@pytest.mark.parametrize("height", [33, 130])
def test_a_filter_goes_with_crops_flips_and_fill(tmp_path, resample, layout, height):
    image = noise(80, 50)
    steps = [
        vision.CenterCrop((60, 70), fill=FILL),
        vision.Resize((height, 120), resample=resample),
        vision.RandomVerticalFlip(1),
        vision.RandomFlip(1),
    ]
    [batch] = of_one(tmp_path, image, steps, **layout)
    canvas = Image.new("RGB", (70, 60), FILL)
    canvas.paste(image, (-5, 5))
    expected = np.asarray(resized_by_pillow(canvas, 120, height, resample))[
        ::-1, ::-1, :: -1 if layout else 1
    ]
    assert distance(pixels_of(batch), expected) <= 1


def test_quarter_turns_are_numpys(tmp_path):
    image, seen = noise(131, 70), set()
    for batch, _, draws in each_sample(of_one(tmp_path, image, [vision.RandomRotate90(0.75)]), epochs=20):
        seen.add(turns := int(dict(draws).get("quarter turns", [0])[0]))
        assert distance(pixels_of(batch), np.rot90(image, turns)) == 0
    assert seen == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("options", "left", "top", "size"),
    [({}, 0, 12, (100, 75)), ({"center": False}, 0, 0, (100, 75)), ({"scale_up": False}, 30, 35, (40, 30))],
)
def test_letterbox_fits_and_fills(tmp_path, options, left, top, size):
    image, expected = noise(40, 30), Image.new("RGB", (100, 100), (114, 114, 114))
    [batch] = of_one(tmp_path, image, [vision.Letterbox(100, **options)])
    expected.paste(image.resize(size, Image.BILINEAR), (left, top))
    assert distance(pixels_of(batch), expected) <= 1


def test_each_step_has_its_own_fill(tmp_path):
    [batch] = of_one(tmp_path, noise(2, 2), [vision.CenterCrop(4, fill=1), vision.CenterCrop(6, fill=2)])
    assert batch.images[0, 0, 2, [0, 1, 4, 5]].tolist() == [2, 1, 1, 2]


RING = [20, 15, 70, 20, 60, 50, 40, 35, 25, 55]
CORNERS = [20, 15, 70, 15, 70, 55, 20, 55]
STEPS = [
    [vision.RandomAffine(180, translate=0.3, scale=(0.7, 2), shear=10)],
    [vision.RandomAffine(30, perspective=0.002, size=120), vision.RandomFlip()],
    [vision.RandomRotate90(1), vision.RandomVerticalFlip(), vision.Letterbox(128)],
    [
        vision.Resize(150),
        vision.RandomAffine(45),
        vision.RandomCrop(110),
        vision.RandomRotate90(),
        vision.RandomAffine(9),
    ],
    [vision.RandAugment(3, 20), vision.TrivialAugment()],
]


def drawn(polygons, height, width):
    return rle.decode(rle.merge(rle.frPyObjects([list(each) for each in polygons], height, width))) > 0


def one_instance(folder, as_runs=False):
    """Its pixels are white, on black."""
    mask = drawn([RING], 70, 90)
    Image.fromarray(mask.astype(np.uint8) * 255).save(folder / "a.png")
    runs = rle.encode(np.asfortranarray(mask.astype(np.uint8)))
    annotation = {
        "id": 1, "image_id": 1, "category_id": 1, "bbox": [20, 15, 50, 40],
        "keypoints": [24.5, 19.5, 2, 59.5, 24.5, 1],
        "segmentation": {**runs, "counts": runs["counts"].decode()} if as_runs else [RING],
    }  # fmt: skip
    category = {"id": 1, "name": "thing", "keypoints": ["left", "right"]}
    return vision.Detection(
        write_coco(folder, [{"id": 1, "file_name": "a.png"}], [annotation], [category]), folder
    )


def moved(matrix, points):
    return cv2.perspectiveTransform(np.reshape(points, (1, -1, 2)).astype(float), matrix)[0]


def mismatch(mask, expected):
    """The pixels that differ, away from the edges."""
    kernel = np.ones((5, 5), np.uint8)
    edges = cv2.morphologyEx(expected.astype(np.uint8), cv2.MORPH_GRADIENT, kernel) > 0
    return int(((mask != expected) & ~edges).sum())


@pytest.mark.parametrize("steps", STEPS[:4], ids=range(4))
@pytest.mark.parametrize(
    ("form", "as_runs"),
    [("bits", False), ("bits", True), ("polygons", False), ("overlap", False), ("overlap", True)],
)
def test_masks_boxes_and_keypoints_follow_the_pixels(tmp_path, steps, form, as_runs):
    pipeline = vision.Pipeline(
        one_instance(tmp_path, as_runs), steps, masks=form, keypoints=True, output="numpy"
    )
    for batch, _, _ in each_sample(pipeline, epochs=15):
        shape, matrix = batch.images[0, 0] > 127, batch.matrices[0]
        if form == "polygons":
            mask = drawn(batch.polygons[0][0], *shape.shape)
        else:
            mask = batch.masks[0][0] if form == "bits" else batch.instance_maps[0] == 1
        assert mismatch(mask, shape) <= 2
        (top, bottom), (left, right) = ((each.min(), each.max() + 1) for each in np.nonzero(shape))
        assert (batch.boxes[0][0] * [1, 1, -1, -1] <= np.array([left, top, -right, -bottom]) + 1).all()
        order = slice(None, None, 1 if np.linalg.det(matrix) > 0 else -1)
        expected = np.column_stack([moved(matrix, [25, 20, 60, 25]), [2, 1]])[order]
        found = batch.keypoints[0][0]
        assert distance(found, expected * (found[:, 2:] > 0)) < 1e-3
        is_inside = ((expected[:, :2] >= 0) & (expected[:, :2] <= shape.shape[::-1])).all(1)
        assert ((found[:, 2] > 0) == is_inside).all() or len(steps) > 3


@pytest.mark.parametrize("steps", STEPS, ids=range(5))
def test_oriented_boxes_follow_the_matrix(tmp_path, steps):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    noise(100, 100).save(tmp_path / "images/a.png")
    (tmp_path / "labels/a.txt").write_text("0 " + " ".join(str(each / 100) for each in CORNERS))
    (tmp_path / "data.yaml").write_text("train: images\nnames: [thing]")
    pipeline = vision.Pipeline(
        vision.Detection(tmp_path / "data.yaml"), steps, oriented_boxes=True, output="numpy"
    )
    kept = [batch for batch, _, _ in each_sample(pipeline, epochs=15) if len(batch.boxes[0])]
    assert len(kept) > 10
    for batch in kept:
        assert distance(batch.oriented_boxes[0][0], moved(batch.matrices[0], CORNERS)) < 1e-3


@pytest.mark.parametrize("steps", STEPS[:4], ids=range(4))
def test_label_maps_follow_the_pixels(tmp_path, steps):
    for folder, values in (("images", [120, 250]), ("masks", [3, 7])):
        (tmp_path / folder).mkdir()
        Image.fromarray(np.array(values, np.uint8)[drawn([RING], 70, 90).astype(int)]).save(
            tmp_path / folder / "a.png"
        )
    pipeline = vision.Pipeline(
        vision.Segmentation(tmp_path / "images", tmp_path / "masks"), steps, output="numpy"
    )
    for batch, _, _ in each_sample(pipeline, epochs=10):
        grey, labels = batch.images[0, 0], batch.label_maps[0]
        assert set(np.unique(labels)) <= {3, 7, 255}
        assert mismatch(labels == 7, grey > 185) <= 2
        assert mismatch(labels == 255, (grey < 60) | (grey == 114) & (labels == 255)) <= 2


def test_tight_boxes_are_the_extent_of_what_is_in_view(tmp_path):
    step = vision.RandomAffine(180, translate=0.4, scale=(1, 2), tight_boxes=True)
    dataset = one_instance(tmp_path)
    with_masks = each_sample(vision.Pipeline(dataset, [step], masks="polygons", output="numpy"), epochs=30)
    without = each_sample(vision.Pipeline(dataset, [step], output="numpy"), epochs=30)
    for (batch, _, _), (same, _, _) in zip(with_masks, without, strict=True):
        visible = shapely.Polygon(moved(batch.matrices[0], RING)) & shapely.box(0, 0, 90, 70)
        assert distance(batch.boxes[0], [visible.bounds]) < 1e-3
        assert distance(batch.boxes[0], same.boxes[0]) == 0


def test_filter_boxes_goes_by_the_size_at_its_place(tmp_path):
    for steps, count in (
        ([vision.FilterBoxes(40), vision.Resize(9)], 1),
        ([vision.Resize(9), vision.FilterBoxes(5.1)], 0),
    ):
        pipeline = vision.Pipeline(one_instance(tmp_path), steps)
        assert (len(next(iter(pipeline)).boxes[0]), pipeline.stats()["too_small"]) == (count, 1 - count)
