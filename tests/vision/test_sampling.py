"""torch's samplers, weights, subsets and several datasets."""

import collections
import itertools
import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data

import onecopy
from onecopy import vision
from sample_coco import draw_coco, write_coco


def order_of(batches):
    return [batch.indices.tolist() for batch in batches]


def flat(batches):
    return [index for batch in order_of(batches) for index in batch]


class Forever(data.Sampler):
    """As mmengine's InfiniteSampler, it has a length and no end."""

    def __iter__(self):
        while True:
            yield random.randrange(12) + int(np.random.randint(12))

    def __len__(self):
        return 23


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"sampler": [5, 5, -1, 0, 22], "batch_size": 2},
        lambda: {"sampler": torch.tensor([3, 1, 2]), "batch_size": 2, "drop_last": True},
        lambda: {"sampler": data.DistributedSampler(range(23), 3, 1), "batch_size": 3},
        lambda: {
            "sampler": data.RandomSampler(range(23), True, 3000, torch.Generator().manual_seed(1)),
            "batch_size": 500,
        },
        lambda: {"batch_sampler": [[4], [9, 8, 7], [1, 2]]},
        lambda: {"batch_sampler": data.BatchSampler(data.DistributedSampler(range(23), 2, 0), 5, False)},
    ],
)
def test_a_sampler_gives_the_batches_that_it_gives_torch(dataset, make):
    options = make()
    theirs, ours = data.DataLoader(range(23), **options), vision.Pipeline(dataset, **make())
    for epoch in range(2):
        sampler = options.get("sampler", getattr(options.get("batch_sampler"), "sampler", None))
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        assert (len(ours), order_of(ours)) == (len(theirs), [batch.tolist() for batch in theirs])


@pytest.mark.parametrize(
    "make",
    [
        Forever,
        lambda: data.RandomSampler(range(23), True, 2500),
        lambda: data.WeightedRandomSampler([1] * 23, 2500),
    ],
)
def test_a_sampler_on_the_global_generators_resumes_and_leaves_them_alone(dataset, make):
    def pipeline(**options):
        return vision.Pipeline(
            dataset, [vision.Mosaic(8)], sampler=make(), batch_size=100, output="numpy", **options
        )

    def content(batches, count):
        return [batch.images.tobytes() for batch in itertools.islice(batches, count)]

    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    whole, first, second = content(pipeline(threads=1), 25), pipeline(), pipeline()
    assert states == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    torch.rand(random.randint(1, 9))
    content(first, 22)
    second.load_state_dict(first.state_dict())
    assert content(second, 3) == whole[22:]
    assert whole[0] not in (
        content(second, 1)[0],
        content(pipeline(seed=1), 1)[0],
        content(pipeline(rank=1, world_size=2), 1)[0],
    )


def test_the_samplers_own_set_epoch_chooses_the_epoch(dataset):
    sampler = data.DistributedSampler(range(23), 1, 0)
    pipeline = vision.Pipeline(dataset, sampler=sampler)
    for epoch in (5, 6, 2):
        sampler.set_epoch(epoch)
        expected = list(sampler)
        assert (flat(pipeline), pipeline.state_dict()["epoch"]) == (expected, epoch + 1)


def test_an_index_that_comes_twice_is_transformed_anew(dataset):
    steps = [vision.RandomAffine(90)]
    pipelines = [vision.Pipeline(dataset, steps, sampler=[3, 3], rank=rank, world_size=2) for rank in (0, 1)]
    pipelines.append(vision.Pipeline(data.Subset(dataset, [3, 3]), steps))
    pipelines.append(vision.Pipeline(dataset, steps, weights=np.arange(23) == 3))
    counts = [
        len({batch.matrices.numpy().tobytes() for each in some for batch in each})
        for some in (pipelines[:2], pipelines[2:3], pipelines[3:])
    ]
    assert counts == [4, 2, 23]


def test_a_sampler_skips_bad_images_and_keeps_the_ranks_in_step(dataset, tmp_path):
    (tmp_path / "4.png").unlink()
    with pytest.warns(RuntimeWarning, match="skipped"):
        assert flat(vision.Pipeline(dataset, sampler=[2, 4, 6], on_error="skip", rank=0, world_size=2)) == [
            2,
            6,
            6,
        ]


def test_weights_are_the_chances_and_ranks_share_the_draws(dataset):
    weights = [0, 1, 3] + [0] * 19 + [4]
    ranks = [
        vision.Pipeline(dataset, weights=weights, batch_size=12, rank=rank, world_size=2) for rank in (0, 1)
    ]
    epochs = [flat(each) for _ in range(40) for each in ranks]
    assert {len(each) for each in epochs} == {12}
    assert epochs[0] != epochs[1] != epochs[2]
    assert collections.Counter(itertools.chain(*epochs)) == pytest.approx({1: 120, 2: 360, 22: 480}, abs=45)


def test_subsets_and_concatenations_nest(dataset, tmp_path):
    (other := tmp_path / "other").mkdir()
    second = vision.Detection(draw_coco(other, 5), other)
    train, held_out = data.random_split(dataset, [20, 3])
    assert flat(vision.Pipeline(held_out)) == held_out.indices
    assert sorted(flat(vision.Pipeline(train, shuffle=True, batch_size=3))) == sorted(train.indices)
    both = data.Subset(data.ConcatDataset([held_out, second]), [7, 0, -2])
    batches = list(vision.Pipeline([both, second], sampler=range(4)))
    assert flat(batches) == [27, held_out.indices[0], 26, 23]
    assert [batch.image_ids[0] for batch in batches] == [each["id"] for each in (*both, second[0])]
    assert [batch.paths[0].startswith(str(other)) for batch in batches] == [True, False, True, True]


def named(folder, names, keypoints=()):
    folder.mkdir()
    Image.new("RGB", (9, 9)).save(folder / "a.png")
    categories = [{"id": i, "name": name, "keypoints": keypoints} for i, name in enumerate(names)]
    annotations = [
        {"id": i, "image_id": 1, "category_id": i, "bbox": [1, 1, 2, 2], "keypoints": [1, 1, 2, 2, 2, 1]}
        for i in range(len(names))
    ]
    return vision.Detection(
        write_coco(folder, [{"id": 1, "file_name": "a.png"}], annotations, categories), folder
    )


def test_classes_of_several_datasets_are_matched_by_name(tmp_path):
    sets = [
        named(tmp_path / "a", ["cat", "dog"], ["left", "right"]),
        named(tmp_path / "b", ["eel", "cat"], ["left", "right"]),
    ]
    pipeline = vision.Pipeline(sets, [vision.RandomFlip(1)], batch_size=2, first_label=1, keypoints=True)
    [batch] = pipeline
    assert [each["name"] for each in pipeline.categories] == ["cat", "dog", "eel"]
    assert [each.tolist() for each in batch.labels] == [[1, 2], [3, 1]]
    assert batch.keypoints[1][:, :, 2].tolist() == [[1, 2], [1, 2]]
    with pytest.raises(onecopy.InputError, match="'cat' has other keypoints"):
        vision.Pipeline([sets[0], named(tmp_path / "c", ["cat"], ["top", "bottom"])], keypoints=True)
    with pytest.raises(onecopy.InputError, match="a name of its own"):
        vision.Pipeline([sets[0], named(tmp_path / "d", ["cat", "cat"])])
    with pytest.raises(onecopy.InputError, match=r"has instances, and .* has one label for each image"):
        vision.Pipeline([sets[0], vision.Records([{"file_name": "a.png", "label": 0}], tmp_path / "a")])


def test_sorting_by_aspect_deals_out_whole_batches(dataset):
    ranks = [
        vision.Pipeline(
            dataset, batch_size=4, group_by_aspect="sort", exactly_once=True, rank=rank, world_size=2
        )
        for rank in (0, 1)
    ]
    assert [len(each) for each in ranks] == [3, 3]
    assert flat(itertools.chain(*zip(*ranks, strict=True))) == sorted(
        range(23), key=lambda i: dataset[i]["height"] / dataset[i]["width"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": [0], "shuffle": True}, "cannot go with shuffle"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "cannot go with batch_size"),
        ({"sampler": [0, 23]}, "gives the index 23, and the dataset has 23 samples"),
        ({"sampler": [0, 2**70]}, "must give whole numbers"),
        ({"sampler": [0.5]}, "must give whole numbers"),
        ({"sampler": 5}, "must be iterable"),
        ({"batch_sampler": [0, 1]}, "where a list of indices must be"),
        ({"sampler": [], "endless": True}, "make no batch"),
        ({"sampler": iter([1]), "endless": True}, "gives one epoch only"),
        ({"weights": [1, 2]}, "Give one for each"),
        ({"weights": [1, -1] + [1] * 21}, r"weights\[1\] is -1"),
        ({"weights": [0] * 23}, "no sample any weight"),
        ({"group_by_aspect": "sort"}, "is for evaluation"),
        ({"mask_ratio": 4}, "is for masks='overlap'"),
    ],
)
def test_bad_sampling_is_explained(dataset, options, message):
    with pytest.raises(onecopy.Error, match=message):
        next(iter(vision.Pipeline(dataset, **options)))


def test_a_pipeline_made_before_the_launcher_spoke_is_shared_all_the_same(dataset, monkeypatch):
    pipeline = vision.Pipeline(dataset, shuffle=True)
    saved = pickle.dumps(pipeline)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    expected = flat(vision.Pipeline(dataset, shuffle=True))
    assert (len(pipeline), len(pipeline.sampler), flat(pipeline), flat(pickle.loads(saved))) == (
        12,
        12,
        expected,
        expected,
    )


def test_the_sampler_attribute_reaches_an_iterator_that_has_not_begun(dataset):
    pipeline = vision.Pipeline(dataset, shuffle=True, batch_size=4)
    epochs = [order_of(pipeline) for _ in range(5)]
    waiting = iter(pipeline)
    pipeline.sampler.set_epoch(2)
    assert (order_of(waiting), order_of(pipeline)) == (epochs[2], epochs[3])
    pipeline.set_epoch(1)
    next(iter(pipeline))
    for is_dropped in (False, True):
        state = pipeline.state_dict() | {"epoch": 1, "step": 1}
        pipeline.load_state_dict(state)
        waiting = iter(pipeline)
        pipeline.sampler.set_epoch(1)
        assert (order_of(pipeline if is_dropped else waiting), order_of(pipeline)) == (
            epochs[1][1:],
            epochs[2],
        )


def test_batch_moves_to_a_device(dataset):
    for output in ("torch", "numpy"):
        batch = next(iter(vision.Pipeline(dataset, batch_size=2, crowds=True, output=output)))
        moved = batch.to("meta")
        assert {each.device.type for each in (moved.images, *moved.boxes, *moved.labels, *moved.crowds)} == {
            "meta"
        }
        assert (moved.sizes is batch.sizes, moved.image_ids, moved.masks, batch.images.sum() > 0) == (
            True,
            [100, 101],
            None,
            True,
        )
