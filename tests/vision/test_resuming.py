"""A state from mid-epoch gives the rest of that epoch, or an error, or the whole epoch if that is allowed."""

import json
import pickle
import zlib

import numpy as np
import pytest
import torch
from torch.utils import data

import onecopy
from onecopy import vision


def make(dataset, **options):
    return vision.Pipeline(dataset, **{"batch_size": 4, "output": "numpy", **options})


def order_of(batches):
    return [batch.indices.tolist() for batch in batches]


def state_after(pipeline, steps):
    running = iter(pipeline)
    for _ in range(steps):
        next(running)
    return json.loads(json.dumps(pipeline.state_dict()))


def resumed(pipeline, state):
    pipeline.load_state_dict(state)
    return order_of(pipeline)


def sharded(rank, seed=0):
    return {"sampler": data.DistributedSampler(range(23), 2, rank, seed=seed), "rank": rank, "world_size": 2}


# What is saved, what loads it, and what the error says. "rows" stands for a subset.
MISMATCHES = {
    "batch size": ({}, {"batch_size": 5}, "batch_size=4, and this pipeline has batch_size=5"),
    "seed": ({"shuffle": True}, {"shuffle": True, "seed": 1}, "seed=0, and this pipeline has seed=1"),
    "ranks": ({}, {"rank": 0, "world_size": 2}, "world_size=1, and this pipeline has world_size=2"),
    "weights": ({}, {"weights": [1] * 23}, "is_weighted=False"),
    "split": ({"rows": range(12)}, {"rows": range(11, 23)}, "other ones or in another order"),
    "a sampler now": ({}, {"sampler": range(22, -1, -1)}, "with no sampler, and this pipeline has one"),
    "a sampler then": ({"sampler": range(22, -1, -1)}, {}, "with a sampler, and this pipeline has none"),
    "order": ({"sampler": range(23)}, {"sampler": range(22, -1, -1)}, "gives epoch 0 another order"),
    "shorter": ({"sampler": range(23)}, {"sampler": range(3)}, "gives epoch 0 another order"),
    "batching": (
        {"batch_sampler": [[0], [1], [2], [3, 4, 5]], "batch_size": 1},
        {"batch_sampler": [[0, 1], [2, 3], [4], [5]], "batch_size": 1},
        "batch_sampler gives epoch 0 another order",
    ),
    "sampler's seed": (
        sharded(0),
        sharded(1, seed=5),
        "sampler.seed=0, and this pipeline has sampler.seed=5",
    ),
    "another rank's": (
        {"sampler": range(12), "rank": 0, "world_size": 2},
        {"sampler": range(11, 23), "rank": 1, "world_size": 2},
        "rank 1 loads the state of rank 0",
    ),
}


def pipeline_for(dataset, given, **more):
    options = {**given, **more}
    return make(data.Subset(dataset, options.pop("rows")) if "rows" in options else dataset, **options)


@pytest.mark.parametrize("name", MISMATCHES)
def test_a_mismatch_is_refused_or_restarts_the_epoch(dataset, name):
    saving, loading, message = MISMATCHES[name]
    state = state_after(pipeline_for(dataset, saving), 2)
    with pytest.raises(onecopy.InputError, match=f"{message}.*on_resume_mismatch"):
        resumed(pipeline_for(dataset, loading), state)
    with pytest.warns(RuntimeWarning, match=f"starts anew: .*{message}") as said:
        found = resumed(pipeline_for(dataset, loading, on_resume_mismatch="restart"), state)
    assert (found, len(said)) == (order_of(pipeline_for(dataset, loading)), 1)


@pytest.mark.parametrize("name", MISMATCHES)
def test_a_state_from_after_the_last_batch_suits_any_pipeline(dataset, name):
    saving, loading, _ = MISMATCHES[name]
    first, second, fresh = (pipeline_for(dataset, each) for each in (saving, loading, loading))
    assert resumed(second, state_after(first, len(first))) == []
    found = order_of(second)
    fresh.set_epoch(1)
    assert found == order_of(fresh)


def test_an_endless_pipeline_goes_from_such_a_state_into_the_next_epoch(dataset):
    second = make(dataset, batch_size=2, endless=True)
    second.load_state_dict(state_after(make(dataset, endless=True), 6))
    assert next(iter(second)).indices.tolist() == [0, 1]
    assert (second.state_dict()["epoch"], second.state_dict()["step"]) == (1, 1)


def test_the_variable_allows_a_restart_unless_the_option_forbids_it(dataset, monkeypatch):
    state = state_after(make(dataset), 2)
    monkeypatch.setenv("ONECOPY_ON_RESUME_MISMATCH", "restart")
    with pytest.warns(RuntimeWarning, match="starts anew"):
        assert len(resumed(make(dataset, batch_size=1), state)) == 23
    with pytest.raises(onecopy.InputError, match="cannot resume"):
        resumed(make(dataset, batch_size=1, on_resume_mismatch="raise"), state)
    with pytest.raises(onecopy.Error, match="on_resume_mismatch must be"):
        make(dataset, on_resume_mismatch="warn")


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"shuffle": True},
        lambda: sharded(1) | {"on_resume_mismatch": "restart"},
        lambda: {"sampler": data.RandomSampler(range(23))},
        lambda: {"batch_sampler": data.BatchSampler(sharded(1)["sampler"], 3, False), "batch_size": 1},
    ],
)
def test_the_state_of_rank_0_resumes_every_rank_under_torchs_samplers(dataset, options):
    first, second, whole = (make(dataset, **options() | {"rank": r, "world_size": 2}) for r in (0, 1, 1))
    assert resumed(second, state_after(first, 1)) == order_of(whole)[1:]


def test_a_rank_whose_own_order_fits_restarts_with_those_that_cannot_tell(dataset):
    options = {"sampler": range(12), "rank": 0, "world_size": 2}
    state = state_after(make(dataset, **options), 1)
    assert len(resumed(make(dataset, **options), state)) == 2
    with pytest.warns(RuntimeWarning, match="all ranks must restart together"):
        assert len(resumed(make(dataset, **options, on_resume_mismatch="restart"), state)) == 3


def test_an_order_that_differs_only_late_is_noticed(dataset):
    start = [0] * 2000
    state = state_after(make(dataset, sampler=start + [1] * 1000, batch_size=500), 5)
    with pytest.raises(onecopy.InputError, match="another order"):
        resumed(make(dataset, sampler=start + [2] * 1000, batch_size=500), state)


def test_an_iterator_that_was_made_before_a_refused_state_gives_no_batch(dataset):
    def pipeline():
        return make(
            dataset, sampler=data.RandomSampler(range(23), generator=torch.Generator().manual_seed(0))
        )

    first, second = pipeline(), pipeline()
    order_of(first), order_of(first)
    waiting = iter(second)
    second.load_state_dict(state_after(first, 1))
    with pytest.raises(onecopy.InputError, match="no generator of its own"):
        next(waiting)
    assert list(waiting) == []


def test_ranks_that_are_counted_after_the_state_was_loaded_are_a_mismatch(dataset, monkeypatch):
    pipeline = make(dataset)
    pipeline.load_state_dict(state_after(make(dataset), 2))
    saved = pickle.dumps(pipeline)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    for each in (pipeline, pickle.loads(saved)):
        with pytest.raises(onecopy.InputError, match="world_size=1, and this pipeline has world_size=2"):
            iter(each)


def test_a_samplers_state_in_the_form_of_release_0_1_is_still_checked(dataset):
    keys = np.arange(23, dtype=np.uint64) * np.uint64(2**32 + 1)
    state = {
        "kind": "onecopy.vision.Pipeline",
        "version": 1,
        "epoch": 0,
        "step": 5,
        "layout": {"samples": 23, "batch_size": 4, "seed": 0, "drop_last": False, "world_size": 1},
        "sampler": [0, zlib.crc32(keys.tobytes())],
    }
    assert resumed(make(dataset, sampler=range(23)), state) == [[20, 21, 22]]
    with pytest.raises(onecopy.InputError, match="another order"):
        resumed(make(dataset, sampler=range(22, -1, -1)), state)
    assert resumed(make(dataset, sampler=range(22, -1, -1)), state | {"step": 6}) == []
