"""onecopy.DataLoader beside torch's own, on the same arguments."""

import collections
import inspect
import itertools
import os
import pickle
import random
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils import data

import onecopy
from accelerators import stand_in
from sample_datasets import (
    Calls,
    Drawing,
    DrawingMany,
    Stream,
    collate_with_note,
    draws,
    fail_at,
    indices_of,
    note_worker,
    sleep_for_ever_at,
)
from support import exact
from systems import WINDOWS, few_on_windows, needs_fork


class EagerSampler:
    """Draws when it is iterated, not at its first item."""

    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return iter(torch.randperm(self.length).tolist())


class EndlessSampler(EagerSampler):
    def __iter__(self):
        while True:
            yield from np.random.permutation(self.length)


def observe(loader_class, kind, length, bad, sampler, has_generator, stop_at, options, **extra):
    """Two epochs: every batch, every error, and what the trainer itself draws in between."""
    random.seed(1)
    np.random.seed(2)
    torch.manual_seed(3)
    options = dict(options, generator=torch.Generator().manual_seed(4) if has_generator else None)
    if sampler == "batches":
        options["batch_sampler"] = [list(range(start, length, 3)) for start in range(min(3, length))]
    elif sampler:
        options["sampler"] = sampler(length)
    seen = []
    try:
        loader = loader_class(kind(length, fail_at(bad)), **options, **extra)
        for _ in range(2):
            batches = iter(loader)
            for _ in range(stop_at):
                try:
                    seen.append(exact(next(batches, "end")))
                except KeyError as error:
                    seen.append(("KeyError", f"no sample {bad}" in str(error), str(error).partition("\n")[0]))
                seen.append(draws())
    except ValueError as error:
        seen.append(str(error).partition("<")[0])
    return seen


@pytest.mark.timeout(600)  # hundreds of forks of pytest's large process
@settings(max_examples=few_on_windows(60))
@given(
    st.sampled_from([Drawing, Drawing, DrawingMany, Stream]),
    st.integers(1, 14),
    st.integers(0, 30),
    st.sampled_from([None, None, None, None, EagerSampler, EndlessSampler, "batches"]),
    st.booleans(),
    st.sampled_from([2, 16]),
    st.fixed_dictionaries(
        {"num_workers": st.sampled_from([2, 0, 1, 3])},
        optional={
            "batch_size": st.sampled_from([None, 2, 3, 5]),
            "shuffle": st.booleans(),
            "drop_last": st.booleans(),
            "collate_fn": st.just(collate_with_note),
            "worker_init_fn": st.just(note_worker),
            "prefetch_factor": st.sampled_from([1, 3]),
            "persistent_workers": st.booleans(),
        },
    ),
)
def test_same_samples_order_errors_and_draws_as_torch(
    kind, length, bad, sampler, has_generator, stop_at, options
):
    case = kind, length, bad, sampler, has_generator, stop_at, options
    assert observe(onecopy.DataLoader, *case, seeding="worker") == observe(data.DataLoader, *case)


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=needs_fork)])
def test_other_start_methods_give_torchs_batches(method):
    options = {"num_workers": 2, "batch_size": 3, "shuffle": True, "persistent_workers": True}
    case = (
        Drawing,
        11,
        99,
        None,
        False,
        6,
        {**options, "collate_fn": collate_with_note, "worker_init_fn": note_worker},
    )
    ours = observe(onecopy.DataLoader, *case, seeding="worker", multiprocessing_context=method)
    assert ours == observe(data.DataLoader, *case)


def test_it_is_a_subclass_with_torchs_arguments_first():
    ours, theirs = (
        list(inspect.signature(c.__init__).parameters.values()) for c in (onecopy.DataLoader, data.DataLoader)
    )
    assert [(p.name, p.kind, p.default) for p in ours[: len(theirs)]] == [
        (p.name, p.kind, p.default) for p in theirs
    ]
    loader = onecopy.DataLoader(range(10), batch_size=3, num_workers=1, seeding="worker")
    assert isinstance(loader, data.DataLoader)
    assert all(hasattr(loader, parameter.name) for parameter in ours[1:] if parameter.name != "shuffle")
    assert len(loader) == len(iter(loader)) == len(list(pickle.loads(pickle.dumps(loader)))) == 4
    with pytest.raises(ValueError, match="should not be set"):
        loader.batch_size = 2


@pytest.mark.parametrize(
    "options", [{"seeding": "x"}, {"on_error": "x"}, {"stall_timeout": 0}, {"max_worker_memory": "1G"}]
)
def test_bad_option_is_named(options):
    with pytest.raises(onecopy.Error, match=next(iter(options))):
        onecopy.DataLoader([1], **options)


def test_batch_seeding_does_not_depend_on_workers_and_spares_the_trainer():
    def run(loader_class, workers):
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
        loader = loader_class(Drawing(12), batch_size=2, shuffle=True, num_workers=workers)
        return [exact(batch) for _ in range(2) for batch in loader], draws()

    batches, trainers_draws = run(onecopy.DataLoader, 0)
    assert run(onecopy.DataLoader, 1) == run(onecopy.DataLoader, 3) == (batches, trainers_draws)
    assert trainers_draws == run(data.DataLoader, 2)[1]
    every_draw = [draw for _, (_, (_, (*_, rows))) in batches for row in rows for draw in row]
    assert len(set(every_draw)) == 2 * 12 * 3


@pytest.mark.parametrize("kind", [Drawing, Stream])
def test_persistent_workers_draw_anew_each_epoch(kind):
    loader = onecopy.DataLoader(kind(6), batch_size=2, num_workers=2, persistent_workers=True)
    assert (
        len({draw for _ in range(3) for batch in loader for draw in batch["draws"].flatten().tolist()})
        == 3 * 6 * 3
    )


@pytest.mark.parametrize("kind", [Drawing, Stream])
def test_out_of_order_lets_fast_batches_pass_a_slow_one(kind):
    dataset = kind(20, lambda index: time.sleep(index == 0))
    found = indices_of(onecopy.DataLoader(dataset, num_workers=2, in_order=False))
    assert sorted(found) == list(range(20))
    assert found.index(0) > 5


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_timeout_raises_as_in_torch_and_names_the_sample():
    seconds = 30 if WINDOWS else 1  # as in torch, a worker's start counts
    loader = onecopy.DataLoader(
        Drawing(8, sleep_for_ever_at(5)), batch_size=2, num_workers=1, timeout=seconds, pin_memory=True
    )
    with pytest.raises(
        RuntimeError, match=rf"(?s)DataLoader timed out after {seconds} seconds.*index 5.*in hook"
    ):
        list(loader)


@pytest.mark.parametrize("workers", [0, 1])
def test_error_names_the_index(workers):
    with pytest.raises(KeyError, match="It came from the sample at index 5"):
        list(onecopy.DataLoader(Drawing(8, fail_at(5)), batch_size=4, num_workers=workers))


def test_error_in_worker_init_fn_reaches_the_trainer():
    with pytest.raises(ZeroDivisionError, match="in DataLoader worker process 0"):
        list(onecopy.DataLoader([1], num_workers=1, worker_init_fn=lambda worker_id: 1 / worker_id))


@pytest.mark.parametrize("kind", [Drawing, DrawingMany])
@pytest.mark.parametrize(("workers", "batch_size"), [(0, 1), (2, 1), (2, 3)])
def test_skipping_keeps_every_batch_full_with_the_samplers_own_indices(kind, workers, batch_size):
    loader = onecopy.DataLoader(
        kind(100, fail_at(0, 1, 2, 7)), batch_size, sampler=range(12), num_workers=workers, on_error="skip"
    )
    with pytest.warns(RuntimeWarning, match=r"skipped the sample at index \d: KeyError"):
        found = indices_of(loader)
    assert (len(found), set(found), loader.stats()["skipped"]) == (12, set(range(12)) - {0, 1, 2, 7}, 4)


def test_stream_that_can_go_on_skips_and_counts_to_its_very_end():
    class Mapped(Stream):
        def __iter__(self):
            return map(self.samples.__getitem__, range(6))

    loader = onecopy.DataLoader(Mapped(6, fail_at(1, 5)), batch_size=2, num_workers=1, on_error="skip")
    with pytest.warns(RuntimeWarning, match="skipped a sample"):
        assert (indices_of(loader), loader.stats()["skipped"]) == ([0, 2, 3, 4], 2)


def test_skipping_does_not_hide_that_nothing_loads_or_that_a_generator_died():
    for dataset in (Drawing(3, fail_at(0, 1, 2)), Stream(3, fail_at(1))):
        with pytest.raises(KeyError):
            list(onecopy.DataLoader(dataset, on_error="skip"))


Pair = collections.namedtuple("Pair", "left right")


def test_datapipes_are_shuffled_and_sharded_as_in_torch():
    def run(loader_class):
        torch.manual_seed(0)
        pipe = data.datapipes.iter.IterableWrapper(range(20)).shuffle().sharding_filter()
        loader = loader_class(pipe, batch_size=3, num_workers=2, shuffle=True, persistent_workers=True)
        return [batch.tolist() for _ in range(2) for batch in loader]

    assert run(onecopy.DataLoader) == run(data.DataLoader)


class Pinnable:
    def pin_memory(self):
        return threading.current_thread().name


def test_batches_go_through_torchs_pinning_on_a_thread():
    dataset = Calls(5, lambda index: Pair(index, [Pinnable()]))
    with stand_in():
        batches = list(onecopy.DataLoader(dataset, None, num_workers=1, pin_memory=True))
    assert batches == [Pair(index, ["onecopy-pin_0"]) for index in range(5)]


def test_nothing_is_pinned_on_apple_silicon():
    with stand_in("mps"), pytest.warns(UserWarning, match="MPS"):
        assert not any(batch.is_pinned() for batch in onecopy.DataLoader(range(4), pin_memory=True))


def seed_by_id(worker_id):
    random.seed(worker_id)


def test_seeds_of_worker_init_fn_hold_unless_batch_seeding_is_asked_for():
    def drawn(make, **options):
        dataset = Calls(6, lambda _: random.random())
        return list(make(dataset, None, num_workers=2, worker_init_fn=seed_by_id, **options))

    assert drawn(onecopy.DataLoader) == drawn(data.DataLoader) != drawn(onecopy.DataLoader, seeding="batch")


def test_dataset_with_its_own_generator_is_warned_about_unless_it_is_seeded(recwarn):
    dataset = Drawing(2, lambda _: dataset.transforms[0].rng.random())
    dataset.transforms = [Calls(1, None)]
    dataset.transforms[0].rng, dataset.unused = np.random.default_rng(0), random.Random(0)

    def seed_it(worker_id):
        dataset.transforms[0].rng = np.random.default_rng(data.get_worker_info().seed)

    list(onecopy.DataLoader(dataset, num_workers=1, worker_init_fn=seed_it))
    assert not recwarn.list
    with pytest.warns(
        RuntimeWarning, match=r"from dataset.transforms\[0\].rng, .* repeat each other's draws"
    ):
        list(onecopy.DataLoader(dataset, num_workers=1))


def test_change_between_epochs_is_seen_or_warned_about():
    dataset = Calls(1, lambda _: dataset.mosaic)
    dataset.mosaic = True
    fresh, persistent = (
        onecopy.DataLoader(dataset, None, num_workers=1, persistent_workers=p) for p in (False, True)
    )
    assert list(itertools.chain(fresh, persistent)) == [True, True]
    dataset.mosaic = False
    with pytest.warns(RuntimeWarning, match="dataset.mosaic changed, but persistent workers"):
        assert list(itertools.chain(fresh, persistent)) == [False, True]


def test_stats_show_waiting_and_memory():
    kept = []
    dataset = Calls(4, lambda _: kept.append(b"x" * (20 << 20)) or time.sleep(0.05) or 0)
    loader = onecopy.DataLoader(dataset, num_workers=2)
    list(loader)
    stats = loader.stats()
    assert (stats["batches"], stats["restarts"], stats["workers"]) == (4, 0, 2)
    assert stats["wait_seconds"] > 0.05
    most = (1000 if WINDOWS else 100) << 20  # a spawned worker has a torch of its own
    assert all(20 << 20 < size < most for size in stats["worker_memory"])


@needs_fork
def test_workers_read_an_open_archive_each_at_its_own_position(tmp_path):
    contents = [bytes([index]) * 20_000 for index in range(100)]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for index, content in enumerate(contents):
            archive.writestr(str(index), content)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        position = os.lseek(archive.fp.fileno(), 0, os.SEEK_CUR)
        dataset = Calls(2000, lambda index: archive.read(str(index % 100)) == contents[index % 100])
        assert all(batch.all() for batch in onecopy.DataLoader(dataset, 100, num_workers=2))
        assert os.lseek(archive.fp.fileno(), 0, os.SEEK_CUR) == position


def test_loading_off_the_main_thread_leaves_the_generators_alone_unless_asked():
    dataset = Calls(2, lambda _: random.random())
    with ThreadPoolExecutor(1) as thread:
        random.seed(1)
        drawn = thread.submit(list, onecopy.DataLoader(dataset, None)).result()
        random.seed(1)
        assert drawn == [random.random(), random.random()]
        with pytest.warns(RuntimeWarning, match='pass seeding="worker"'):
            thread.submit(list, onecopy.DataLoader(dataset, seeding="batch")).result()
