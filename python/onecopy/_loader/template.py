"""The process that workers and their replacements are forked from.

It has one thread and runs none of the user's code. Forking the trainer itself, hours in, would copy
held locks and a dataset that has changed since.
"""

import contextlib
import functools
import gc
import multiprocessing
import os
import select
import signal
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from onecopy import _core
from onecopy._loader import shipping
from onecopy._loader.channel import Channel
from onecopy._loader.messages import Job
from onecopy._loader.worker import run_worker

# For a worker to finish the batch it is on, and whatever file it is writing.
GRACE_SECONDS = 2.0


class _Template:
    def __init__(self, control: Channel, trainer: int, load_job: Callable[[], Job]) -> None:
        self._control, self._trainer, self._load_job = control, trainer, load_job
        self._pid = os.getpid()
        self._workers: dict[int, int] = {}  # token to pid
        self._wake_up, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)

    def _become_worker(self, descriptors: list[int]) -> NoReturn:
        code = 1
        try:
            _core.die_with_parent_thread()
            if os.getppid() == self._pid:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                self._control.close()
                os.close(self._wake_up)
                os.close(self._waker)
                # Through multiprocessing, which resets the dataset's queues and locks.
                process: Any = multiprocessing.Process(
                    target=run_worker, args=(self._load_job, *descriptors), daemon=True
                )
                code = process._bootstrap()
        finally:
            os._exit(code)

    def _start(self, token: int, descriptors: list[int]) -> None:
        try:
            pid = os.fork()
            if pid == 0:
                self._become_worker(descriptors)
            self._workers[token] = pid
            self._control.post(("started", token, pid))
        except OSError as error:
            self._control.post(("refused", token, str(error)))
        for descriptor in descriptors:
            os.close(descriptor)

    def _reap(self) -> None:
        for token, pid in list(self._workers.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self._workers[token]
                self._control.post(("ended", token, os.waitstatus_to_exitcode(status)))

    def serve(self) -> None:
        deadline = None
        # The trainer's other children may hold its end of the socket, so its death may show only here.
        while os.getppid() == self._trainer and not self._control.is_at_end:
            if deadline and (not self._workers or time.monotonic() > deadline):
                break
            poller = select.poll()
            poller.register(self._wake_up, select.POLLIN)
            poller.register(
                self._control.descriptor, select.POLLIN | select.POLLOUT * self._control.has_backlog
            )
            poller.poll(200)
            with contextlib.suppress(BlockingIOError):
                os.read(self._wake_up, 4096)
            self._control.flush()
            while received := self._control.receive(wait=False):
                match received:
                    case ("start", token), descriptors:
                        self._start(token, descriptors)
                    case ("signal", token, number), _ if token in self._workers:
                        os.kill(self._workers[token], number)
                    case ("stop",), _:
                        deadline = time.monotonic() + GRACE_SECONDS
            self._reap()
        for pid in self._workers.values():
            os.kill(pid, signal.SIGKILL)
        for pid in self._workers.values():
            os.waitpid(pid, 0)


def run_template(control: Channel, trainer: int, load_job: Callable[[], Job]) -> NoReturn:
    """SIGINT is blocked on entry, and stays so."""
    code = 1
    try:
        # Collecting would write to every inherited object, and so copy them all into every worker.
        gc.freeze()
        _Template(control, trainer, load_job).serve()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def run_spawned_template(socket: int, trainer: int) -> None:
    control = Channel(socket)
    if received := control.receive(wait=True):
        run_template(control, trainer, functools.partial(shipping.receive, received[0]))
