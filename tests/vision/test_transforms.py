"""The fused transforms beside the same steps done one by one, with Pillow, OpenCV and torchvision."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torchvision import transforms as tv

import onecopy
from onecopy import vision
from sample_coco import noise, write_coco
from sample_sets import SETS
from sampled import assert_sampled_alike, distance, with_params

FILL = (200, 30, 90)
BOXES = [[0, 0, 9, 9], [3.5, 2.25, 20, 11], [12, 15, 40, 40]]
sides = st.integers(1, 150)
sizes = st.tuples(sides, sides)
reframings = st.lists(
    st.one_of(
        st.builds(vision.RandomCrop, sizes),
        st.builds(vision.CenterCrop, sizes, fill=st.just(FILL)),
        st.just(vision.RandomExpand((1, 3), fill=FILL, prob=1)),
        st.just(vision.RandomIoUCrop([0.01])),
        st.just(vision.RandomFlip()),
    ),
    max_size=3,
)
resizings = st.one_of(
    st.builds(vision.Resize, sizes, keep_ratio=st.booleans()),
    st.builds(vision.RandomResizedCrop, sizes),
    st.builds(vision.LargeScaleJitter, sizes, fill=st.just(FILL)),
)


def one_image(folder, image, name="a.png", copies=1, **options):
    image.save(folder / name, **options)
    annotations = [{"image_id": 0, "category_id": 1, "bbox": box} for box in BOXES]
    images = [{"id": i, "file_name": name} for i in range(copies)]
    return vision.Detection(write_coco(folder, images, annotations), folder)


def step_by_step(image, steps, interpolation):
    boxes = np.array([[x, y, x + w, y + h] for x, y, w, h in BOXES], float)
    for kind, left, top, width, height in steps:
        boxes = boxes.clip(0, image.size * 2)
        if kind == "flip":
            boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
            image = ImageOps.mirror(image)
        elif kind == "resize":
            boxes *= [width / image.width, height / image.height] * 2
            if interpolation == "pillow":
                image = image.resize((width, height), Image.Resampling.BILINEAR)
            else:
                image = Image.fromarray(cv2.resize(np.array(image), (width, height)))
        else:
            boxes -= [left, top] * 2
            centres = (boxes[:, :2] + boxes[:, 2:]) / 2
            if kind == "centre crop":
                boxes = boxes[((centres > 0) & (centres < (width, height))).all(1)]
            canvas = Image.new("RGB", (width, height), FILL)
            canvas.paste(image, (-left, -top))
            image = canvas
    boxes = boxes.clip(0, image.size * 2)
    return image, boxes[(boxes[:, 2:] > boxes[:, :2] + 1e-9).all(1)]


@given(st.tuples(st.integers(53, 120), st.integers(56, 120)), reframings, resizings, reframings, st.data())
def test_any_steps_around_a_resize_equal_them_one_by_one(tmp_path, size, before, resizing, after, data):
    interpolation = data.draw(st.sampled_from(["pillow", "opencv"]))
    exif = Image.Exif()
    exif[0x0112] = data.draw(st.integers(1, 8))
    options = {"subsampling": data.draw(st.integers(0, 2)), "progressive": data.draw(st.booleans())}
    dataset = one_image(tmp_path, noise(*size), "a.jpg", exif=exif, **options)
    pipeline = vision.Pipeline(
        dataset, [*before, resizing, *after], interpolation=interpolation, output="numpy",
        seed=data.draw(sides), channels_last=data.draw(st.booleans()),
    )  # fmt: skip
    [(batch, [params])] = with_params(pipeline)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    image, boxes = step_by_step(upright, params["steps"], interpolation)
    assert distance(batch.images[0].transpose(1, 2, 0), image) <= 1
    assert distance(batch.boxes[0], boxes) < 1e-3


@pytest.mark.parametrize("mode", ["L", "CMYK", "RGB"])
@pytest.mark.parametrize("options", [{"subsampling": 2}, {"subsampling": 1, "restart_marker_blocks": 3}])
def test_a_part_of_a_jpeg_has_the_very_pixels_of_the_whole(tmp_path, mode, options):
    dataset = one_image(tmp_path, noise(131, 117).convert(mode), "a.jpg", 300, **options)
    whole = np.array(Image.open(tmp_path / "a.jpg").convert("RGB")).transpose(2, 0, 1)
    for batch, [params] in with_params(
        vision.Pipeline(dataset, [vision.RandomCrop(1, up_to=70)], output="numpy")
    ):
        [(_, left, top, width, height)] = params["steps"]
        assert np.array_equal(batch.images[0], whole[:, top : top + height, left : left + width])


def test_a_crop_never_reads_the_rows_below_it(tmp_path):
    dataset = one_image(tmp_path, noise(64, 640), "a.jpg")
    [expected] = vision.Pipeline(dataset, [vision.CenterCrop(32)])
    content = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(content[: len(content) * 2 // 3])
    [batch] = vision.Pipeline(dataset, [vision.CenterCrop(32)])
    assert torch.equal(batch.images, expected.images)


def test_two_resizes_become_one_and_labels_follow_the_pixels(tmp_path):
    picture = Image.new("RGB", (80, 60))
    picture.paste((255, 255, 255), (12, 15, 52, 55))
    dataset = one_image(tmp_path, picture)
    transforms = [
        vision.Resize(50, up_to=200), vision.RandomFlip(), vision.RandomExpand((1, 1.5)),
        vision.RandomCrop(150), vision.Resize(150, up_to=300),
    ]  # fmt: skip
    for batch, _ in with_params(vision.Pipeline(dataset, transforms, output="numpy"), 30):
        rows, columns = np.nonzero(batch.images[0, 0] > 127)
        assert (
            distance(batch.boxes[0][-1], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) < 1.5
        )
        corners = (batch.matrices[0] @ [[12, 52], [15, 55], [1, 1]])[:2]
        assert (
            distance(np.sort(corners).T.ravel().clip(0, [*batch.sizes[0, ::-1]] * 2), batch.boxes[0][-1])
            < 1e-3
        )


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("width", [5, 29, 150])
def test_every_format_holds_the_same_pixels(tmp_path, dtype, bgr, channels_last, width):
    dataset = one_image(tmp_path, noise(70, 60))
    steps = [vision.Resize((61, width)), vision.CenterCrop((70, width + 4), fill=FILL)]
    [plain] = vision.Pipeline(dataset, steps)
    mean, std = torch.tensor([[[100.0]], [[110.5]], [[120]]]), torch.tensor([[[50.0]], [[60]], [[70.5]]])
    expected = plain.images.flip(1) if bgr else plain.images
    if dtype != "uint8":
        steps.append(vision.Normalize(mean.ravel(), std.ravel(), dtype=getattr(torch, dtype)))
        expected = ((expected - mean) * (1 / std)).to(getattr(torch, dtype))
    [batch] = vision.Pipeline(dataset, [*steps, vision.Pad(32)], bgr=bgr, channels_last=channels_last)
    expected = torch.nn.functional.pad(expected, (0, -(width + 4) % 32, 0, 26))
    torch.testing.assert_close(batch.images, expected, rtol=0, atol=0 if dtype == "uint8" else 1e-6)
    assert batch.images.is_contiguous(memory_format=torch.channels_last) == channels_last
    assert batch.sizes.tolist() == [[70, width + 4]]


def test_distortion_reaches_the_fill_only_if_that_came_first(tmp_path):
    dataset = one_image(tmp_path, Image.new("RGB", (60, 60), FILL), copies=20)
    fill, distort = vision.CenterCrop(80, fill=FILL), vision.PhotometricDistortion()
    [before] = vision.Pipeline(dataset, [fill, distort], batch_size=20)
    [after] = vision.Pipeline(dataset, [distort, fill], batch_size=20)
    assert (before.images == before.images[:, :, :1, :1]).all()
    assert len(before.images[:, :, 0, 0].unique(dim=0)) > 15
    assert after.images[:, :, 0, 0].unique(dim=0).tolist() == [list(FILL)]
    assert torch.equal(after.images[:, :, 40, 40], before.images[:, :, 40, 40])


@pytest.mark.parametrize("size", [(90, 70), (200, 9)])
def test_random_resized_crop_draws_as_torchvisions(tmp_path, size):
    dataset = one_image(tmp_path, noise(*size), copies=2000)
    pipeline = vision.Pipeline(dataset, [vision.RandomResizedCrop(2)], batch_size=500)
    ours = [params["steps"][0][1:] for _, each in with_params(pipeline) for params in each]
    torch.manual_seed(0)
    theirs = [tv.RandomResizedCrop.get_params(noise(*size), (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)]
    assert_sampled_alike(ours, [(left, top, width, height) for top, left, height, width in theirs])


@pytest.mark.parametrize("train", [True, False])
def test_imagenet_recipe_equals_torchvisions(train):
    from torchvision.datasets import ImageFolder

    theirs = ImageFolder(SETS / "coco", allow_empty=True)
    finish = tv.Compose([tv.ToTensor(), tv.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])
    seen = []
    for batch, [params] in with_params(
        vision.recipes.imagenet(vision.ImageFolder(SETS / "coco"), train=train)
    ):
        seen.append(int(batch.indices))
        image, label = theirs[seen[-1]]
        if train:
            _, left, top, width, height = params["steps"][0]
            image = tv.functional.resized_crop(image, top, left, height, width, (224, 224))
            image = tv.functional.hflip(image) if len(params["steps"]) == 3 else image
        else:
            image = tv.CenterCrop(224)(tv.Resize(256)(image))
        assert distance(batch.images[0], finish(image)) < 1.001 / 57.12
        assert batch.labels.tolist() == [label]
    assert sorted(seen) == list(range(len(theirs)))


def test_transforms_may_change_with_the_epoch(tmp_path):
    pipeline = vision.Pipeline(
        one_image(tmp_path, noise(60, 60)), lambda epoch: [vision.Resize(8 + epoch)], endless=True
    )
    batches = iter(pipeline)
    assert [next(batches).images.shape[-1] for _ in range(4)] == [8, 9, 10, 11]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [vision.Resize((1, 2, 3))], r"size must be one number, or \(height, width\)"),
        (lambda: [vision.Resize(9, up_to=(10, 8))], "Give the smaller first"),
        (lambda: [vision.RandomCrop(0.5)], "size must be an integer"),
        (lambda: [vision.RandomExpand((2, 1))], "lower end first"),
        (lambda: [vision.RandomExpand((1, float("nan")))], "ratio must be from 1 to 100"),
        (lambda: [vision.Normalize(0.45, 0.225)], "Multiply both by 255"),
        (lambda: [vision.Normalize(dtype="bfloat16")], "dtype must be 'float32' or 'float16'"),
        (lambda: [vision.Pad(32), vision.RandomFlip()], r"RandomFlip\(0.5\) comes after Normalize or Pad"),
        (lambda: [vision.PhotometricDistortion()] * 2, "PhotometricDistortion twice"),
        (lambda: [vision.RandomApply(vision.Pad(2))], "is within another step"),
        (lambda: [vision.RandomChoice([[], []], weights=[1])], "a weight for each"),
        (lambda: [vision.RandomChoice([])], "at least one choice"),
        (
            lambda: [vision.Resize(8, resample="lanczos")],
            "resample must be 'bilinear' or 'bicubic' or 'nearest'",
        ),
        (lambda: [vision.RandomAffine(shear=45)], "shear must be from 0 to 44"),
        (lambda: [vision.RandAugment(magnitude_std=1)], "Pass style='timm'"),
        (lambda: [vision.Normalize(), vision.RandomErasing(fill=9)], "where fill is 0 or 'noise'"),
        (lambda: [vision.Mosaic(8)] * 5, "up to 1024 images, past the limit of 256"),
        (lambda: [vision.RandomFlip()] * 257, "over 256 steps"),
        (lambda: [vision.Mosaic(30_000)], "past the limit"),
        (
            lambda: [vision.RandomExpand(100, prob=1)] * 2 + [vision.RandomHSV(), vision.Resize(8)],
            "resize it sooner",
        ),
        (lambda: [vision.RandomFlip], "is not one of onecopy.vision's transforms"),
        (lambda: [vision.RandomExpand(100, prob=1)] * 4, "past the limit"),
        (lambda: [vision.RandomExpand(100, prob=1), vision.Resize(60)] * 5, "past the limit"),
    ],
)
def test_bad_transforms_are_explained(tmp_path, make, message):
    with pytest.raises(onecopy.Error, match=message):
        list(vision.Pipeline(one_image(tmp_path, noise(60, 60)), make()))
