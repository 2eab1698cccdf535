"""The fork server: the process that workers and their replacements are forked from.

It has one thread and runs none of the user's code, signal handlers included. Forking the trainer itself,
hours in, would copy held locks and a dataset that has changed since.
"""

import atexit
import contextlib
import functools
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from multiprocessing import forkserver, util
from typing import Any, NamedTuple, NoReturn

import psutil

from onecopy import _core, _inherited
from onecopy._loader.protocol import (
    ForkFailed,
    ForkServerEvent,
    ForkServerRequest,
    SignalWorker,
    StartWorker,
    WorkerEnded,
    WorkerJob,
    WorkerStarted,
)
from onecopy._loader.spawn import SpawnPayload, load_payload
from onecopy._loader.transport import Channel
from onecopy._loader.worker.trainer_link import TrainerLink
from onecopy._os import processes
from onecopy._os.polling import Poller, WakeUp
from onecopy._run import at_exit

# What a worker runs. Its first argument gives the job, and may raise.
WorkerMain = Callable[[Callable[[], Any], TrainerLink], None]


class ForkServerSetup(NamedTuple):
    main: WorkerMain
    trainer: int
    blocked_signals: Iterable[int]  # in the trainer, and so in workers
    start_method: str


class SpawnedStart(NamedTuple):
    """This is the first message to a fork server that is a new interpreter."""

    setup: ForkServerSetup
    payload: SpawnPayload


_Control = Channel[ForkServerEvent, ForkServerRequest | SpawnedStart]


class _ForkServer:
    def __init__(self, control: _Control, trainer: int) -> None:
        self._control = control
        self._trainer = None if os.getppid() == trainer else psutil.Process(trainer)
        self._pid, self._parent = os.getpid(), os.getppid()
        self._workers: dict[int, int] = {}  # token to pid
        self._wake_up = WakeUp()
        self.sentinel, self._alive = os.pipe()
        self._child_handler = signal.signal(processes.CHILD_ENDED, lambda *_: None)
        signal.set_wakeup_fd(self._wake_up.writer, warn_on_full_buffer=False)
        processes.unblock(processes.CHILD_ENDED)

    def _has_trainer(self) -> bool:
        """The trainer's other children may hold its end of the socket, so its death may show only here."""
        if self._trainer is None:
            return os.getppid() == self._parent
        with contextlib.suppress(psutil.Error):
            return self._trainer.is_running() and self._trainer.status() != psutil.STATUS_ZOMBIE
        return False

    def _become_worker(self) -> None:
        _core.die_with_parent()
        if os.getppid() != self._pid:
            os._exit(1)
        signal.set_wakeup_fd(-1)
        signal.signal(processes.CHILD_ENDED, self._child_handler or signal.SIG_DFL)
        self._control.close()
        self._wake_up.close()
        os.close(self._alive)

    def _fork(self, token: int, descriptors: list[int]) -> bool:
        """Forks a worker, and returns True in it."""
        try:
            pid = processes.fork()
        except OSError as error:
            self._control.post(ForkFailed(token, str(error)))
        else:
            if pid == 0:
                self._become_worker()
                return True
            self._workers[token] = pid
            self._control.post(WorkerStarted(token, pid))
        for descriptor in descriptors:
            os.close(descriptor)
        return False

    def _reap(self) -> None:
        for token, pid in list(self._workers.items()):
            if (exit_code := processes.exit_code_if_ended(pid)) is not None:
                del self._workers[token]
                self._control.post(WorkerEnded(token, exit_code))

    def _wait(self) -> None:
        poller = Poller()
        poller.watch(self._wake_up.descriptor)
        self._control.add_to(poller)
        poller.wait(0.2)
        self._wake_up.clear()
        self._control.flush()

    def serve(self) -> tuple[StartWorker, list[int]]:
        """Returns only in a new worker."""
        while self._has_trainer() and not self._control.is_at_end:
            while received := self._control.receive(wait=False):
                message, descriptors = received
                if isinstance(message, StartWorker) and self._fork(message.token, descriptors):
                    return message, descriptors
                if isinstance(message, SignalWorker) and message.token in self._workers:
                    os.kill(self._workers[message.token], message.number)
            self._reap()
            self._wait()
        for pid in self._workers.values():
            os.kill(pid, processes.KILL)
        for pid in self._workers.values():
            processes.wait_for_exit(pid)
        os._exit(0)


def _run_worker(
    setup: ForkServerSetup,
    load: Callable[[], WorkerJob],
    descriptors: list[int],
    sweep: Callable[[], None] | None,
) -> None:
    socket, status_file = descriptors
    with contextlib.suppress(ConnectionError):  # the trainer has hung up
        setup.main(load, TrainerLink(socket, status_file, setup.blocked_signals, sweep))


def bootstrap(process: Any, parent_sentinel: int, *arguments: object) -> int:
    """Runs a worker as multiprocessing would, which gives it its name and resets its queues and locks."""
    process._target, process._args, process._kwargs = _run_worker, arguments, {}
    code = int(process._bootstrap(parent_sentinel=parent_sentinel))
    at_exit.cancel()
    return code


def run_fork_server(control: _Control, setup: ForkServerSetup, job: WorkerJob | SpawnPayload) -> NoReturn:
    """Serves until the trainer is gone. All signals are blocked on entry."""
    code, is_spawned_worker = 1, False
    try:
        # Collecting would write to every inherited object, and so copy them all into every worker.
        gc.freeze()
        if isinstance(job, SpawnPayload):
            load, sweep = functools.partial(load_payload, job), None
        else:
            load = functools.partial(lambda: job)
            sweep = _inherited.protect(job.parts()).sweep if job.shares_records else None
        server = _ForkServer(control, setup.trainer)
        start, descriptors = server.serve()
        is_spawned_worker = setup.start_method == "spawn"
        if sys.version_info >= (3, 13) and not is_spawned_worker:
            atexit._clear()
            atexit.register(util._exit_function)
        code = bootstrap(start.process, server.sentinel, setup, load, descriptors, sweep)
        if sys.version_info >= (3, 13) and not is_spawned_worker:
            atexit._run_exitfuncs()
    except BaseException:
        traceback.print_exc()
    finally:
        if not is_spawned_worker:
            os._exit(code)
    sys.exit(code)  # a spawned process runs its exit handlers, and flushes its open files


def run_spawned_fork_server(descriptors: list[int]) -> None:
    """Runs a fork server in a new interpreter. The first descriptor is the control socket, and the rest are
    the payload's."""
    control: _Control = Channel(descriptors[0])
    if received := control.receive(wait=True):
        start, _ = received
        assert isinstance(start, SpawnedStart)
        run_fork_server(control, start.setup, start.payload._replace(descriptors=descriptors[1:]))


class ForkServerProcess:
    """multiprocessing's own fork server starts this in the place of a Process."""

    def _bootstrap(self, parent_sentinel: int) -> int:
        processes.block_all_signals()
        run_spawned_fork_server(forkserver.get_inherited_fds() or [])
        return 0
