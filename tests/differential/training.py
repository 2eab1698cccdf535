"""The trainer of a program: it builds the loader, goes through the epochs and notes what it sees."""

import contextlib
import gc
import itertools
import os
import random
import signal

import numpy as np
import psutil
import torch

from accelerators import ensure_accelerator
from children import wait_until
from differential import describing
from differential.journal import ABANDONED, DEV_SHM, KILLS, PROCESSES, note, note_lines, worker_role
from differential.loaders import LOADERS, torch_iterator
from differential.programs import BETWEEN_EPOCHS
from differential.samplers import SAMPLERS
from differential.sources import COLLATES, INDEXED, INITS, STREAMS, draws
from systems import KILL, WINDOWS


def make_loader(program):
    options = {"collate_fn": COLLATES[program.collate], "worker_init_fn": INITS[program.init]}
    sampler = SAMPLERS[program.sampler](program) if program.sampler in SAMPLERS else None
    if program.batch_sampler:
        options.update(batch_sampler=sampler)
    else:
        options.update(sampler=sampler, shuffle=program.sampler == "shuffled")
        options.update(batch_size=program.batch_size, drop_last=program.drop_last)
    if program.pinned:
        ensure_accelerator()
        options.update(pin_memory=True)
    if program.generator:
        options.update(generator=torch.Generator().manual_seed(7))
    if program.workers:
        options.update(num_workers=program.workers, multiprocessing_context=program.start_method)
        options.update(persistent_workers=program.persistent, prefetch_factor=program.prefetch_factor)
        options.update(timeout=program.timeout)
    return LOADERS[program.loader]((INDEXED | STREAMS)[program.dataset](program), **options), sampler


USER_SIGNAL = signal.SIGBREAK if WINDOWS else signal.SIGUSR1


def has_ended(pid):
    """Whether or not its parent has collected it."""
    try:
        return psutil.Process(pid).status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.NoSuchProcess:
        return True


def on_signal(number, frame):
    note("signal", number)


class Trainer:
    def __init__(self, program):
        self.program, self.kept, self.workers = program, [], []
        self.loader, self.sampler = make_loader(program)

    def run(self):
        for epoch, last_step in enumerate(self.program.epochs):
            self.kill(epoch, BETWEEN_EPOCHS)
            self.loader.dataset.set_epoch(epoch)
            if self.sampler is not None:
                self.sampler.set_epoch(epoch)
            self.run_epoch(epoch, last_step)
            note(
                "after the epoch", draws(), self.loader.generator and self.loader.generator.get_state().sum()
            )
        for batch, contents in self.kept:
            note("a kept batch is unchanged:", describing.contents(batch) == contents)

    def run_epoch(self, epoch, last_step):
        iterator = iter(self.loader)
        inner = torch_iterator(self.loader, iterator)
        self.workers = getattr(inner, "_workers", [])
        note([worker.name for worker in self.workers], role=PROCESSES)
        second, is_over = None, False
        for step in itertools.count():
            self.kill(epoch, step)
            if step == last_step or (is_over := not self.take(iterator, f"epoch {epoch} step {step}")):
                break
            if self.program.second_iterator and step < 3:
                second = iter(self.loader) if second is None else second
                self.take(second, f"epoch {epoch} step {step} of the second iterator")
        if not is_over or self.program.loader in ("KeepingWorkers", "Restarting"):
            self.abandon(inner)
        if second is not None:
            self.abandon(second)

    def take(self, iterator, when):
        """False at the end of the epoch."""
        try:
            batch = next(iterator)
        except StopIteration:
            note(when, "is the end")
            return False
        except Exception as error:
            if "spoilt sample" not in str(error):
                raise
            # The frames between the first line and the last are the loader's own.
            lines = str(error).strip().splitlines()
            note(when, "raises", type(error).__name__, lines[0], lines[-1])
            return True
        contents = describing.contents(batch)
        aliasing = describing.aliasing(batch, shared_table=self.loader.dataset.shared_table)
        note_lines(f"{when} {line}" for line in contents + aliasing)
        note(when, "trainer draws", draws())
        if not self.program.shares_a_tensor and describing.lies_in_dev_shm(batch):
            note(when, role=DEV_SHM)
        if self.program.keeps_batches:
            self.kept.append((batch, contents))
        return True

    def abandon(self, iterator):
        for worker in range(self.program.workers):
            note(worker_role(worker, iterator._base_seed + worker), role=ABANDONED)

    def kill(self, epoch, step):
        for *when, number, waits in self.program.kills:
            if when != [epoch, step] or not self.workers:
                continue
            worker = self.workers[number % len(self.workers)]
            if worker.is_alive():
                with contextlib.suppress(OSError):
                    os.kill(pid := worker.pid, KILL)
                    note(epoch, step, role=KILLS)
                if waits:
                    wait_until(lambda pid=pid: has_ended(pid))


def train(program):
    random.seed(1)
    np.random.seed(2)
    torch.manual_seed(3)
    signal.signal(USER_SIGNAL, on_signal)
    Trainer(program).run()
    gc.collect()
    note("at the end", draws(), signal.getsignal(USER_SIGNAL).__name__, torch.get_num_threads())
