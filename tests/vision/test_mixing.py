"""Several images in a sample: what is where, how often each is decoded, and that threads change nothing."""

import collections
import itertools
import pickle
import threading

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

import onecopy
from children import run_python
from onecopy import vision
from sample_coco import write_coco
from sampled import distance, each_sample

COUNT = 300
MIXED = [
    vision.ResizeLongestEdge(24),
    vision.Mosaic(24),
    vision.RandomAffine(10, size=32),
    vision.MixUp(prob=0.5),
    vision.RandomHSV(),
]


def draw(folder, count=COUNT, ending="png"):
    """Image i has the colour (i % 256, i // 256, 0), and blue 255 within its instance, whose class is i."""
    images, annotations = [], []
    for i in range(count):
        width, height, left, top = 30 + i % 7, 20 + i % 5, i % 19, i % 11
        image = Image.new("RGB", (width, height), (i % 256, i // 256, 0))
        image.paste((i % 256, i // 256, 255), (left, top, left + 6, top + 5))
        image.save(folder / f"{i}.{ending}")
        images.append({"id": i, "file_name": f"{i}.{ending}", "width": width, "height": height})
        ring = [left, top, left + 6, top, left + 6, top + 5, left, top + 5]
        annotations.append(
            {"id": i, "image_id": i, "category_id": i, "bbox": [left, top, 6, 5], "segmentation": [ring]}
        )
    return write_coco(folder, images, annotations, [{"id": i, "name": str(i)} for i in range(count)])


@pytest.fixture
def numbered(tmp_path):
    return vision.Detection(draw(tmp_path), tmp_path)


def content(batches):
    return [(batch.images.tobytes(), [each.tolist() for each in batch.boxes]) for batch in batches]


def numbers_of(image):
    return image[0].astype(int) + 256 * image[1].astype(int)


@pytest.mark.parametrize(
    "step",
    [
        vision.Mosaic(24, center=(0.2, 1.8)),
        vision.CutMix(),
        vision.CopyPaste(1),
        vision.CopyPaste(1, source="flip"),
    ],
    ids=repr,
)
def test_every_instance_is_where_its_pixels_are(numbered, step):
    joined = 0
    for batch in vision.Pipeline(numbered, [step], masks="bits", shuffle=True, output="numpy"):
        is_instance = batch.images[0, 2] == 255
        assert distance(batch.masks[0].any(0), is_instance) == 0
        for mask, label, (left, top, right, bottom) in zip(
            batch.masks[0], batch.labels[0], batch.boxes[0].astype(int), strict=True
        ):
            assert mask.sum() == mask[top:bottom, left:right].sum() == (right - left) * (bottom - top)
            assert (numbers_of(batch.images[0])[mask] == label).mean() > 0.7  # a pasted one may hide a little
        joined += len(batch.labels[0]) > 1
    assert joined > COUNT / 8


def test_partners_are_the_128_samples_up_to_this_one_on_this_rank(tmp_path):
    dataset = vision.Detection(draw(tmp_path, 600), tmp_path)
    samples = list(
        each_sample(vision.Pipeline(dataset, [vision.Mosaic(24)], shuffle=True, rank=1, world_size=2))
    )
    position = {row: at for at, (_, row, _) in enumerate(samples)}
    back = [
        max(at, 127) - position[values[0]]
        for at, (_, _, draws) in enumerate(samples)
        for name, values in draws
        if name == "partner"
    ]
    assert (len(back), min(back), max(back)) == (900, 0, 127)
    assert np.mean(back) == pytest.approx(63.5, abs=5)


def test_each_image_is_opened_and_decoded_once(tmp_path):
    """Pillow decodes TIFF for us, and so can count."""
    code = f"""
    from PIL import TiffImagePlugin as tiff
    from onecopy import vision
    decoded, real = [], tiff.TiffImageFile.load_end
    tiff.TiffImageFile.load_end = lambda image: decoded.append(real(image))
    dataset = vision.Detection({str(draw(tmp_path, ending="tif"))!r}, {str(tmp_path)!r})
    for name in ("ultralytics", "yolox", "rtmdet"):
        options = {{"imgsz": 32, "mixup": 1, "cutmix": 1}} if name == "ultralytics" else {{"size": 32}}
        list(getattr(vision.recipes, name)(dataset, batch_size=7, threads=3, output="numpy", **options))
        print(len(decoded))
        decoded.clear()
    """
    assert run_python(code).split() == [str(COUNT)] * 3


def test_threads_go_on_while_one_decodes_their_partner(tmp_path, monkeypatch):
    """The first decode ends only after the 23 others, though many mosaics need its image."""
    calls, real = itertools.count(), TiffImagePlugin.TiffImageFile.load_end
    others_are_done, waits = threading.Event(), []

    def load_end(image):
        call = next(calls)
        if call == 0:
            waits.append(others_are_done.wait(20))
        if call == 23:
            others_are_done.set()
        real(image)

    dataset = vision.Detection(draw(tmp_path, 24, "tif"), tmp_path)
    monkeypatch.setattr(TiffImagePlugin.TiffImageFile, "load_end", load_end)
    steps = [vision.Mosaic(24), vision.Mosaic(24)]
    assert len(list(vision.Pipeline(dataset, steps, batch_size=12, threads=2, output="numpy"))) == 2
    assert waits == [True]


def test_batches_do_not_depend_on_threads_and_resume_anywhere(numbered):
    def make(threads):
        return vision.Pipeline(
            numbered, MIXED, batch_size=7, shuffle=True, threads=threads, output="numpy", endless=True
        )

    whole = content(itertools.islice(make(1), 60))
    assert len({images for images, _ in whole}) == 60
    for stop in (0, 3, 30, 43):
        first, second = make(2), make(5)
        assert content(itertools.islice(first, stop)) == whole[:stop]
        second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
        assert content(itertools.islice(second, 60 - stop)) == whole[stop:]


@pytest.mark.parametrize("count", [1, 2])
def test_a_tiny_dataset_mixes_with_itself(tmp_path, count):
    [batch] = vision.Pipeline(
        vision.Detection(draw(tmp_path, count), tmp_path), [vision.Mosaic(99)], batch_size=2
    )
    assert [len(each) for each in batch.labels] == [4] * count


@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_a_bad_image_costs_only_its_own_sample(numbered, tmp_path, damage):
    for name in ("5.png", "200.png"):
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).unlink()
        if damage == "truncated":
            (tmp_path / name).write_bytes(whole[:60])
    with pytest.warns(RuntimeWarning, match="skipped"):
        runs = [
            list(
                vision.Pipeline(numbered, MIXED, batch_size=4, on_error="skip", output="numpy", threads=each)
            )
            for each in (1, 4)
        ]
    assert [index for batch in runs[0] for index in batch.indices] == sorted(set(range(COUNT)) - {5, 200})
    assert content(runs[0]) == content(runs[1])
    batches = iter(vision.Pipeline(numbered, MIXED))
    assert [int(next(batches).indices) for _ in range(5)] == list(range(5))
    with pytest.raises(onecopy.Error, match=r"/5\.png.*image id 5,"):
        next(batches)


@pytest.mark.parametrize("function", [[], [lambda sample, rng: None]], ids=["native", "with a function"])
def test_a_file_that_fails_late_is_drawn_again_like_a_missing_one(tmp_path, function):
    """A missing file is known before any plan is drawn, and a cut one only once some thread decodes it."""
    dataset = vision.Detection(draw(tmp_path, 24), tmp_path)
    steps = [vision.Resize(20), *function, vision.Mosaic(20), vision.RandomCrop(30)]
    bad = [tmp_path / f"{i}.png" for i in range(1, 24, 3)]

    def run(threads):
        pipeline = vision.Pipeline(
            dataset, steps, batch_size=4, on_error="skip", output="numpy", threads=threads
        )
        with pytest.warns(RuntimeWarning, match="skipped"):
            return content(pipeline)

    for path in bad:
        path.write_bytes(path.read_bytes()[:60])
    with_cut_files = [run(threads) for threads in (1, 2, 6)]
    for path in bad:
        path.unlink()
    assert with_cut_files == [run(1)] * 3


def test_a_partner_may_have_steps_of_its_own(numbered):
    black = [vision.Resize(90), vision.ColorJitter(brightness=(0, 0))]
    plain = vision.Pipeline(numbered, [vision.Resize(40)], output="numpy")
    mixed = vision.Pipeline(numbered, [vision.Resize(40), vision.MixUp(None, partner=black)], output="numpy")
    for before, after in zip(plain, mixed, strict=True):
        assert distance(before.images // 2, after.images) == 0


@pytest.mark.parametrize(
    "step", [vision.MixUp(0.5), vision.CutMix(), vision.Mosaic(8, center=(0.1, 1.9))], ids=repr
)
def test_soft_labels_are_each_classs_share_of_the_pixels(tmp_path, step):
    for label, colour in enumerate(("red", "lime", "blue")):
        (tmp_path / str(label)).mkdir()
        Image.new("RGB", (16, 16), colour).save(tmp_path / f"{label}/a.png")
    pipeline = vision.Pipeline(
        vision.ImageFolder(tmp_path), [step], batch_size=3, first_label=1, output="numpy"
    )
    batches = [batch for _ in range(20) for batch in pipeline]
    for batch in batches:
        assert distance(batch.soft_labels[:, 1:], batch.images.mean((2, 3)) / 255) < 0.005
        assert distance(
            batch.soft_labels[range(3), batch.labels], batch.soft_labels.max(1)
        ) < 1e-6 or isinstance(step, vision.Mosaic)
    assert sum((batch.soft_labels.max(1) < 0.9).sum() for batch in batches) > 10


@pytest.mark.parametrize("alpha", [0.2, 1, 32])
def test_mixup_weights_are_beta_distributed(numbered, alpha):
    weights = [
        dict(draws)["mixup"][0]
        for _, _, draws in each_sample(vision.Pipeline(numbered, [vision.MixUp(alpha)]), 4)
    ]
    assert (np.mean(weights), np.var(weights) * 4 * (2 * alpha + 1)) == pytest.approx((0.5, 1), rel=0.12)


@pytest.mark.parametrize("step", [vision.Mosaic(12), vision.CutMix(fill=0)], ids=repr)
def test_label_maps_are_mixed_like_the_pixels(tmp_path, step):
    for folder, label in itertools.product(("images", "masks"), range(1, 9)):
        (tmp_path / folder).mkdir(exist_ok=True)
        Image.new("L", (8 + label, 12), label).save(tmp_path / folder / f"{label}.png")
    kinds = collections.Counter()
    for batch in vision.Pipeline(
        vision.Segmentation(tmp_path / "images", tmp_path / "masks"), [step], output="numpy"
    ):
        assert (
            distance(
                batch.label_maps, np.where(np.isin(batch.images[:, 0], (0, 114)), 255, batch.images[:, 0])
            )
            == 0
        )
        kinds[len(np.unique(batch.label_maps))] += 1
    assert max(kinds) > 1


def test_mixing_classes_needs_their_number(numbered, tmp_path):
    with pytest.raises(onecopy.InputError, match="Name them all"):
        list(
            vision.Pipeline(vision.Records([{"file_name": "0.png", "label": 3}], tmp_path), [vision.MixUp()])
        )
