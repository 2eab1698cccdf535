"""Runs a program that uses a real library: plain, under the hooks, and with workers killed.

A program is a module's function of a folder and of `see`, which it calls with each batch.
"""

import dataclasses
import faulthandler
import gc
import inspect
import multiprocessing
import os
import pickle
import random
import runpy
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.multiprocessing.reductions import shared_cache

import onecopy
from children import ONECOPY, communicated, in_child, start_python
from differential.describing import contents, lies_in_dev_shm

SECONDS_FOR_A_RUN = 150  # past which it counts as hung


@dataclasses.dataclass
class Outcome:
    batches: list = dataclasses.field(default_factory=list)  # each in words
    keys: list = dataclasses.field(default_factory=list)  # of the samples, where the program gives them
    used_dev_shm: bool = False
    kills: int = 0
    printed: str = ""

    def says(self, *words):
        """The lines of onecopy's, outside the summary, that have all these words."""
        lines = [line for line in self.printed.splitlines() if "onecopy: " in line]
        return [line for line in lines if all(word in line for word in words)]


def kill_a_worker(number):
    workers = sorted(multiprocessing.active_children(), key=lambda worker: worker.name)
    os.kill(workers[number % len(workers)].pid, signal.SIGKILL)


def perform(program, folder, kills):
    outcome = Outcome()

    def see(batch, keys=()):
        outcome.batches.append(contents(batch))
        outcome.keys.extend(keys)
        # The cache remembers what torch has received that way, even if the library has copied it since.
        outcome.used_dev_shm |= lies_in_dev_shm(batch) or bool(shared_cache)
        if len(outcome.batches) in kills:
            kill_a_worker(outcome.kills)
            outcome.kills += 1

    shared_cache.clear()  # of what earlier tests left in it
    gc.freeze()  # or each collection would walk all the libraries
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    program(folder, see)
    gc.collect()
    return outcome


def forked(program, folder, *, is_hooked, kills=()):
    """Quick, because the libraries are imported already."""

    def run(errors):
        os.dup2(errors.fileno(), 2)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        faulthandler.register(signal.SIGALRM, 2, chain=True)
        signal.alarm(SECONDS_FOR_A_RUN)
        sys.stderr = sys.__stderr__  # pytest's does not write to the descriptor
        if is_hooked:
            onecopy.install()
        return perform(program, folder, kills)

    with tempfile.TemporaryFile("w+") as errors:
        try:
            outcome = in_child(run, errors)
        finally:
            errors.seek(0)
            print(printed := errors.read())
    return dataclasses.replace(outcome, printed=printed)


def launched(program, folder, *, kills=()):
    """Through `onecopy run`, so the hooks are there before the library is, and a summary ends the run."""
    code = "import library_runs, sys; library_runs.main(*sys.argv[1:])"
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump((inspect.getfile(program), program.__name__, folder, kills), file)
        file.flush()
        _, printed = communicated(start_python(code, file.name, prefix=[*ONECOPY, "run"]))
        print(printed)
        return dataclasses.replace(pickle.loads(Path(file.name).read_bytes()), printed=printed)


def main(exchange):
    path, name, folder, kills = pickle.loads(Path(exchange).read_bytes())
    outcome = perform(runpy.run_path(path)[name], folder, kills)
    Path(exchange).write_bytes(pickle.dumps(outcome))


def assert_same_batches(found, expected):
    for number, (batch, expected_batch) in enumerate(zip(found.batches, expected.batches, strict=True)):
        assert batch == expected_batch, f"batch {number}: {sorted(set(batch) ^ set(expected_batch))[:4]}"


def check_undisturbed(program, folder):
    """The plain run's outcome, which the hooked run must match without /dev/shm."""
    plain, hooked = (forked(program, folder, is_hooked=is_hooked) for is_hooked in (False, True))
    assert plain.used_dev_shm, "the program has no workers"
    assert_same_batches(hooked, plain)
    assert not hooked.used_dev_shm, "a batch came through /dev/shm"
    assert not hooked.says("left the workers"), "they were replaced, so that is not true"
    return plain


def survived(program, folder, kills, *, through_command=False):
    """The outcome of a hooked run, with a worker killed after each of these numbers of batches."""
    if through_command:
        outcome = launched(program, folder, kills=kills)
    else:
        outcome = forked(program, folder, is_hooked=True, kills=kills)
    assert outcome.kills == len(kills), "the program ended before the last kill"
    assert not outcome.used_dev_shm, "a batch came through /dev/shm"
    return outcome


def check(program, folder, kills, **options):
    plain = check_undisturbed(program, folder)
    assert_same_batches(survived(program, folder, kills, **options), plain)


def check_where_workers_hold_state(program, folder, kills):
    """What a worker's transforms held is lost with it. The samples are still the same, and the
    summary owns up to any that came out differently."""
    plain = check_undisturbed(program, folder)
    killed = survived(program, folder, kills, through_command=True)
    assert killed.keys == plain.keys, "samples were lost, repeated or moved"
    if killed.batches != plain.batches:
        assert "reproducible: no, because" in killed.printed, "the batches differ, and nothing says so"
    return plain, killed
