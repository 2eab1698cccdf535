"""Under `--fast`, odd records give the labels that detectron2's own mapper makes of them."""

import copy
import itertools

import numpy as np
import pytest
from detectron2.data import DatasetFromList, DatasetMapper, MapDataset, common
from detectron2.data import transforms as augmentations
from detectron2.data.build import trivial_batch_collator
from detectron2.data.detection_utils import SizeMismatchError
from detectron2.structures import BitMasks, BoxMode
from detectron2.utils.file_io import PathHandler, PathManager
from PIL import Image
from torch.utils.data import DataLoader

from fast_runs import assert_same_but_for_images, check_evaluation, fast, obstacle, taken_over
from mutants.campaign import check_a_few
from mutants.of_detectron2 import encoded, loader_of, subjects

pytestmark = pytest.mark.timeout(600)
WIDTH, HEIGHT = 90, 60
RESIZE = augmentations.Resize((77, 131))
FLIP = augmentations.RandomFlip(1.0)
MASKS = {"use_instance_mask": True}


def instance(box, *polygons, mode=BoxMode.XYXY_ABS, **more):
    left, top, right, bottom = box
    outline = list(polygons) or [[left, top, right, top, right, bottom, left, bottom]]
    return {"bbox": box, "bbox_mode": mode, "category_id": len(outline[0]), "segmentation": outline, **more}


@pytest.fixture
def record(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    Image.fromarray(pixels).save(file := tmp_path / "noise.png")
    plain = instance([10.5, 12.25, 50.0, 40.0])
    return {"file_name": str(file), "width": WIDTH, "height": HEIGHT, "annotations": [plain]}


def loader(records, steps=(RESIZE, FLIP), **options):
    mapper = DatasetMapper(True, augmentations=list(steps), image_format="RGB", **options)
    dataset = MapDataset(DatasetFromList(copy.deepcopy(records)), mapper)
    return DataLoader(dataset, 2, collate_fn=trivial_batch_collator)


def images_of(batch):
    return [sample["image"] for sample in batch]


TRIANGLE = [7, 9, 41, 13, 23, 38]
ODD_INSTANCES = [
    instance([7, 9, 41, 38], TRIANGLE),
    instance([7, 9, 34, 29], TRIANGLE, mode=BoxMode.XYWH_ABS),
    instance([7, 9.0, 41, 38], [7.0, *TRIANGLE[1:]]),
    instance(np.array([3, 5, 88, 59]), np.array(TRIANGLE)),
    instance([7.1, 9.3, 33.7, 29.9], TRIANGLE, mode=BoxMode.XYWH_ABS),
    instance([-9, -5, 120, 70]),
    instance([20.0, 10.0, 20.0, 40.0], TRIANGLE),
    instance([95.0, 10.0, 99.0, 40.0], TRIANGLE),
    instance([20.0, 10.0, 40.0, 40.0], [20.0, 10.0, 30.0, 10.0, 40.0, 10.0]),
    instance([20.0, 10.0, 40.0, 40.0], segmentation=[]),
    instance([20.0, 10.0, 40.0, 40.0], iscrowd=1, segmentation=None, bbox_mode=None),
]


@pytest.mark.smoke
@pytest.mark.parametrize("form", ["polygon", "bitmask"])
@pytest.mark.parametrize("recompute_boxes", [False, True])
def test_integers_lose_their_fractions_and_the_same_instances_stay(record, form, recompute_boxes):
    record["annotations"] += ODD_INSTANCES
    if form == "bitmask":
        rles = encoded(record, [TRIANGLE]), encoded(record, [[0.0] * 6])
        record["annotations"] += [instance([7, 9, 41, 38], segmentation=each) for each in rles]
    options = {"instance_mask_format": form, "recompute_boxes": recompute_boxes, **MASKS}
    check_evaluation(lambda: loader([record] * 2, **options), images_of)


def test_integers_lose_their_fractions_at_each_resize(record):
    record["annotations"] += ODD_INSTANCES
    steps = [augmentations.Resize((HEIGHT * 3 // 2, WIDTH * 5 // 4)), FLIP, RESIZE]
    [theirs] = loader([record], steps, **MASKS)
    with taken_over():
        [ours] = loader([record], steps, **MASKS)
    assert_same_but_for_images(ours, theirs, images_of(ours))


def test_a_box_past_the_edge_covers_the_padding(record):
    points = {"keypoints": [5, 6, 2, 95, 20, 1, 30, 30, 0, -4, 20, 2]}
    record["annotations"] = [each | points for each in ODD_INSTANCES]
    keypoints = {"use_keypoint": True, "keypoint_hflip_indices": [1, 0, 2, 3]}
    steps = [FLIP, augmentations.FixedSizeCrop((80, 100))]
    check_evaluation(lambda: loader([record] * 2, steps, **keypoints), images_of)


def test_a_crop_leaves_what_shapely_leaves_of_a_polygon(record):
    hook = [2.0, 50.0, 2.0, 2.0, 60.0, 2.0, 60.0, 5.0, 6.0, 5.0, 6.0, 40.0, 40.0, 40.0, 40.0, 50.0]
    crossed = [20.0, 20.0, 70.0, 45.0, 70.0, 15.0, 20.0, 30.0]
    record["annotations"] = [instance([2, 2, 60, 50], hook), instance([20, 15, 70, 45], crossed)]
    steps = [augmentations.RandomCrop("absolute", (HEIGHT - 8, WIDTH - 8))]

    def outcomes(count):
        for sample in itertools.chain(*loader([record] * count, steps, recompute_boxes=True, **MASKS)):
            own = sample["instances"]
            drawn = BitMasks.from_polygon_masks(own.gt_masks, *own.image_size).tensor
            yield sample["image"].numpy().tobytes(), (own.gt_boxes.tensor, own.gt_masks.area(), drawn)

    np.random.seed(0)
    theirs = dict(outcomes(1000))
    with taken_over():
        ours = dict(outcomes(300))
    assert len(theirs) == 81
    assert len(ours) > 60
    for image, (boxes, areas, drawn) in ours.items():
        np.testing.assert_allclose(boxes, theirs[image][0], atol=1e-4)
        np.testing.assert_allclose(areas, theirs[image][1], atol=1e-3)
        assert (drawn != theirs[image][2]).sum() <= 2


def outcome(make):
    try:
        return list(make())
    except (SizeMismatchError, KeyError, ValueError, TypeError) as error:
        return type(error)


EDITS = {
    "another size": lambda record: record.update(width=WIDTH + 1),
    "a size of 0": lambda record: record.update(width=0, height=0),
    "a size in quotes": lambda record: record.update(width=str(WIDTH)),
    "only a width": lambda record: record.pop("height"),
    "no bbox_mode": lambda record: record["annotations"][0].pop("bbox_mode"),
    "no mask": lambda record: record["annotations"][0].pop("segmentation"),
    "swapped corners": lambda record: record["annotations"][0].update(bbox=[50.0, 40.0, 10.0, 12.0]),
    "a short polygon": lambda record: record["annotations"][0]["segmentation"].append([1.0, 2.0, 3.0, 4.0]),
    "integers beside floats": lambda record: record["annotations"][0]["segmentation"].append(TRIANGLE),
    "a flat polygon": lambda record: record["annotations"][0].update(segmentation=TRIANGLE),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_record_that_breaks_the_rules_gets_detectron2s_own_answer(record, name):
    records = [copy.deepcopy(record) for _ in range(8)]
    EDITS[name](records[1])
    theirs = outcome(lambda: loader(records, **MASKS))
    with fast() as said:
        ours = outcome(lambda: loader(records, **MASKS))
    assert "runs on native threads" in said[0]
    assert "on_error" not in said[-1]
    assert_same_but_for_images(ours, theirs, images_of(itertools.chain(*ours)) if type(ours) is list else [])


def test_a_path_is_found_as_path_manager_finds_it(record, tmp_path, monkeypatch):
    for folder in ("set", "elsewhere/deep"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "set/link").symlink_to(tmp_path / "elsewhere/deep")
    for place, level in ((".", 10), ("set", 20), ("elsewhere", 30)):
        Image.new("RGB", (WIDTH, HEIGHT), (level,) * 3).save(tmp_path / place / "a.png")
    monkeypatch.chdir(tmp_path)
    records = [record | {"file_name": name} for name in ("a.png", "link/../a.png")]
    PathManager.set_cwd(str(tmp_path / "set"))
    try:
        with taken_over():
            [batch] = loader(records)
    finally:
        PathManager.set_cwd(None)
    assert [image.unique().tolist() for image in images_of(batch)] == [[20], [20]]


def test_a_handler_of_path_manager_is_left_to_read_its_files(record, tmp_path, monkeypatch):
    class Mirror(PathHandler):
        def _open(self, path, mode="r", **options):
            return open(record["file_name"], mode)

    monkeypatch.setitem(PathManager._path_handlers, f"{tmp_path}/mirrored", Mirror())
    records = [record | {"file_name": f"{tmp_path}/mirrored.png"}]
    assert "a handler of PathManager" in obstacle(lambda: loader(records))


def test_a_stream_whose_workers_repeat_samples_is_left_alone(record, monkeypatch):
    def everything(sampler, *chunk_size):
        yield from sampler

    monkeypatch.setattr(common._shard_iterator_dataloader_worker, "__code__", everything.__code__)
    assert "indices in turns" in obstacle(lambda: loader_of([record], [RESIZE]))


@pytest.mark.smoke
def test_a_few_mutants_are_caught(tmp_path):
    check_a_few(subjects(tmp_path)["fixed crops"])
