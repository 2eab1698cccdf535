"""The recipe beside Ultralytics' own dataset, whose random functions answer with what we drew."""

import operator
import random

import numpy as np
import pytest
import torch
from ultralytics.cfg import get_cfg
from ultralytics.data import YOLODataset
from ultralytics.nn.tasks import DetectionModel, OBBModel, PoseModel, SegmentationModel

from onecopy import vision
from sample_sets import ARE_REAL
from sampled import PixelErrors, answering, assert_sampled_alike, distance, each_sample
from yolo_photos import write_yolo_photos

RANDOM = [f"random.{name}" for name in ("random", "uniform", "choices", "randint")] + [
    f"numpy.random.{name}" for name in ("uniform", "beta", "randint", "choice")
]
# In pixels. Both sides work in float32, whose errors are larger on the drawn shapes.
BOX_ERROR = 0.001 if ARE_REAL else 0.002
NO_HSV = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0}
TURNING = {"degrees": 30, "shear": 5, "flipud": 0.5}


def both(folder, task, labels=None, *, train=True, batch_size=1, imgsz=640, **settings):
    data = write_yolo_photos(folder, labels or task)
    theirs = YOLODataset(
        img_path=str(folder / "images"), data=data, task=task, imgsz=imgsz, augment=train,
        hyp=get_cfg(overrides=settings), rect=not train, pad=0 if train else 0.5, batch_size=batch_size,
    )  # fmt: skip
    steps = theirs.transforms.transforms
    steps[:] = [step for step in steps if type(step).__name__ != "Albumentations"]
    dataset = vision.Detection(folder / "data.yaml")
    options = {"task": task, "train": train, "imgsz": imgsz, "batch_size": batch_size}
    return vision.recipes.ultralytics(dataset, **options, **settings), theirs


def answers_up_to_mixup(draws, settings):
    """In the order in which Ultralytics asks. A first answer of 0 or 1 turns a step on or off."""
    answers = [1]
    if settings.get("mosaic", 1):
        answers = [0, [take(draws, "partner")[0] for _ in range(3)], *take(draws, "mosaic")[::-1]]
    affine = take(draws, "affine")
    answers += [*affine[:6], *(0.5 + shift for shift in affine[6:])]
    is_pasted = settings.get("copy_paste_mode") == "mixup" and "copy-paste" in dict(draws)
    return answers + partner_answers(draws, settings) if is_pasted else answers


def take(draws, name):
    return draws.pop([each for each, _ in draws].index(name))[1]


def partner_answers(draws, settings):
    row, own = take(draws, "partner")
    if settings.get("copy_paste_mode") == "mixup":
        return [0, row, *answers_up_to_mixup(own, {})]
    return [0, row, *answers_up_to_mixup(own, settings)]


def answers_of(draws, settings):
    drawn, answers = dict(draws), answers_up_to_mixup(draws, settings)
    answers += [*partner_answers(draws, settings), *drawn["mixup"]] if settings.get("mixup") else [1]
    answers += partner_answers(draws, settings) if settings.get("cutmix") else [1]
    for share, x, y in (values for name, values in draws if name == "cut"):
        answers += [share, int(x), int(y)]
    answers += [operator.itemgetter(int(choice)) for choice in drawn.get("cutmix", ())]
    if "hsv" in drawn:
        turn, saturation, value = drawn["hsv"]
        answers.append(np.array([(turn + 0.5) / 180 / 0.015, (saturation - 1) / 0.7, (value - 1) / 0.4]))
    return [*answers, *(0 if name in drawn else 1 for name in ("vertical flip", "flip")), 1]


def pairs(ours, theirs, settings, epochs=1):
    for batch, index, draws in each_sample(ours, epochs):
        with answering(answers_of(draws, settings), *RANDOM):
            sample = theirs[index]
        yield batch.to_ultralytics(), theirs.collate_fn([sample])


def forms_of(batch):
    return {name: (value.dtype, value.shape) for name, value in batch.items() if torch.is_tensor(value)}


def matched(ours, theirs, side=640):
    """The position among theirs of each of our instances."""
    assert len(ours["cls"]) == len(theirs["cls"])
    if not len(ours["cls"]):
        return torch.zeros(0, dtype=int)
    rows = [torch.cat([each["bboxes"][:, :4] * side, each["cls"]], 1).double() for each in (ours, theirs)]
    gaps, order = torch.cdist(*rows, p=np.inf).min(1)
    assert gaps.max() < BOX_ERROR
    return order


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ("detect", {}),
        ("detect", {"mosaic": 0}),
        ("detect", {**TURNING, "perspective": 0.0002}),
        ("segment", {}),
        ("segment", TURNING),
        ("detect", {"mixup": 1}),
        ("detect", {"cutmix": 1}),
        ("segment", {"cutmix": 1, "mixup": 1}),
    ],
    ids=str,
)
def test_detection_has_the_same_boxes_and_pixels(tmp_path, labels, settings):
    settings = {**settings, **NO_HSV}
    errors = PixelErrors()
    for ours, theirs in pairs(*both(tmp_path, "detect", labels, **settings), settings):
        matched(ours, theirs)
        errors.add(ours["img"], theirs["img"])
    # An image that is not 640 wide is resized, then warped, then perhaps blended.
    errors.check(mean=0.03, most=2)


def test_error_of_the_whole_default_recipe(tmp_path):
    errors = PixelErrors()
    for ours, theirs in pairs(*both(tmp_path, "detect"), {}):
        errors.add(ours["img"], theirs["img"])
    errors.check(mean=0.05, over_two=0.001 if ARE_REAL else 0.0015, most=12)


@pytest.mark.parametrize(
    "settings", [{}, TURNING, {"copy_paste": 1}, {"copy_paste": 1, "copy_paste_mode": "mixup"}], ids=str
)
def test_segmentation_has_the_same_masks(tmp_path, settings):
    settings = {**settings, **NO_HSV}
    errors, cells, wrong = PixelErrors(), 0, 0
    for ours, theirs in pairs(*both(tmp_path, "segment", **settings), settings):
        if len(theirs["cls"]):
            assert forms_of(ours) == forms_of(theirs)
        renumbered = torch.nn.functional.pad(matched(ours, theirs) + 1, (1, 0))[ours["masks"].long()]
        has_other_class = (ours["sem_masks"] != theirs["sem_masks"]) & (renumbered > 0)
        wrong += int(((renumbered != theirs["masks"]) | has_other_class).sum())
        cells += int((theirs["masks"] > 0).sum())
        errors.add(ours["img"], theirs["img"])
    print(f"{wrong} of {cells} cells differ")
    assert wrong < 1e-4 * cells
    errors.check(mean=0.03, over_two=1e-5)


@pytest.mark.parametrize("settings", [{}, TURNING], ids=str)
def test_pose_has_the_same_keypoints(tmp_path, settings):
    for ours, theirs in pairs(*both(tmp_path, "pose", **settings), settings):
        expected = theirs["keypoints"][matched(ours, theirs)]
        is_visible = expected[..., 2:] > 0
        assert distance(ours["keypoints"] * 640, expected * is_visible * 640) < 0.001


def corners_of(boxes):
    """Sorted, since a square has no longer side."""
    x, y, long, short, angle = (boxes.double() * torch.tensor([640] * 4 + [1])).T
    along = torch.polar(long / 2, angle)
    across = torch.polar(short / 2, angle + np.pi / 2)
    return torch.complex(x, y)[:, None] + torch.stack(
        [along + across, along - across, -along - across, across - along], 1
    )


@pytest.mark.parametrize("settings", [{}, TURNING], ids=str)
def test_oriented_boxes_are_the_same(tmp_path, settings):
    """OpenCV fits the rectangle around a sheared box in single precision."""
    gaps = []
    for ours, theirs in pairs(*both(tmp_path, "obb", **settings), settings):
        assert ours["cls"].tolist() == theirs["cls"].tolist()
        assert (ours["bboxes"][:, 2] >= ours["bboxes"][:, 3]).all()
        apart = (corners_of(ours["bboxes"])[:, :, None] - corners_of(theirs["bboxes"])[:, None]).abs()
        gaps += apart.amin(2).amax(1).tolist()
        allowed = max(BOX_ERROR, 0.0015) if settings else BOX_ERROR
        assert distance(ours["bboxes"][:, :4] * 640, theirs["bboxes"][:, :4] * 640) < allowed
    assert max(gaps) < 2 * BOX_ERROR  # which adds up the errors of the centre, a side and the angle


@pytest.mark.parametrize(("task", "imgsz"), [("detect", 640), ("segment", 320), ("pose", 800)])
def test_rect_validation_has_the_same_batches(tmp_path, task, imgsz):
    ours, theirs = both(tmp_path, task, train=False, batch_size=4, imgsz=imgsz)
    samples = {sample["im_file"]: sample for sample in map(theirs.__getitem__, range(len(theirs)))}
    batches, compared = [batch.to_ultralytics() for batch in ours], 0
    assert [list(batch["img"].shape[2:]) for batch in batches] == theirs.batch_shapes.tolist()
    for batch in batches:
        for i, name in enumerate(batch["im_file"]):
            expected = samples.pop(name)
            if expected["img"].shape != batch["img"].shape[1:]:
                continue  # images of one shape come in any order
            own = batch["batch_idx"] == i
            matched({key: batch[key][own] for key in ("bboxes", "cls")}, expected, imgsz)
            assert distance(batch["img"][i], expected["img"]) <= 1
            assert batch["ori_shape"][i] == expected["ori_shape"]
            assert distance(batch["ratio_pad"][i], expected["ratio_pad"]) < 1e-9
            compared += 1
    assert (len(samples), compared > 0.8 * len(theirs)) == (0, True)


def test_samples_are_distributed_alike(tmp_path):
    ours, theirs = both(
        tmp_path, "segment", imgsz=160, mixup=0.3, cutmix=0.3, copy_paste=0.5, mosaic=0.8, degrees=10
    )
    random.seed(0)
    np.random.seed(0)

    def summary(batch):
        sides = batch["bboxes"][:, 2:].sum(0).tolist()
        return [
            len(batch["cls"]),
            *sides,
            *batch["img"].float().mean((0, 2, 3)).tolist(),
            int((batch["masks"] > 0).sum()),
        ]

    expected = [summary(theirs.collate_fn([theirs[i % len(theirs)]])) for i in range(-len(theirs), 600)]
    assert_sampled_alike(
        [summary(batch.to_ultralytics()) for _ in range(12) for batch in ours], expected[len(theirs) :]
    )


@pytest.mark.parametrize(
    ("task", "make"),
    [
        ("detect", lambda: DetectionModel("yolo11n.yaml", nc=91)),
        ("segment", lambda: SegmentationModel("yolo11n-seg.yaml", nc=91)),
        ("pose", lambda: PoseModel("yolo11n-pose.yaml", nc=91, data_kpt_shape=(3, 3))),
        ("obb", lambda: OBBModel("yolo11n-obb.yaml", nc=91)),
    ],
)
def test_its_models_take_the_batches(tmp_path, task, make):
    ours, _ = both(tmp_path, task, imgsz=128, batch_size=4)
    model, batch = make(), next(iter(ours)).to_ultralytics()
    model.args = get_cfg()
    losses, _ = model.loss({**batch, "img": batch["img"] / 255})
    assert 0 < losses.sum() < np.inf
