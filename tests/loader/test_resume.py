import io
import itertools
import json
import random
import time
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import RandomSampler, StatefulDistributedSampler

import onecopy
from onecopy._loader.worker.dataloader import fingerprint_of
from sample_datasets import (
    BufferedStream,
    Calls,
    Drawing,
    StatefulStream,
    Stream,
    UnrepeatableStream,
    draws,
    indices_of,
    log_to,
)
from support import exact
from systems import few_on_windows


class PythonShuffle:
    def __len__(self):
        return 20

    def __iter__(self):
        return iter(random.sample(range(20), 20))


ORDERS = {
    "sequential": lambda: {},
    "shuffle": lambda: {"shuffle": True},
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(5)},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler(range(1, 21), 20)},
    "python": lambda: {"sampler": PythonShuffle()},
    "distributed": lambda: {"sampler": data.DistributedSampler(range(20), 2, 1)},
    "stateful sampler": lambda: {"sampler": StatefulDistributedSampler(range(20), 2, 1)},
    "stateful iterator": lambda: {
        "sampler": RandomSampler(range(20), generator=torch.Generator().manual_seed(6))
    },
}


def through_json(state):
    return json.loads(json.dumps(state))


@settings(max_examples=few_on_windows(40))
@given(
    st.sampled_from(list(ORDERS)),
    st.integers(0, 7),
    st.integers(0, 2),
    st.integers(0, 2),
    st.sampled_from(["raise", "skip"]),
)
def test_map_style_resumes_with_any_number_of_workers(order, stop, workers_before, workers_after, on_error):
    first = onecopy.DataLoader(
        Drawing(20), 3, num_workers=workers_before, on_error=on_error, **ORDERS[order]()
    )
    list(first)
    if hasattr(first.sampler, "set_epoch"):
        first.sampler.set_epoch(4)
    batches = iter(first)
    if stop:
        draws()
    stop = min(max(stop, order == "stateful sampler"), len(first))
    for _ in range(stop):
        next(batches)
        draws()
    state = through_json(first.state_dict())
    rest = exact(list(batches))

    second = onecopy.DataLoader(
        Drawing(20), 3, num_workers=workers_after, on_error=on_error, **ORDERS[order]()
    )
    second.load_state_dict(state)
    trainers_state = torch.get_rng_state(), random.getstate()
    assert exact(list(second)) == rest
    assert torch.equal(torch.get_rng_state(), trainers_state[0])
    assert random.getstate() == trainers_state[1]
    assert len(list(second)) == len(first)


@settings(max_examples=few_on_windows(20))
@given(
    st.sampled_from([Stream, StatefulStream, BufferedStream]),
    st.integers(0, 9),
    st.integers(0, 3),
    st.sampled_from([1, 3]),
)
def test_stream_resumes_twice_over(kind, stop, workers, every):
    def make():
        return onecopy.DataLoader(kind(25), 3, num_workers=workers, snapshot_every_n_steps=every)

    torch.manual_seed(0)
    expected = exact(list(make()))
    torch.manual_seed(0)
    found, state = [], {}
    for count in (stop, 2, 100):
        loader = make()
        loader.load_state_dict(state)
        found += itertools.islice(iter(loader), min(count, len(expected[1]) - len(found)))
        state = through_json(loader.state_dict())
    assert exact(found) == expected


@pytest.mark.parametrize(("kind", "checked"), [(Drawing, 0), (StatefulStream, 16 * 2)])
def test_only_samples_that_check_a_stream_are_loaded_again_and_the_rest_is_torchdatas(
    tmp_path, kind, checked
):
    def rest(loader_class, log):
        first = loader_class(kind(300), 2, num_workers=2)
        done = indices_of(itertools.islice(first, 100))
        file = io.BytesIO()
        torch.save(first.state_dict(), file)
        second = loader_class(kind(300, log_to(log)), 2, num_workers=2)
        second.load_state_dict(
            torch.load(io.BytesIO(file.getvalue()), weights_only=loader_class is onecopy.DataLoader)
        )
        return done, indices_of(second)

    done, resumed = rest(onecopy.DataLoader, tmp_path / "ours")
    assert (done, resumed) == rest(StatefulDataLoader, tmp_path / "theirs")
    loaded = sorted(map(int, (tmp_path / "ours").read_text().split()))
    assert sorted(set(loaded) - set(done)) == sorted(resumed)
    assert len(loaded) == len(resumed) + checked


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("order", ["generator", "stateful sampler"])
@pytest.mark.parametrize("stop", [2, None])
def test_later_epochs_are_those_of_an_unbroken_run(persistent, order, stop):
    def make():
        options = {"generator": torch.Generator().manual_seed(1), **ORDERS[order]()}
        return onecopy.DataLoader(Drawing(20), 3, num_workers=1, persistent_workers=persistent, **options)

    unbroken, first, second = make(), make(), make()
    expected = [batch for _ in range(3) for batch in unbroken]
    found = list(first) + list(itertools.islice(first, stop))
    second.load_state_dict(first.state_dict())
    found += [batch for _ in range(2 if stop else 1) for batch in second]
    assert exact(found) == exact(expected)


def test_endless_sampler_resumes_at_step_30000():
    class Endless:
        def __iter__(self):
            generator = torch.Generator().manual_seed(3)
            while True:
                yield from torch.randperm(1000, generator=generator).tolist()

    first, second = (
        onecopy.DataLoader(range(1000), None, sampler=Endless(), num_workers=w, seeding="worker")
        for w in (0, 2)
    )
    batches = iter(first)
    assert len(list(itertools.islice(batches, 30_000))) == 30_000
    second.load_state_dict(first.state_dict())
    assert list(itertools.islice(second, 50)) == list(itertools.islice(batches, 50))


def test_out_of_order_epoch_resumes_with_just_what_is_missing():
    first = onecopy.DataLoader(
        Drawing(30, lambda index: time.sleep(index == 0)), num_workers=2, in_order=False
    )
    done = indices_of(itertools.islice(first, 10))
    second = onecopy.DataLoader(Drawing(30))
    second.load_state_dict(first.state_dict())
    assert 0 not in done
    assert sorted(done + indices_of(second)) == list(range(30))


def shuffled(seed):
    return np.random.default_rng(seed).permutation(60)


class Forgetful(PythonShuffle):
    """Its state holds how far it has come, but not its order."""

    done = 0

    def __iter__(self):
        for index in random.SystemRandom().sample(range(60), 60)[self.done :]:
            self.done += 1
            yield index

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class WithState(Drawing):
    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


# Each makes the arguments of the loader of run 0 or 1.
MISMATCHES = {
    "does not repeat its order": lambda run: {"sampler": shuffled(run).tolist()},
    "began with the indices": lambda run: {"sampler": shuffled(run)},
    "Seed it": lambda run: {
        "dataset": Calls(60, lambda key: {"index": int(key)}),
        "sampler": list(map(str, shuffled(run))),
    },
    "a state_dict that holds its order": lambda run: {"sampler": Forgetful(), "num_workers": 1},
    "sampler.seed=0, and this loader has sampler.seed=1": lambda run: {
        "sampler": data.DistributedSampler(range(60), 1, 0, seed=run)
    },
    "batch_size=4, and this loader has batch_size=5": lambda run: {"batch_size": 4 + run},
    "for each of 2 workers": lambda run: {"dataset": WithState(60), "num_workers": 2 - run},
    "replayed its stream": lambda run: {"dataset": UnrepeatableStream(60)},
    "got other data": lambda run: {"dataset": UnrepeatableStream(60), "num_workers": 2},
}


@pytest.mark.parametrize("problem", MISMATCHES)
def test_resume_that_would_miss_or_repeat_samples_is_refused_or_starts_the_epoch_anew(problem, monkeypatch):
    def loader(run, state=None, **options):
        made = onecopy.DataLoader(
            **{"dataset": Drawing(60), "batch_size": 4, **MISMATCHES[problem](run)}, **options
        )
        made.load_state_dict(state or {})
        return made

    first = loader(0)
    assert len(list(itertools.islice(first, 3))) == 3
    state = through_json(first.state_dict())
    with pytest.raises(onecopy.InputError, match=f"{problem}.* ONECOPY_ON_RESUME_MISMATCH=restart"):
        iter(loader(1, state))
    with pytest.warns(RuntimeWarning, match=f"starts anew: .*{problem}"):
        assert sorted(indices_of(loader(1, state, on_resume_mismatch="restart"))) == list(range(60))
    monkeypatch.setenv("ONECOPY_ON_RESUME_MISMATCH", "restart")
    with pytest.warns(RuntimeWarning, match="starts anew"):
        iter(loader(1, state))


@pytest.mark.parametrize("problem", MISMATCHES)
@pytest.mark.parametrize("steps", [0, 100])
def test_state_from_between_epochs_is_never_refused(problem, steps):
    first, second = (
        onecopy.DataLoader(**{"dataset": Drawing(60), "batch_size": 4, **MISMATCHES[problem](run)})
        for run in (0, 1)
    )
    list(itertools.islice(iter(first), steps))
    second.load_state_dict(first.state_dict())
    found = sorted(indices_of(second))
    assert found == ([] if steps and isinstance(second.sampler, Forgetful) else list(range(60)))


@pytest.mark.parametrize("workers", [0, 2])
def test_stream_whose_state_leaves_out_a_buffer_resumes_whole(workers):
    first, second = (onecopy.DataLoader(BufferedStream(200), 2, num_workers=workers) for _ in range(2))
    done = indices_of(itertools.islice(first, 60))
    second.load_state_dict(through_json(first.state_dict()))
    assert sorted(done + indices_of(second)) == list(range(200))


@pytest.mark.parametrize("workers", [0, 1])
def test_stream_that_cannot_be_replayed_resumes_if_told_to(workers):
    first, second = (
        onecopy.DataLoader(UnrepeatableStream(60), 4, num_workers=workers, on_replay_mismatch="continue")
        for _ in range(2)
    )
    next(iter(first))
    second.load_state_dict(first.state_dict())
    with pytest.warns(RuntimeWarning, match="Samples may be lost or repeated"):
        assert len(list(second)) == 14


@pytest.mark.parametrize("kind", [Drawing, Stream])
def test_workers_that_are_seeded_once_do_not_repeat_their_draws_after_a_resume(kind):
    def resumed(earlier=None):
        loader = onecopy.DataLoader(kind(20), 2, num_workers=2, seeding="worker", persistent_workers=True)
        loader.load_state_dict(earlier.state_dict() if earlier is not None else {})
        return loader

    first = resumed()
    batches = [*first, *itertools.islice(first, 4)]
    second = resumed(first)
    batches += [*second, *second, *resumed(second)]
    assert len({draw for batch in batches for draw in batch["draws"][:, 0].tolist()}) == 80


def test_fingerprints_that_checkpoints_hold_never_change():
    batch = {
        "image": torch.arange(9000.0).reshape(3, -1),
        "boxes": [np.eye(2), np.float32(2)],
        "meta": types.SimpleNamespace(id=3),
    }
    assert fingerprint_of(batch) == 1137433763
    name = "same"
    assert (
        fingerprint_of([name, name])
        == fingerprint_of([name, "".join(name)])
        != fingerprint_of([name, "sane"])
    )
    assert len({fingerprint_of(torch.full((2,), n, dtype=torch.bfloat16)) for n in range(3)}) == 3
    assert fingerprint_of([iter([1]), (n for n in ()), 1]) != fingerprint_of([iter([1]), (n for n in ()), 2])


def test_state_that_does_not_fit_is_refused_with_both_values():
    loader = onecopy.DataLoader(range(10), 2)
    next(iter(loader))
    state = loader.state_dict()
    refusals = [
        (onecopy.DataLoader(range(10), 5), state, "batch_size=2, and this loader has batch_size=5"),
        (onecopy.DataLoader(range(11), 2), state, r"=10, and this loader has len\(dataset\)=11"),
        (loader, {**state, "version": 9}, "version 9, and this onecopy reads version 1"),
        (loader, {"version": 1}, "damaged"),
        (loader, StatefulDataLoader(range(10)).state_dict(), "not a state of onecopy.DataLoader"),
    ]
    for other, wrong, message in refusals:
        with pytest.raises(onecopy.Error, match=message):
            other.load_state_dict(wrong)


def test_unstarted_and_empty_states_start_an_epoch():
    loader = onecopy.DataLoader(range(4), None)
    for state in (loader.state_dict(), {}):
        next(iter(loader))
        loader.load_state_dict(state)
        assert list(loader) == [0, 1, 2, 3]


RELEASED = {
    "map": lambda: onecopy.DataLoader(Drawing(20), 3, shuffle=True, num_workers=2),
    "stream": lambda: onecopy.DataLoader(Stream(20), 3),
}


@pytest.mark.parametrize("name", RELEASED)
def test_checkpoint_of_version_1_still_resumes(name):
    saved = json.loads(Path(__file__).with_name("checkpoints_1.json").read_text())[name]
    loader = RELEASED[name]()
    loader.load_state_dict(saved["state"])
    assert [[batch["index"].tolist(), batch["draws"].tolist()] for batch in loader] == saved["rest"]


def test_sampler_with_a_state_is_iterated_once_an_epoch():
    class Counting(StatefulDistributedSampler):
        calls = 0

        def __iter__(self):
            self.calls += 1
            return super().__iter__()

    loader = onecopy.DataLoader(range(20), 3, sampler=Counting(range(20), 1, 0), num_workers=1)
    assert (len(list(loader)), loader.sampler.calls) == (7, 1)


def test_state_dict_that_needs_arguments_is_not_called():
    class Other(StatefulStream):
        def state_dict(self, num_samples):
            raise AssertionError

    assert sorted(indices_of(onecopy.DataLoader(Other(9), 2, num_workers=1))) == list(range(9))


def as_rank(rank, world_size, make_sampler, state=None, steps=None, dataset=range(240), **options):
    """The indices of one rank, and its state after them."""
    torch.distributed.init_process_group("fake", rank=rank, world_size=world_size, store=FakeStore())
    try:
        torch.manual_seed(rank)
        loader = onecopy.DataLoader(dataset, 4, sampler=make_sampler(rank), **options)
        if state:
            loader.load_state_dict(state)
        return [int(i) for batch in itertools.islice(loader, steps) for i in batch], loader.state_dict()
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("kind", [data.DistributedSampler, StatefulDistributedSampler])
@pytest.mark.parametrize(("before", "after", "steps"), [(2, 4, 10), (3, 1, 10), (2, 4, 7), (1, 4, 5)])
def test_another_number_of_ranks_finishes_the_epoch(kind, before, after, steps):
    first = [as_rank(rank, before, lambda _: kind(range(240)), steps=steps) for rank in range(before)]
    more = [as_rank(rank, after, lambda _: kind(range(240)), first[0][1], 2) for rank in range(after)]
    rest = [as_rank(rank, after, lambda _: kind(range(240)), more[0][1]) for rank in range(after)]
    assert sorted(index for indices, _ in first + more + rest for index in indices) == list(range(240))


def test_another_number_of_ranks_is_refused_where_the_rest_cannot_be_divided():
    _, state = as_rank(0, 2, lambda rank: range(rank, 240, 2), steps=10)
    with pytest.raises(onecopy.InputError, match="by 2 ranks, and there are now 4"):
        as_rank(1, 4, lambda rank: range(rank, 240, 4), state)
    _, state = as_rank(0, 2, lambda _: data.DistributedSampler(range(240)), steps=10)
    with pytest.raises(onecopy.InputError, match="cannot divide the 80 samples"):
        as_rank(1, 3, lambda _: data.DistributedSampler(range(240)), state)


class ShuffledShard:
    def __init__(self, rank):
        self.rank = rank

    def __iter__(self):
        return iter((torch.randperm(120) * 2 + self.rank).tolist())


class Numbers(data.IterableDataset):
    def __iter__(self):
        return iter(range(240))


def test_another_ranks_state_is_refused_where_it_would_change_this_ranks_order():
    def shard(rank):
        return range(rank, 240, 2)

    assert as_rank(1, 2, shard, as_rank(0, 2, shard, steps=10)[1])[0] == list(range(81, 240, 2))
    with pytest.raises(onecopy.InputError, match="rank 1 loads the loader state of rank 0, and its sampler"):
        as_rank(1, 2, ShuffledShard, as_rank(0, 2, ShuffledShard, steps=10)[1])
    _, state = as_rank(0, 2, lambda _: None, steps=10, dataset=Numbers())
    with pytest.raises(onecopy.InputError, match="which read another stream"):
        as_rank(1, 2, lambda _: None, state, dataset=Numbers())


def test_ranks_start_anew_together():
    _, state = as_rank(0, 2, ShuffledShard, steps=10)
    with pytest.warns(RuntimeWarning, match="must keep in step"):
        found = [as_rank(rank, 2, ShuffledShard, state, on_resume_mismatch="restart")[0] for rank in range(2)]
    assert sorted(found[0] + found[1]) == list(range(240))


@pytest.mark.parametrize("has_generator", [False, True])
def test_ranks_that_load_one_state_keep_their_own_draws(has_generator):
    def sampler(rank):
        generator = torch.Generator().manual_seed(rank) if has_generator else None
        return data.RandomSampler(range(240), generator=generator)

    _, state = as_rank(0, 2, sampler, steps=10)
    with pytest.warns(RuntimeWarning, match="rank 1 loads the loader state of rank 0"):
        zero, one = (as_rank(rank, 2, sampler, state)[0] for rank in range(2))
    assert len(zero) == len(one) == 200
    assert sum(a == b for a, b in zip(zero, one, strict=True)) < 10


class Wrapping:
    def __init__(self, name, inner):
        self.inner = lambda: inner
        setattr(self, name, [inner] if name == "parts" else inner)

    def __iter__(self):
        return iter(self.inner())


@pytest.mark.parametrize("name", ["batch_sampler", "base", "parts"])
def test_generator_behind_a_wrapping_sampler_is_saved(name):
    def make():
        shuffle = data.RandomSampler(range(20), generator=torch.Generator().manual_seed(1))
        return onecopy.DataLoader(
            range(20), batch_sampler=Wrapping(name, data.BatchSampler(shuffle, 3, False))
        )

    first, second = make(), make()
    list(first)
    batches = iter(first)
    next(batches)
    second.load_state_dict(through_json(first.state_dict()))
    assert exact([*second, *second]) == exact([*batches, *first])
