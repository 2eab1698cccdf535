"""onecopy.COCO beside pycocotools' own, on the same files."""

import collections
import copy
import json
import warnings
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import onecopy
from children import run_python
from onecopy._store.share.moving import move_into_stores
from replay import COPIES, play, share_everything, step, sweep_at_once, whole
from sample_coco import write_coco
from sample_datasets import Calls
from sample_sets import SETS
from support import DATA, exact, needs_data

pytestmark = pytest.mark.filterwarnings("ignore:onecopy")
TRAIN = SETS / "coco/annotations/instances_train2017.json"


@needs_data
def test_every_real_file_gives_what_pycocotools_gives():
    compared = 0
    for path in sorted(DATA.rglob("*.json")):
        try:
            theirs = COCO(path)
        except (AssertionError, KeyError):
            if not path.name.startswith(("panoptic", "captions")):
                with pytest.raises(onecopy.Error, match=path.name):
                    onecopy.COCO(path)
        else:
            ours = onecopy.COCO(path)
            assert whole(ours) == whole(theirs), path
            assert len(ForkingPickler.dumps(onecopy.COCO(path))) < 2000, path
            compared += 1
    assert compared > 30


@needs_data
def test_panoptic_file_opens_by_image():
    path = DATA / "coco/panoptic/panoptic_examples.json"
    coco, content = onecopy.COCO(path), json.loads(path.read_bytes())
    assert [coco.imgToAnns[image][0] for image in coco.getImgIds()] == content["annotations"]
    assert list(coco.cats.values()) == content["categories"]


@needs_data
def test_captions_open_even_beside_categories():
    path = DATA / "coco/annotations/captions_val2017.json"
    coco = onecopy.COCO(path)
    assert coco.loadAnns(coco.getAnnIds()) == json.loads(path.read_bytes())["annotations"]


IMAGE_IDS = [3, 1, "0000001_d", 2**63 + 1, 2**63 + 2, 7]
ODD = {
    "info": {"year": 2017},
    "images": [{"id": id, "file_name": f"é{i}.jpg"} for i, id in enumerate([*IMAGE_IDS[:5], 3.0])],
    "annotations": [
        {
            "id": i % 9,
            "image_id": IMAGE_IDS[i * i % 7 % 6],
            "category_id": 1 + i % 3,
            "area": i,
            "iscrowd": i % 4 == 0,
            "segmentation": [[i, 0.5]],
        }
        for i in range(12)
    ],
    "categories": [
        {"id": id, "name": name, "supercategory": "s"}
        for id, name in [(3, "hot dog"), (1, "dog"), (2, "cat")]
    ],
}
images = st.sampled_from([*IMAGE_IDS, 99, 1.0, np.int64(3), "3", torch.tensor(3)])
annotations, categories, rows = st.integers(0, 9), st.integers(0, 3), st.integers(0, 11)
some_images = images | st.lists(images, max_size=3)
some_categories = categories | st.lists(categories, max_size=2) | st.just(np.array([1, 3]))


def identities(coco, row):
    record = coco.dataset["annotations"][row]
    return record is coco.anns[record["id"]], [
        record is other for other in coco.imgToAnns[record["image_id"]]
    ]


QUERIES = [
    step(
        lambda c, *a: c.getAnnIds(*a),
        some_images,
        some_categories,
        st.sampled_from([[], [2, 9]]),
        st.sampled_from([None, 0, True]),
    ),
    step(lambda c, i: c.loadAnns(c.getAnnIds(imgIds=i)), some_images),
    step(lambda c, i, k: c.getImgIds(i, k), some_images, some_categories),
    step(
        lambda c, n, k: c.getCatIds(catNms=n, catIds=k),
        st.sampled_from(["hot dog", ["cat", "dog"], []]),
        some_categories,
    ),
    step(lambda c, a: c.loadAnns(a), annotations | st.lists(annotations) | st.just(np.int64(1))),
    step(lambda c, i: c.loadImgs(i), some_images),
    step(lambda c, k: c.loadCats(k), some_categories),
    step(lambda c, i: [i in c.imgToAnns, c.imgToAnns.get(i), c.imgs.get(i)], images),
    step(lambda c, k: c.catToImgs[k], categories),
    step(identities, rows),
]
EDITS = [
    step(
        lambda c, r, key, value: c.dataset["annotations"][r].update({key: value}),
        rows,
        st.sampled_from(["area", "id", "image_id", "category_id", "new"]),
        st.sampled_from([1, 1.0, 3]),
    ),
    step(lambda c, a: c.anns[a]["segmentation"][0].append(1), annotations),
    step(lambda c, a: c.anns[a].pop("iscrowd"), annotations),
    step(lambda c, a: c.anns.pop(a), annotations),
    step(lambda c, a, b: c.anns.update({a: c.anns[b]}), annotations, annotations),
    step(lambda c, i: c.imgToAnns[i].reverse(), images),
    step(lambda c, i, a: c.imgToAnns[i].append(c.anns[a]), images, annotations),
    step(lambda c, i: c.imgToAnns.pop(i, None), images),
    step(lambda c, k: c.catToImgs[k].append(99), categories),
    step(lambda c, k: c.cats[k].update(name="dog"), categories),
    step(lambda c: [image.pop("file_name", None) for image in c.dataset["images"]]),
    step(lambda c: c.dataset.pop("info")),
    step(lambda c: c.dataset["categories"].reverse()),
    step(lambda c: c.dataset["annotations"].pop()),
    step(lambda c: c.dataset.update(annotations=c.dataset["annotations"][1:])),
    step(lambda c: c.createIndex()),
    step(lambda c: c.createIndex()),
]


@settings(max_examples=800)
@given(st.lists(st.one_of(*QUERIES, *EDITS, *COPIES), min_size=4, max_size=25))
def test_any_queries_and_edits_give_pycocotools_answers(tmp_path, monkeypatch, script):
    sweep_at_once(monkeypatch)
    path = tmp_path / "odd.json"
    if not path.exists():
        path.write_text(json.dumps(ODD))
    assert play(onecopy.COCO(path), script, whole) == play(COCO(path), script, whole)
    assert whole(onecopy.COCO(path)) == whole(COCO(path))


@settings(max_examples=100)
@given(st.lists(st.one_of(*QUERIES, *EDITS, *COPIES), max_size=12), st.integers(0, 12))
def test_real_coco_answers_as_before_when_shared_midway(tmp_path, monkeypatch, script, place):
    sweep_at_once(monkeypatch)
    share_everything(monkeypatch)
    monkeypatch.setattr("gc.collect", int)  # slow, with torch loaded
    (tmp_path / "odd.json").write_text(json.dumps(ODD))
    shared = [*script[:place], (lambda coco: move_into_stores(coco) and coco, ()), *script[place:]]
    assert play(COCO(tmp_path / "odd.json"), shared, whole) == play(
        COCO(tmp_path / "odd.json"), script, whole
    )


CLASS_LIST_STEPS = [
    step(lambda c, k, i: c.catToImgs[k][i], categories, st.integers(-5, 5) | st.just(slice(None, None, -2))),
    step(
        lambda c, k: (len(c.catToImgs[k]), 3 in c.catToImgs[k], c.catToImgs[k] == c.catToImgs[1]), categories
    ),
    step(lambda c, k: c.catToImgs[k].__setitem__(0, 99), categories),
    step(lambda c, k: c.catToImgs[k].sort(key=str), categories),
    step(lambda c, k: [c.catToImgs[k].remove(image) for image in c.catToImgs[k]], categories),
    step(lambda c, k: c.catToImgs[k].copy().clear(), categories),
    step(lambda c, k: setattr(c, "chosen", c.catToImgs[k]), categories),
    step(lambda c: getattr(c, "chosen", []).append(5)),
]


@given(st.lists(st.one_of(*CLASS_LIST_STEPS, *QUERIES[:3], *EDITS, *COPIES), min_size=4, max_size=20))
def test_long_lists_of_a_class_act_as_pycocotools_own(tmp_path, monkeypatch, script):
    sweep_at_once(monkeypatch)
    monkeypatch.setattr("onecopy._store.edits.proxies.MIN_RECORDS", 2)
    monkeypatch.setattr("onecopy._store.edits.columns._MIN_HELD_ITEMS", 1)
    monkeypatch.setattr("onecopy._store.edits.columns._VALUES_AT_ONCE", 3)
    path = tmp_path / "odd.json"
    if not path.exists():
        path.write_text(json.dumps(ODD))
    assert play(onecopy.COCO(path), script, whole) == play(COCO(path), script, whole)


@pytest.mark.parametrize("last", [7, 7.0, True, "7", 2**70])
def test_ids_and_class_names_keep_their_types_however_often_they_are_listed(tmp_path, last):
    ids = [*range(10, 2000), last]
    boxes = [{"id": i, "image_id": image, "category_id": "ab"[i % 2]} for i, image in enumerate(ids)]
    coco = onecopy.COCO(write_coco(tmp_path, [{"id": image} for image in ids], boxes))
    assert [exact(list(coco.imgs)) for _ in range(5)] == [exact(ids)] * 5
    assert exact(list(coco.catToImgs["a"])) == exact(ids[::2])


def test_polygons_of_any_shape_and_keys_of_the_users_own_are_kept(tmp_path):
    forms = [
        {"segmentation": [[1, 2, 3, 4]]},
        {"segmentation": []},
        {"segmentation": [[]]},
        {"mine": {"a": 1}},
    ]
    records = [
        {"id": i, "image_id": 1, "category_id": 1, "bbox": [0, 0, 2, 2], **form}
        for i, form in enumerate(forms)
    ]
    assert exact(onecopy.COCO(write_coco(tmp_path, [{"id": 1}], records)).loadAnns(range(4))) == exact(
        records
    )


def test_oddities_get_one_warning_and_clean_files_none(tmp_path):
    (tmp_path / "odd.json").write_text(json.dumps(ODD))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        onecopy.COCO(write_coco(tmp_path, [{"id": 1}], [{"id": 1, "image_id": 1, "category_id": 1}]))
        onecopy.COCO(
            write_coco(tmp_path, [{"id": 1}], [{"id": 1, "image_id": i, "category_id": 1} for i in (1, 2)])
        )
    [message] = [str(warning.message) for warning in caught]
    assert "1 of $.annotations repeat an earlier id" in message
    assert "1 annotations, the first being $.annotations[1], belong to no image" in message


def test_record_without_an_id_is_named(tmp_path):
    with pytest.raises(KeyError, match=r'coco.json: \$.images\[1\]: expected a record with "id"'):
        onecopy.COCO(write_coco(tmp_path, [{"id": 1}, {}]))


def evaluated(coco, results, kind):
    evaluation = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] > 0.01
    return exact([evaluation.stats, evaluation.eval["precision"]])


@needs_data
@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_real_cocoeval_gives_identical_numbers_and_sees_edits(kind):
    path = DATA / "coco/results/cocoapi/instances_val2014_100.json"
    if kind == "keypoints":
        path = DATA / "coco/mmpose/test_coco.json"
        people = json.loads(path.read_bytes())["annotations"]
        results = [
            {
                "image_id": a["image_id"],
                "category_id": 1,
                "score": 0.5,
                "keypoints": [v + a["id"] % 5 for v in a["keypoints"]],
            }
            for a in people
        ]
    else:
        results = json.loads(path.with_name(f"instances_val2014_fake{kind}100_results.json").read_bytes())
    numbers = []
    for coco in (onecopy.COCO(path), COCO(path)):
        before = evaluated(coco, results, kind)
        coco.dataset.pop("info", None)
        for annotation in coco.dataset["annotations"]:
            annotation["area"] = 1
        numbers.append((before, evaluated(coco, results, kind), repr(whole(coco))))
    assert numbers[0] == numbers[1]
    assert numbers[0][0] != numbers[0][1]


def test_rle_counts_as_list_string_or_bytes_give_the_same_mask(tmp_path):
    listed = {"size": [3, 2], "counts": [1, 2, 3]}
    packed = mask.frPyObjects(listed, 3, 2)
    forms = [listed, {**packed, "counts": packed["counts"].decode()}, None]
    records = [
        {"id": i, "image_id": 1, "category_id": 1, "segmentation": form} for i, form in enumerate(forms)
    ]
    coco = onecopy.COCO(write_coco(tmp_path, [{"id": 1, "height": 3, "width": 2}], records))
    coco.anns[2]["segmentation"] = packed
    assert [coco.annToMask(record).tolist() for record in coco.anns.values()] == [
        [[0, 0], [1, 0], [1, 0]]
    ] * 3


def test_it_is_a_real_coco_that_can_be_filled_by_hand_subclassed_and_dumped(tmp_path):
    class Renamed(onecopy.COCO):
        def createIndex(self):
            for category in self.dataset["categories"]:
                category["name"] = category["name"].upper()
            super().createIndex()

    assert Renamed(TRAIN).getCatIds(catNms=["DOG"]) == [18]
    by_hand = onecopy.COCO()
    by_hand.dataset = json.loads(TRAIN.read_bytes())
    by_hand.createIndex()
    coco = onecopy.COCO(str(TRAIN))
    assert whole(by_hand) == whole(coco)
    assert isinstance(coco, COCO)
    assert isinstance(coco.imgToAnns, collections.defaultdict)
    with (tmp_path / "dump.json").open("w") as file:
        json.dump(coco.dataset, file)
    assert (tmp_path / "dump.json").read_text() == json.dumps(by_hand.dataset)


def test_edits_reach_spawned_workers_and_no_other_user():
    coco = onecopy.COCO(TRAIN)
    for annotation in coco.anns.values():
        annotation["area"] = 1
    dataset = Calls(1, lambda _: sum(a["area"] for a in coco.loadAnns(coco.getAnnIds())))
    assert list(onecopy.DataLoader(dataset, None, num_workers=1, multiprocessing_context="spawn")) == [
        len(COCO(TRAIN).anns)
    ]
    assert whole(onecopy.COCO(TRAIN)) == whole(COCO(TRAIN))


def test_reading_by_every_route_keeps_memory_flat(tmp_path):
    records = [
        {"id": i, "image_id": i // 4, "category_id": i % 50, "bbox": [i + 0.5] * 40} for i in range(80_000)
    ]
    path = write_coco(tmp_path, [{"id": i, "file_name": f"é{i}"} for i in range(20_000)], records)
    code = """
        import sys, onecopy
        from onecopy._os.memory import private_memory
        coco = onecopy.COCO(sys.argv[1])
        before = private_memory()
        count = sum(len(coco.loadAnns(coco.getAnnIds(i))) + len(coco.imgToAnns[i]) for i in coco.imgs)
        count += sum(1 for _ in coco.dataset["annotations"]) + sum(1 for _ in coco.imgs.values())
        print(count + sum(map(len, coco.catToImgs.values())), private_memory() - before)
    """
    count, gained = map(int, run_python(code, path).split())
    assert count == 340_000
    assert gained < 3 << 20


def test_queries_work_without_pycocotools_and_the_rest_says_what_to_install(tmp_path):
    code = """
        import sys
        sys.modules["pycocotools"] = None
        import onecopy
        coco = onecopy.COCO(sys.argv[1])
        try:
            coco.loadRes([])
        except ImportError as error:
            print(coco.getImgIds(), error)
    """
    output = run_python(code, write_coco(tmp_path, [{"id": 5}]))
    assert output.startswith("[5] loadRes")
    assert "pip install pycocotools" in output
