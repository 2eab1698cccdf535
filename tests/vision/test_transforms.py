"""The fused transforms beside the same steps done one by one, with Pillow, OpenCV and torchvision."""

import shutil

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


@pytest.mark.parametrize("interpolation", ["pillow", "opencv"])
@pytest.mark.parametrize(
    "between", [[], [vision.RandomFlip(), vision.RandomCrop(17)], [vision.CenterCrop(50, fill=FILL)]], ids=len
)
@pytest.mark.parametrize(("first", "second"), [(20, 90), (150, 41), (45, 23)])
def test_two_resizes_equal_them_one_by_one(tmp_path, interpolation, between, first, second):
    dataset = one_image(tmp_path, noise(80, 60))
    steps = [vision.Resize(first), *between, vision.Resize(second)]
    [(batch, [params])] = with_params(vision.Pipeline(dataset, steps, interpolation=interpolation))
    drawn = [
        (kind, *map(int, {"resize": (0, 0, *values[:2]), "flip": (0, 0, 0, 0)}.get(kind, values)))
        for kind, values in params["draws"]
    ]
    image, boxes = step_by_step(noise(80, 60), drawn, interpolation)
    assert distance(batch.images[0].permute(1, 2, 0), image) <= 2  # each resize is within one
    assert distance(batch.boxes[0], boxes) < 1e-3


def test_with_opencv_a_mask_is_drawn_first_and_then_resized_as_often_as_the_image(tmp_path):
    noise(80, 60).save(tmp_path / "a.png")
    shape = {"image_id": 0, "category_id": 1, "bbox": [5, 5, 65, 50], "segmentation": [[5, 9, 70, 5, 31, 55]]}
    dataset = vision.Detection(write_coco(tmp_path, [{"id": 0, "file_name": "a.png"}], [shape]), tmp_path)
    [plain], [batch] = (
        vision.Pipeline(dataset, steps, masks="bits", interpolation="opencv", output="numpy")
        for steps in ([], [vision.Resize(23), vision.Resize(97)])
    )
    expected = plain.masks[0][0].view(np.uint8)
    for side in (23, 97):
        expected = cv2.resize(expected, (side, side), interpolation=cv2.INTER_NEAREST)
    assert np.array_equal(batch.masks[0][0], expected)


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


def test_labels_follow_the_pixels_through_two_resizes(tmp_path):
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


def look(sample, rng):
    """Makes the pipeline finish the pixels so far."""


@pytest.mark.parametrize("before", [[], [vision.Resize(47), vision.CenterCrop(55, fill=FILL)]], ids=len)
@pytest.mark.parametrize(
    "after",
    [
        [vision.Resize(31)],
        [vision.ColorJitter(contrast=(0.3, 0.3))],
        [vision.RandomAffine((30, 30), fill=FILL)],
        [vision.RandomErasing(1, fill=FILL)],
        [vision.PhotometricDistortion()],
        [vision.CenterCrop(70, fill=FILL)],
        [vision.CenterCrop(70, fill=FILL), vision.Resize(31)],
        [vision.CenterCrop(70, fill=FILL), vision.CenterCrop(80, fill=9)],
        [vision.CenterCrop(40), vision.RandomFlip(1)],
    ],
    ids=str,
)
def test_a_distortion_acts_where_it_stands(tmp_path, before, after):
    dataset = one_image(tmp_path, noise(60, 60), copies=6)
    start = [*before, vision.PhotometricDistortion()]
    # Either function takes one random number, so both lists sample the same parameters.
    [found], [expected], [plain] = (
        vision.Pipeline(dataset, steps, batch_size=6)
        for steps in ([*start, vision.RandomFlip(0), *after], [*start, look, *after], [*before, *after])
    )
    assert torch.equal(found.images, expected.images)
    assert not torch.equal(found.images, plain.images)


def test_a_function_sees_the_distortion_and_each_partner_has_its_own(tmp_path):
    dataset = one_image(tmp_path, Image.new("RGB", (60, 60), FILL), copies=20)
    seen = set()
    steps = [vision.PhotometricDistortion(), lambda sample, rng: seen.add(sample.image[0, 0].tobytes())]
    list(vision.Pipeline(dataset, steps))
    assert len(seen) > 15
    [batch] = vision.Pipeline(dataset, [steps[0], vision.Mosaic(60, center=(1, 1))], batch_size=20)
    assert len(batch.images[:, :, ::119, ::119].permute(0, 2, 3, 1).flatten(0, 2).unique(dim=0)) > 60


def test_floats_keep_a_distortion_unclipped_through_flips_crops_and_padding(tmp_path):
    dataset = one_image(tmp_path, noise(60, 60), copies=10)
    steps = [
        vision.PhotometricDistortion(),
        vision.RandomFlip(),
        vision.CenterCrop((50, 70)),
        vision.Normalize(),
    ]
    [early], [late] = (
        vision.Pipeline(dataset, steps, batch_size=10, device="cpu", normalize_on_device=on)
        for on in (False, True)
    )
    assert early.images.max() > 300
    assert torch.equal(early.images, late.images)


@pytest.mark.parametrize("size", [(90, 70), (200, 9)])
def test_random_resized_crop_draws_as_torchvisions(tmp_path, size):
    dataset = one_image(tmp_path, noise(*size), copies=2000)
    pipeline = vision.Pipeline(dataset, [vision.RandomResizedCrop(2)], batch_size=500)
    ours = [params["steps"][0][1:] for _, each in with_params(pipeline) for params in each]
    torch.manual_seed(0)
    theirs = [tv.RandomResizedCrop.get_params(noise(*size), (0.08, 1), (3 / 4, 4 / 3)) for _ in range(2000)]
    assert_sampled_alike(ours, [(left, top, width, height) for top, left, height, width in theirs])


@pytest.mark.parametrize("train", [True, False])
def test_imagenet_recipe_equals_torchvisions(tmp_path, train):
    from torchvision.datasets import ImageFolder

    for name, photos in (("cat", "train2017"), ("dog", "val2017")):
        shutil.copytree(SETS / "coco" / photos, tmp_path / name)
    theirs = ImageFolder(tmp_path)
    finish = tv.Compose([tv.ToTensor(), tv.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])
    seen = []
    for batch, [params] in with_params(vision.recipes.imagenet(vision.ImageFolder(tmp_path), train=train)):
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


@pytest.mark.parametrize("flip", [vision.RandomFlip(), vision.RandomApply(vision.RandomVerticalFlip())])
def test_keypoints_with_only_numbers_are_not_flipped_until_they_are_named(tmp_path, flip):
    noise(60, 60).save(tmp_path / "a.png")
    person = {"image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9], "keypoints": [2, 2, 2, 5, 5, 2]}
    categories = [{"id": 1, "keypoints": ["0", "1"]}]
    dataset = vision.Detection(
        write_coco(tmp_path, [{"id": 0, "file_name": "a.png"}], [person], categories), tmp_path
    )
    with pytest.raises(onecopy.InputError, match=r"must swap left and right keypoints.*Pass their names"):
        vision.Pipeline(dataset, [flip], keypoints=True)
    for steps, keypoints in (([flip], ["left", "right"]), ([vision.RandomRotate90()], True)):
        [batch] = vision.Pipeline(dataset, steps, keypoints=keypoints)
        assert batch.keypoints[0].shape == (1, 2, 3)


def nested(step, depth):
    for _ in range(depth):
        step = vision.RandomApply(step, 1)
    return step


def test_as_many_steps_as_the_limit_allows_may_lie_within_each_other(tmp_path):
    [batch] = vision.Pipeline(one_image(tmp_path, noise(60, 60)), [nested(vision.Resize(7), 255)])
    assert batch.sizes.tolist() == [[7, 7]]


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
        (lambda: [nested(vision.RandomFlip(), 2000)], "over 256 steps"),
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
    ],
)
def test_bad_transforms_are_explained(tmp_path, make, message):
    with pytest.raises(onecopy.Error, match=message):
        list(vision.Pipeline(one_image(tmp_path, noise(60, 60)), make()))
