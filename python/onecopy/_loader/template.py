"""The process that workers and their replacements are forked from.

It has one thread and runs none of the user's code, signal handlers included. Forking the trainer itself,
hours in, would copy held locks and a dataset that has changed since.
"""

import atexit
import contextlib
import functools
import gc
import os
import select
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from multiprocessing import forkserver, util
from typing import Any, NamedTuple, NoReturn

import psutil

from onecopy import _core, _inherited
from onecopy._loader import shipping
from onecopy._loader.channel import Channel
from onecopy._loader.messages import Ended, Payload, Refused, Signal, Start, Started
from onecopy._loader.trainer_end import TrainerEnd

# What a worker runs. Its first argument gives the payload, and may raise.
Main = Callable[[Callable[[], Any], TrainerEnd], None]


class Setup(NamedTuple):
    main: Main
    trainer: int
    blocked_signals: Iterable[int]  # in the trainer, and so in workers
    start_method: str


class _Template:
    def __init__(self, control: Channel, trainer: int) -> None:
        self._control = control
        self._trainer = None if os.getppid() == trainer else psutil.Process(trainer)
        self._pid, self._parent = os.getpid(), os.getppid()
        self._workers: dict[int, int] = {}  # token to pid
        self._wake_up, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.sentinel, self._alive = os.pipe()
        self._child_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])

    def _has_trainer(self) -> bool:
        """The trainer's other children may hold its end of the socket, so its death may show only here."""
        if self._trainer is None:
            return os.getppid() == self._parent
        with contextlib.suppress(psutil.Error):
            return self._trainer.is_running() and self._trainer.status() != psutil.STATUS_ZOMBIE
        return False

    def _become_worker(self) -> None:
        _core.die_with_parent_thread()
        if os.getppid() != self._pid:
            os._exit(1)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self._child_handler or signal.SIG_DFL)
        self._control.close()
        for descriptor in (self._wake_up, self._waker, self._alive):
            os.close(descriptor)

    def _fork(self, token: int, descriptors: list[int]) -> bool:
        """True in the new worker."""
        try:
            pid = os.fork()
        except OSError as error:
            self._control.post(Refused(token, str(error)))
        else:
            if pid == 0:
                self._become_worker()
                return True
            self._workers[token] = pid
            self._control.post(Started(token, pid))
        for descriptor in descriptors:
            os.close(descriptor)
        return False

    def _reap(self) -> None:
        for token, pid in list(self._workers.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self._workers[token]
                self._control.post(Ended(token, os.waitstatus_to_exitcode(status)))

    def _wait(self) -> None:
        poller = select.poll()
        poller.register(self._wake_up, select.POLLIN)
        poller.register(self._control.descriptor, self._control.events)
        poller.poll(200)
        with contextlib.suppress(BlockingIOError):
            os.read(self._wake_up, 4096)
        self._control.flush()

    def serve(self) -> tuple[Start, list[int]]:
        """Returns only in a new worker."""
        while self._has_trainer() and not self._control.is_at_end:
            while received := self._control.receive(wait=False):
                message, descriptors = received
                if isinstance(message, Start) and self._fork(message.token, descriptors):
                    return message, descriptors
                if isinstance(message, Signal) and message.token in self._workers:
                    os.kill(self._workers[message.token], message.number)
            self._reap()
            self._wait()
        for pid in self._workers.values():
            os.kill(pid, signal.SIGKILL)
        for pid in self._workers.values():
            os.waitpid(pid, 0)
        os._exit(0)


def _run_worker(setup: Setup, load: Callable[[], Any], descriptors: list[int], sweep: Any) -> None:
    socket, status_file = descriptors
    with contextlib.suppress(ConnectionError):  # the trainer has hung up
        setup.main(load, TrainerEnd(socket, status_file, setup.blocked_signals, sweep))


def run_template(control: Channel, setup: Setup, cargo: Payload | shipping.Shipment) -> NoReturn:
    """All signals are blocked on entry."""
    code, is_spawned_worker = 1, False
    try:
        # Collecting would write to every inherited object, and so copy them all into every worker.
        gc.freeze()
        if isinstance(cargo, shipping.Shipment):
            load, sweep = functools.partial(shipping.receive, cargo), None
        else:
            load = functools.partial(lambda: cargo)
            sweep = _inherited.protect(cargo.parts()).sweep if cargo.shares_records else None
        template = _Template(control, setup.trainer)
        start, descriptors = template.serve()
        is_spawned_worker = setup.start_method == "spawn"
        # As multiprocessing starts a process, which gives it its name and resets its queues and locks.
        if sys.version_info >= (3, 13) and not is_spawned_worker:
            atexit._clear()
            atexit.register(util._exit_function)
        process = start.process
        process._target, process._args, process._kwargs = _run_worker, (setup, load, descriptors, sweep), {}
        code = process._bootstrap(parent_sentinel=template.sentinel)
        if sys.version_info >= (3, 13) and not is_spawned_worker:
            atexit._run_exitfuncs()
    except BaseException:
        traceback.print_exc()
    finally:
        if not is_spawned_worker:
            os._exit(code)
    sys.exit(code)  # a spawned process runs its exit handlers, and flushes its open files


def run_fresh_template(descriptors: list[int]) -> None:
    """In a new interpreter. The first descriptor is the control socket, and the rest are the shipment's."""
    control = Channel(descriptors[0])
    if received := control.receive(wait=True):
        setup, shipment = received[0]
        run_template(control, setup, shipment._replace(descriptors=descriptors[1:]))


class InForkServer:
    """What multiprocessing's fork server starts in the place of a Process."""

    def _bootstrap(self, parent_sentinel: int) -> int:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        run_fresh_template(forkserver.get_inherited_fds() or [])
        return 0
