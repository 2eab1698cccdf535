"""What a program can see of torch's workers, apart from the batches, is the same under the hooks."""

import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import psutil
import pytest
import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils import worker as torch_worker

import onecopy
from children import ONECOPY, in_child, run_python, wait_until
from sample_datasets import Calls
from systems import KILL, WINDOWS, needs_fork, needs_posix, needs_signals


def same_under_the_hooks(function):
    expected = in_child(function)
    assert in_child(lambda: onecopy.install() or function()) == expected
    return expected


@needs_signals
def test_signal_handlers_run_in_the_trainer_and_its_workers_only(tmp_path):
    def roles():
        os.setpgid(0, 0)
        log = tmp_path / str(os.getpid())
        log.mkdir()

        def note(*_):
            worker = torch.utils.data.get_worker_info()
            (log / f"{worker.id if worker else 'trainer'} {os.getpid()}").touch()

        signal.signal(signal.SIGUSR1, note)
        for index in DataLoader(range(40), num_workers=2):
            if index == 10:
                os.killpg(0, signal.SIGUSR1)
                time.sleep(0.5)
        return sorted(name.split()[0] for name in os.listdir(log))

    assert same_under_the_hooks(roles) == ["0", "1", "trainer"]


@pytest.mark.parametrize("make", [DataLoader, onecopy.DataLoader], ids=["torch", "onecopy"])
@needs_signals
def test_iterator_goes_on_after_a_signal_handler_has_raised(make):
    def rest():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        batches = iter(make(Calls(3, lambda index: time.sleep(index == 0) or index), None, num_workers=1))
        signal.setitimer(signal.ITIMER_REAL, 0.35)
        with pytest.raises(KeyboardInterrupt):
            next(batches)
        return list(batches)

    assert same_under_the_hooks(rest) == [0, 1, 2]


def test_workers_are_the_programs_children_and_end_when_told():
    def observe():
        batches = iter(DataLoader(range(100), num_workers=2))
        next(batches), next(batches)
        workers = batches._workers
        seen = [set(multiprocessing.active_children()) == set(workers), [w.is_alive() for w in workers]]
        seen.append([psutil.Process(w.pid).cmdline()[0] for w in workers])
        workers[0].terminate()
        seen.append(len(multiprocessing.connection.wait([workers[0].sentinel], 30)))
        workers[0].join()
        batches._shutdown_workers()
        return [*seen, [w.exitcode for w in workers], psutil.Process().children(recursive=True)]

    assert same_under_the_hooks(observe)[-2:] == [[-signal.SIGTERM if WINDOWS else 0, 0], []]


@pytest.mark.parametrize("make", [DataLoader, onecopy.DataLoader], ids=["torch", "onecopy"])
def test_profiler_has_the_loaders_event(make):
    def events():
        with torch.autograd.profiler.profile() as profile:
            list(make(range(3), num_workers=1))
        return sum(event.name.startswith("enumerate(DataLoader)") for event in profile.function_events)

    assert same_under_the_hooks(events) == 4


def test_tensors_arrive_on_the_cpu_whatever_the_default_device():
    def devices():
        batches = iter(DataLoader([(torch.ones(0), torch.ones(2))], None, num_workers=1))
        with torch.device("meta"):
            return [tensor.device.type for tensor in next(batches)]

    assert same_under_the_hooks(devices) == ["cpu", "cpu"]


def test_worker_loop_of_the_programs_own_is_left_to_torch(capfd):
    def shared():
        stock = torch_worker._worker_loop
        torch_worker._worker_loop = lambda *arguments: stock(*arguments)
        return [(batch.tolist(), batch.is_shared()) for batch in DataLoader(range(6), 2, num_workers=2)]

    assert same_under_the_hooks(shared) == [([0, 1], True), ([2, 3], True), ([4, 5], True)]
    assert "in the place of torch's loop" in capfd.readouterr().err


def test_batches_pass_through_torchs_pinning_thread_and_a_worker_is_replaced_there():
    def epochs():
        if not torch.cuda.is_available():
            answers = {"is_available": True, "current_accelerator": None, "current_device_index": 0}
            for name, answer in {**answers, "set_device_index": None}.items():
                setattr(torch.accelerator, name, lambda *_, answer=answer, **__: answer)
        onecopy.install()
        loader = DataLoader(
            Calls(20, Pinnable), None, num_workers=2, pin_memory=True, persistent_workers=True
        )
        found = []
        for _ in range(2):
            for batch in loader:
                found.append(batch)
                if len(found) % 7 == 0:
                    with contextlib.suppress(OSError):  # Windows refuses for one that is dead already
                        os.kill(loader._iterator._workers[0].pid, KILL)
        loader._iterator._shutdown_workers()
        wait_until(lambda: threading.active_count() == 1, 10)
        return found, psutil.Process().children()

    assert in_child(epochs) == ([(index, False) for index in range(20)] * 2, [])


class Pinnable:
    def __init__(self, index):
        self.index = index

    def pin_memory(self):
        return self.index, threading.current_thread() is threading.main_thread()


SPAWNED = """
    import atexit, multiprocessing, sys, torch

    class Epochs:
        def __init__(self): self.epoch = torch.zeros(())
        def __len__(self): return 1
        def __getitem__(self, index): return int(self.epoch), multiprocessing.current_process().name

    def start(_):
        atexit.register(print, "exit handler")

    if __name__ == "__main__":
        dataset = Epochs()
        options = dict(persistent_workers=True, worker_init_fn=start, multiprocessing_context=sys.argv[1])
        loader = torch.utils.data.DataLoader(dataset, None, num_workers=1, **options)
        for _ in range(2):
            print(list(loader), flush=True)
            dataset.epoch += 1
        del loader
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@needs_posix("sh, to close it with")
def test_started_afresh_even_with_standard_input_closed(tmp_path, method):
    (tmp_path / "train.py").write_text(textwrap.dedent(SPAWNED))
    plain, ours = (
        subprocess.run(
            ["sh", "-c", f'"$@" {redirection}', "sh", *prefix, sys.executable, tmp_path / "train.py", method],
            capture_output=True,
            text=True,
        )
        for prefix, redirection in (([], ""), ([*ONECOPY, "run"], "<&-"))
    )
    assert (ours.returncode, ours.stdout) == (0, plain.stdout), ours.stderr
    assert "replaced the workers" in ours.stderr
    assert ("[[1, " in plain.stdout, "exit handler" in plain.stdout or method != "spawn") == (True, True)


@pytest.mark.parametrize("make", [DataLoader, onecopy.DataLoader], ids=["torch", "onecopy"])
def test_persistent_workers_end_when_a_cycle_that_holds_their_loader_is_collected(make):
    class Experiment:
        def __init__(self):
            self.loader = make(range(4), num_workers=2, persistent_workers=True, collate_fn=self.collate)

        def collate(self, samples):
            return samples

    def children_left():
        gc.collect()  # what earlier tests left in the parent
        sys.unraisablehook = (errors := []).append
        batches = list(Experiment().loader)
        gc.collect()
        return batches, errors + psutil.Process().children(recursive=True)

    assert same_under_the_hooks(children_left) == ([[0], [1], [2], [3]], [])


@needs_fork
def test_forked_worker_copies_no_big_list_unless_that_is_turned_off():
    # In a new process: in pytest's fragmented heap, any worker's allocations dirty megabytes of old pages.
    code = """
        import onecopy, torch
        from children import in_child
        from onecopy._os.memory import private_memory
        from sample_datasets import Calls

        def growth(make, is_on):
            onecopy.install(without=() if is_on else "lists")
            labels = [{"file": f"{index:0100d}", "boxes": [[0.5, index]]} for index in range(60_000)]
            dataset = Calls(60_000, lambda index: len(labels[index]["file"]) + len(labels[index]["boxes"][0]))
            options = {"share_records": is_on} if make is onecopy.DataLoader else {}
            batches = make(dataset, 3000, num_workers=1, collate_fn=lambda _: private_memory(), **options)
            first, *_, last = batches
            return last - first

        for make in (torch.utils.data.DataLoader, onecopy.DataLoader):
            print(in_child(growth, make, True), in_child(growth, make, False))
    """
    with_torchs, with_ours = (map(int, line.split()) for line in run_python(code).splitlines())
    for protected, unprotected in (with_torchs, with_ours):
        assert protected < 8 << 20 < unprotected
