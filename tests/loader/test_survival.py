"""Real workers, killed by real signals."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest
import torch

import onecopy
from accelerators import stand_in
from children import run_python
from onecopy._loader.trainer import exit_causes, stalls
from onecopy._os.linux.cgroups import cgroup_folders
from sample_datasets import (
    BufferedStream,
    Calls,
    Drawing,
    DrawingMany,
    StatefulStream,
    Stream,
    UnrepeatableStream,
    crash,
    descendants,
    indices_of,
    log_to,
    signal_at,
    sleep_for_ever_at,
)
from support import ROOT, exact
from systems import CRASHED, KILL, KILLED, WINDOWS, needs_fork, needs_linux, needs_signals


def run(dataset, epochs=1, **options):
    """The batches, the warnings and the loader."""
    torch.manual_seed(0)
    loader = onecopy.DataLoader(dataset, **{"batch_size": 3, "num_workers": 2, **options})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        batches = [batch for _ in range(epochs) for batch in loader]
    return batches, [str(w.message) for w in caught if w.category is RuntimeWarning], loader


@pytest.mark.parametrize("kind", [Drawing, DrawingMany, Stream, StatefulStream, BufferedStream])
@pytest.mark.parametrize("number", [KILL, signal.SIGSEGV])
def test_killed_worker_loses_no_sample_repeats_none_and_changes_none(tmp_path, kind, number):
    with stand_in():
        dataset = kind(40, signal_at(number, 0, 17, 39, once_in=tmp_path))
        batches, messages, loader = run(dataset, pin_memory=number == KILL)
        assert {batch["index"].is_pinned() for batch in batches} == {number == KILL}
    assert exact(batches) == exact(run(kind(40))[0])
    assert len(messages) == loader.stats()["restarts"] == 3
    assert all((KILLED if number == KILL else CRASHED) in message for message in messages)


@pytest.mark.parametrize("kind", [Drawing, Stream])
@pytest.mark.parametrize("seeding", ["batch", "worker"])
def test_persistent_worker_killed_in_a_later_epoch(tmp_path, kind, seeding):
    seen = []
    kill = signal_at(KILL, 16, once_in=tmp_path)
    options = {"epochs": 3, "persistent_workers": True, "seeding": seeding}
    batches, messages, _ = run(
        kind(40, lambda i: seen.append(i) or (seen.count(16) == 2 and kill(i))), **options
    )
    expected = run(kind(40), **options)[0]
    assert (len(messages), indices_of(batches)) == (1, indices_of(expected))
    assert exact(batches) == exact(expected)
    assert len({draw for batch in batches for draw in batch["draws"][:, 0].tolist()}) == 120


def test_spawned_worker_is_replaced(tmp_path):
    dataset = Drawing(20, signal_at(KILL, 7, once_in=tmp_path))
    assert exact(run(dataset, multiprocessing_context="spawn")[0]) == exact(run(Drawing(20))[0])


def test_replacement_has_the_dataset_as_it_was_when_iteration_began(tmp_path):
    kill = signal_at(KILL, 20, once_in=tmp_path)
    dataset = Calls(30, lambda index: kill(index) or dataset.value)
    dataset.value = "then"
    batches = iter(onecopy.DataLoader(dataset, None, num_workers=1))
    dataset.value = "now"
    with pytest.warns(RuntimeWarning, match="replaced"):
        assert set(batches) == {"then"}


def test_stream_with_a_state_replays_only_the_batches_that_check_it(tmp_path):
    log, kill = log_to(tmp_path / "log"), signal_at(KILL, 110, once_in=tmp_path)
    run(StatefulStream(120, lambda index: log(index) or kill(index)), num_workers=1)
    loaded = [int(line) for line in (tmp_path / "log").read_text().split()]
    assert loaded == [*range(111), *range(108 - 16 * 3, 120)]


def test_stream_whose_state_leaves_out_a_buffer_loses_nothing(tmp_path):
    batches, [_], _ = run(BufferedStream(120, signal_at(KILL, 100, once_in=tmp_path)), num_workers=1)
    assert exact(batches) == exact(run(BufferedStream(120), num_workers=1)[0])


@pytest.mark.parametrize("place", [10, 100])
def test_stream_that_only_its_state_can_repeat_loses_nothing(tmp_path, place):
    class Seeded(StatefulStream):
        seed = None

        def share(self):
            self.seed = self.seed or time.time_ns()
            return random.Random(self.seed).sample(range(120), 120)

        def state_dict(self):
            return {"done": self.done, "seed": self.seed}

        def load_state_dict(self, state):
            self.start, self.seed = state["done"], state["seed"]

    kill = signal_at(KILL, place, once_in=tmp_path)
    dataset = Seeded(120, lambda _: kill(dataset.done))
    batches, [_], _ = run(dataset, num_workers=1)
    assert sorted(indices_of(batches)) == list(range(120))


def test_map_style_dataset_keeps_its_state_dict_through_a_death(tmp_path):
    class Counting(Calls):
        count = 0

        def __getitem__(self, index):
            self.function(index)
            self.count += 1
            return self.count

        def state_dict(self):
            return {"count": self.count}

        def load_state_dict(self, state):
            self.count = state["count"]

    batches, [_], _ = run(Counting(12, signal_at(KILL, 7, once_in=tmp_path)), num_workers=1)
    assert torch.cat(batches).tolist() == list(range(1, 13))


def crash_at_13(index):
    if index == 13:
        crash()


@pytest.mark.filterwarnings("ignore:onecopy")
@pytest.mark.parametrize("kind", [Drawing, DrawingMany])
@pytest.mark.parametrize(
    "hook", [crash_at_13, signal_at(KILL, 13), lambda index: index == 13 and os._exit(3)]
)
def test_sample_that_kills_a_fresh_worker_is_blamed_at_its_turn(kind, hook):
    batches = iter(onecopy.DataLoader(kind(24, hook), batch_size=4, num_workers=2))
    assert indices_of(next(batches) for _ in range(3)) == list(range(12))
    with pytest.raises(RuntimeError, match="the sample at index 13 kills workers") as caught:
        next(batches)
    assert hook is not crash_at_13 or "in crash_at_13" in str(caught.value)
    assert indices_of(batches) == list(range(16, 24))


def test_deadly_sample_can_be_skipped():
    batches, _, loader = run(Drawing(24, crash_at_13), on_error="skip")
    assert (indices_of(batches), loader.stats()["skipped"]) == ([*range(13), 14, *range(14, 24)], 1)


def test_sample_is_not_blamed_for_what_it_does_only_in_company():
    seen = []
    with pytest.raises(
        RuntimeError, match=r"batch of indices \[12, 13, 14\] .* no sample of it kills one alone"
    ):
        run(Drawing(24, lambda index: seen.append(index) or (len(seen) > 1 and crash_at_13(index))))


@pytest.mark.parametrize("dataset", [Drawing(4), Stream(40, crash_at_13)], ids=["starting", "streaming"])
def test_worker_that_always_dies_is_an_error_not_a_loop(dataset):
    start = (lambda _: os.abort()) if isinstance(dataset, Drawing) else None
    with pytest.raises(RuntimeError, match=r"keeps dying .* (SIGABRT|SIGSEGV|status 3|\(?0xC0000)"):
        run(dataset, worker_init_fn=start)


def test_stalled_worker_is_replaced(tmp_path):
    batches, [message], _ = run(Drawing(12, sleep_for_ever_at(4, tmp_path)), stall_timeout=1)
    assert exact(batches) == exact(run(Drawing(12))[0])
    assert all(part in message for part in ("stalled", "index 4", "in hook"))
    assert ("multiprocessing_context='spawn'" in message) != WINDOWS


@needs_signals
def test_stopped_worker_is_replaced(tmp_path):
    batches, _, _ = run(Drawing(12, signal_at(signal.SIGSTOP, 4, once_in=tmp_path)), stall_timeout=1)
    assert indices_of(batches) == list(range(12))


def test_sample_that_always_stalls_is_named():
    with pytest.raises(RuntimeError, match=r"index 4 kills workers: .* stalled"):
        run(Drawing(12, sleep_for_ever_at(4)), stall_timeout=0.5)


@needs_fork
def test_without_stall_timeout_a_long_stall_only_shows_the_stack(monkeypatch):
    monkeypatch.setattr(stalls, "_LONG_STALL_SECONDS", 0.7)
    batches, [message], loader = run(Drawing(6, lambda index: time.sleep(2 * (index == 4))))
    assert (indices_of(batches), loader.stats()["restarts"]) == (list(range(6)), 0)
    assert all(part in message for part in ("no progress", "index 4", "<lambda>", "spawn"))


@needs_fork
def test_killed_fork_server_is_replaced():
    before = set(descendants())
    batches = iter(onecopy.DataLoader(Drawing(50), num_workers=2))
    found = indices_of([next(batches)])
    next(process for process in set(descendants()) - before if process.ppid() == os.getpid()).kill()
    time.sleep(0.1)
    with pytest.warns(
        RuntimeWarning, match="the fork server, which starts the workers, was killed by SIGKILL"
    ):
        assert found + indices_of(batches) == list(range(50))


def leaky(kind, length, bytes_per_sample=4 << 20):
    kept = []
    return kind(length, lambda _: kept.append(b"x" * bytes_per_sample))


@pytest.mark.parametrize(
    ("kind", "leak", "batch_size"), [(Drawing, 4 << 20, 3), (StatefulStream, 2 << 20, 1)]
)
@pytest.mark.parametrize("seeding", ["batch", "worker"])
def test_growing_worker_is_recycled_and_nothing_changes(kind, leak, batch_size, seeding):
    options = {"seeding": seeding, "batch_size": batch_size}
    batches, [message], loader = run(leaky(kind, 120, leak), max_worker_memory=70 << 20, **options)
    assert exact(batches) == exact(run(kind(120), **options)[0])
    assert "was recycled" in message
    assert (loader.stats()["recycles"] >= 3, loader.stats()["restarts"]) == (True, 0)


@pytest.mark.parametrize("kind", [UnrepeatableStream, BufferedStream])
def test_worker_is_not_recycled_if_that_would_lose_samples(kind):
    batches, [message], loader = run(
        leaky(kind, 50, 2 << 20), max_worker_memory=70 << 20, num_workers=1, batch_size=1
    )
    assert sorted(indices_of(batches)) == list(range(50))
    assert ("It is not recycled" in message, loader.stats()["recycles"]) == (True, 0)


def test_worker_that_a_thread_keeps_from_exiting_is_still_recycled():
    def start_thread(_):
        threading.Thread(target=time.sleep, args=(1000,)).start()

    options = {"num_workers": 1, "max_worker_memory": 70 << 20, "worker_init_fn": start_thread}
    batches, _, loader = run(leaky(Drawing, 24), **options)
    assert indices_of(batches) == list(range(24))
    assert loader.stats()["recycles"] >= 1


@needs_fork
def test_plain_list_cannot_grow_a_worker_past_the_limit():
    # In a fresh heap: in the holes that other tests leave, one batch's records would span far more pages.
    code = """
        import onecopy
        from onecopy._os.memory import private_memory
        from sample_datasets import Calls
        records = [{"id": i, "name": f"{i:0300d}"} for i in range(300_000)]

        def read(i):
            return sum(len(r["name"]) for r in records[i * 5000 : (i + 1) * 5000]), private_memory()

        for limit in (None, 50 << 20):
            loader = onecopy.DataLoader(Calls(60, read), num_workers=1, max_worker_memory=limit)
            print(max(int(used) for _, used in loader))
    """
    peaks = list(map(int, run_python(code).split()))
    assert peaks[0] > 100 << 20
    assert peaks[1] < 60 << 20


@needs_fork
def test_a_collection_in_a_worker_copies_none_of_the_trainers_objects():
    code = """
        import gc, torch, onecopy
        from onecopy._os.memory import private_memory
        from sample_datasets import Calls
        objects = [[] for _ in range(500_000)]

        def collect(_):
            before = private_memory()
            gc.collect()
            return private_memory() - before

        for make in (torch.utils.data.DataLoader, onecopy.DataLoader):
            print(*make(Calls(1, collect), None, num_workers=1))
    """
    torchs, ours = map(int, run_python(code).split())
    assert 10 * ours < torchs


def test_it_warns_instead_where_recycling_does_not_help():
    _, messages, loader = run(Drawing(30), max_worker_memory=1, num_workers=1)
    assert ("a fresh one would too" in messages[0], len(messages), loader.stats()["recycles"]) == (True, 1, 0)


@pytest.fixture
def small_cgroup():
    """A memory cgroup beneath this process's own. Whoever joins it sets its limit."""
    group = next(cgroup_folders("memory"), Path("/nowhere")) / f"onecopy-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        if not any((group / name).exists() for name in ("memory.max", "memory.limit_in_bytes")):
            pytest.skip("the memory controller is not delegated")
        yield group
    finally:
        group.rmdir()


IN_CGROUP = """
    import os, pathlib, sys, time, warnings, onecopy
    from onecopy import DataLoader
    from sample_datasets import Calls
    group = pathlib.Path(sys.argv[1])
    (group / "cgroup.procs").write_text(str(os.getpid()))
    for name in ("memory.max", "memory.limit_in_bytes"):
        if (group / name).exists():
            (group / name).write_text(str(400 << 20))
    for name in ("memory.swap.max", "memory.swappiness"):
        if (group / name).exists():
            (group / name).write_text("0")
    warnings.showwarning = lambda message, *_, **__: print(message)
    kept = []
    def hold(megabytes, index):
        kept.append(b"x" * (megabytes << 20))
        time.sleep(0.02)
        return index
    def report(loader):
        try:
            print("complete:", list(loader) == list(range(len(loader))), loader.stats())
        except onecopy.Error as error:
            print("error:", error)
"""


@needs_linux("cgroups")
def test_real_out_of_memory_kills_shrink_the_pool_then_raise(small_cgroup):
    code = """
    hungry = Calls(40, lambda i: hold(0 if kept else 250, i))
    report(DataLoader(hungry, None, num_workers=3, max_worker_memory=1 << 40))
    report(DataLoader(Calls(40, lambda i: i), None, num_workers=2, worker_init_fn=lambda _: hold(600, 0)))
    report(DataLoader(Calls(9, lambda i: hold(600 * (i == 5), i)), None, num_workers=2))
    """
    output = run_python(IN_CGROUP + code, small_cgroup)
    assert "killed by the out-of-memory killer (the cgroup's limit is 400 MiB, and" in output
    shrunk, exhausted, blamed = (
        line for line in output.splitlines() if line.startswith(("complete", "error"))
    )
    assert shrunk.startswith("complete: True")
    assert "'workers': 1" in shrunk
    assert "memory keeps running out, with 1 of 2 workers" in exhausted
    assert "index 5 kills workers" in blamed


@needs_linux("cgroups")
def test_default_memory_limit_keeps_leaking_workers_within_the_cgroup(small_cgroup):
    code = "    report(DataLoader(Calls(200, lambda i: hold(5, i)), None, num_workers=2))"
    output = run_python(IN_CGROUP + code, small_cgroup)
    assert "complete: True" in output
    assert "'restarts': 0" in output
    assert "'recycles': 0" not in output


@pytest.mark.parametrize(
    "command", ["endurance.py kills --count 100", "endurance.py soak --count 10000", "endings.py --count 21"]
)
@needs_linux("the /proc that the benchmarks read")
def test_endurance_in_short(command):
    script, *arguments = command.split()
    result = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / script, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@needs_signals
def test_out_of_memory_kill_under_slurm_says_how_the_job_will_be_marked(tmp_path, monkeypatch):
    kills = iter(range(100))
    monkeypatch.setattr(exit_causes, "out_of_memory_kills", lambda: next(kills))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    _, [message], _ = run(Drawing(12, signal_at(KILL, 4, once_in=tmp_path)))
    assert "Slurm will mark this job OUT_OF_MEMORY" in message
