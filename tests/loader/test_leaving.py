import os
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import onecopy
from children import start_python, wait_until
from sample_datasets import Drawing, descendants, fail_at, lowest_free_descriptor, sleep_for_ever_at
from systems import IS_LINUX, WINDOWS, needs_posix


def held():
    """This process's children, descriptors and mappings of ours."""
    if WINDOWS:  # where each of our files lasts until nothing has it open or mapped
        files = set(Path(tempfile.gettempdir()).glob("onecopy-*"))
        return set(descendants()), lowest_free_descriptor(), files
    with open("/proc/self/maps") as maps:
        return (
            set(psutil.Process().children(recursive=True)),
            psutil.Process().num_fds(),
            maps.read().count("memfd:onecopy"),
        )


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("ending", ["finished", "abandoned", "stuck", "exception"])
def test_nothing_is_left_once_the_loader_is_dropped(persistent, ending):
    def use():
        hook = {"exception": fail_at(2), "stuck": sleep_for_ever_at(1)}.get(ending)
        try:
            for _ in onecopy.DataLoader(Drawing(9, hook), num_workers=2, persistent_workers=persistent):
                if ending in ("abandoned", "stuck"):
                    break
        except KeyError:
            pass

    before = held()
    use()
    if WINDOWS:  # threads read what was left in the sockets
        wait_until(lambda: held()[2] <= before[2], 10)
    after = held()
    assert after[:2] == before[:2]
    assert after[2] <= before[2]


TRAINER = """
    import os, sys, time, torch, onecopy
    class Slow:
        records = None
        def __len__(self): return 1000
        def __getitem__(self, index):
            time.sleep(1000 * (index > 3))
            return torch.zeros(100_000)
    dataset = Slow()
    dataset.records = [str(i) * 50 for i in range(50_000)]
    batches = iter(onecopy.DataLoader(dataset, num_workers=2, multiprocessing_context=sys.argv[1]))
    if sys.argv[2] == "running":
        next(batches), next(batches)
    print(flush=True)
    list(batches)
"""


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("method", "moment"), [("fork", "running"), ("spawn", "running"), ("spawn", "starting")]
)
@pytest.mark.parametrize("how", ["ctrl-c", "sigkill"])
@needs_posix("process groups; tests/platforms kills a trainer there")
def test_interrupted_or_killed_trainer_leaves_nothing(tmp_path, cache, method, moment, how):
    trainer = start_python(TRAINER, method, moment, start_new_session=True, env={"TMPDIR": str(tmp_path)})
    trainer.stdout.readline()
    family = descendants(psutil.Process(trainer.pid))
    assert len(family) == (1 + 2 * (moment == "running") if IS_LINUX or method == "fork" else 2)
    mapped = {
        each.path for process in [psutil.Process(trainer.pid), *family] for each in process.memory_maps()
    }
    if how == "ctrl-c":
        os.killpg(trainer.pid, signal.SIGINT)
    else:
        trainer.kill()
    errors = trainer.communicate(timeout=60)[1]
    wait_until(lambda: all(map(is_gone, family)), 10)
    assert errors.count("Traceback") == errors.count("KeyboardInterrupt") == (how == "ctrl-c")
    # Every program that uses LLVM's OpenMP keeps a file there.
    shared = [path for path in mapped if path.startswith("/dev/shm/") and "/__KMP_" not in path]
    shared = list(filter(os.path.exists, shared))
    assert (os.listdir(tmp_path), os.listdir(cache.root), shared) == ([], [], [])


def test_workers_outlive_the_thread_that_started_them():
    loader = onecopy.DataLoader(Drawing(40), num_workers=2)
    with ThreadPoolExecutor(1) as thread:
        batches = thread.submit(iter, loader).result()
    assert (len(list(batches)), loader.stats()["restarts"]) == (40, 0)
