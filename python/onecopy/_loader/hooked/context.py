"""What torch's iterator takes for a multiprocessing context."""

import contextlib
import functools
import os
import queue
import signal
import weakref
from collections.abc import Callable
from typing import Any

import torch

from onecopy._errors import LoaderError
from onecopy._loader.group import identity_of
from onecopy._loader.hooked.job import Job, named_arguments
from onecopy._loader.hooked.supervisor import Lane, Supervisor
from onecopy._run import notices


class _Part:
    """A queue or the event. If we have to step aside, it gets the methods of a real one."""

    def __init__(self, context: "Context", make_real: Callable[[], Any]) -> None:
        self._context, self._make_real = context, make_real
        self._real: Any = None

    def become_real(self) -> Any:
        if self._real is None:
            self._real = self._make_real()
            names = [name for name in dir(self._real) if not name.startswith("_")]
            vars(self).update((name, getattr(self._real, name)) for name in names)
        return self._real


class _Queue(_Part):
    def __init__(self, context: "Context", make_real: Callable[[], Any], worker_id: int | None) -> None:
        """The result queue has no `worker_id`."""
        super().__init__(context, make_real)
        self.worker_id = worker_id

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        if self.worker_id is None:
            self._context.supervisor.put_result(item)
        else:
            self._context.supervisor.put(self.worker_id, item)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        try:
            return self._context.supervisor.get(timeout if block else 0)
        except LoaderError:
            if self._context.has_pinning_thread:  # the main thread finds the dead worker, and raises
                raise queue.Empty from None
            raise

    def qsize(self) -> int:
        """Batches that are done, or orders that are not."""
        return self._context.supervisor.count_waiting(self.worker_id)

    def empty(self) -> bool:
        return not self.qsize()

    def cancel_join_thread(self) -> None:
        """There is no thread."""

    def close(self) -> None:
        """The links close when the workers have ended."""


class _Event(_Part):
    _is_set = False
    job: Job  # for a new template. It lasts as long as the iterator, which alone has the event

    def set(self) -> None:
        self._is_set = True
        self._context.supervisor.set_done()

    def is_set(self) -> bool:
        return self._is_set


class _Popen:
    """What multiprocessing.Process asks about its process. That is whichever serves this worker id now."""

    def __init__(self, worker_id: int) -> None:
        self._worker_id = worker_id
        self.supervisor: Supervisor | None = None
        self.sentinel = -1
        self._code_if_never_launched: int | None = None
        self._doomed: object = None  # a link whose end the program expects

    @property
    def _lane(self) -> Lane:
        assert self.supervisor
        return self.supervisor.lanes[self._worker_id]

    @property
    def pid(self) -> int | None:
        return self._lane.link.pid if self.supervisor else None

    @property
    def returncode(self) -> int | None:
        return self.poll()

    def follow(self) -> None:
        """Gives `sentinel` a descriptor that is readable once the present process has ended."""
        with contextlib.suppress(OSError, AttributeError):  # before Linux 5.3
            descriptor = os.pidfd_open(self.pid or 0)
            if self.sentinel < 0:
                self.sentinel = descriptor
                weakref.finalize(self, os.close, descriptor)
            else:
                os.dup2(descriptor, self.sentinel, inheritable=False)
                os.close(descriptor)

    def poll(self, flag: int = os.WNOHANG) -> int | None:
        """A worker that will be replaced counts as alive, or torch would give up."""
        if not self.supervisor:
            return self._code_if_never_launched
        lane = self._lane
        is_final = lane.is_stopping or lane.is_lost or self._doomed is lane.link or self.supervisor.is_closed
        return self.supervisor.exit_code(lane, 0) if is_final else None

    def wait(self, timeout: float | None = None) -> int | None:
        if not self.supervisor:  # the iterator failed before it had made the last process
            self._code_if_never_launched = 1
            return 1
        code = self.supervisor.exit_code(self._lane, timeout)
        if code is not None:
            self._doomed = self._lane.link
        return code

    def _signal(self, number: int) -> None:
        if self.supervisor:
            self._doomed = self._lane.link
            self.supervisor.signal(self._lane, number)

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def interrupt(self) -> None:
        self._signal(signal.SIGINT)

    def close(self) -> None:
        """The sentinel goes with this object."""


def _after_restart(iterator_id: int, popens: list["weakref.ref[_Popen]"], lane: Lane) -> None:
    # torch would take a later child that got the dead worker's pid for that worker.
    with contextlib.suppress(ValueError):
        torch._C._remove_worker_pids(iterator_id)
        torch._C._set_worker_pids(iterator_id, ())
    if popen := popens[lane.worker_id]():
        popen.follow()


class Context:
    """For one iterator, which makes the result queue first, and then a queue and a process for each worker.
    All are launched with the last, since one template must have the arguments of all."""

    supervisor: Supervisor

    def __init__(
        self, real: Any, iterator: Any, loader_name: str, prepare_for_stand_ins: Callable[[], None] | None
    ) -> None:
        """`prepare_for_stand_ins` is called in each spawned worker. With None, big lists stay as they are."""
        self._prepare = prepare_for_stand_ins
        self._real, self._loader_name = real, loader_name
        self._iterator_id, self._num_workers = id(iterator), iterator._num_workers
        self.has_pinning_thread = bool(iterator._pin_memory)
        self._queues = 0
        self._waiting: list[tuple[Any, Any, tuple[Any, ...], _Popen]] = []

    def Queue(self) -> _Queue:
        self._queues += 1
        return _Queue(self, self._real.Queue, self._queues - 2 if self._queues > 1 else None)

    def Event(self) -> _Event:
        return _Event(self, self._real.Event)

    def Process(self, **options: Any) -> Any:
        """A real one, with its name and its place among the program's children."""
        process = self._real.Process(**options)
        process._Popen = self._enlist
        return process

    def _enlist(self, process: Any) -> Any:
        del process._Popen
        self._waiting.append((process, process._target, process._args, _Popen(len(self._waiting))))
        if len(self._waiting) < self._num_workers:
            return self._waiting[-1][-1]
        waiting, self._waiting = self._waiting, []
        try:
            self._launch(waiting)
        except Exception as error:
            notices.left_alone(f"the workers of {self._loader_name}", str(error).rstrip(".") or repr(error))
            self._step_aside(waiting)
        return process._popen

    def _launch(self, waiting: list[tuple[Any, Any, tuple[Any, ...], _Popen]]) -> None:
        start_method = self._real.get_start_method()
        calls = [named_arguments(loop, arguments) for _, loop, arguments, _ in waiting]
        prepare = None if start_method == "fork" else self._prepare
        job = Job(waiting[0][1], calls, prepare, shares_records=self._prepare is not None)
        identities = [identity_of(process) for process, *_ in waiting]
        popens = [weakref.ref(popen) for *_, popen in waiting]
        on_restart = functools.partial(_after_restart, self._iterator_id, popens)
        self.supervisor = Supervisor(job, identities, start_method, on_restart)
        for part in waiting[0][2]:
            if type(part) is _Event:
                part.job = job
        for process, _, _, popen in waiting:
            popen.supervisor = self.supervisor
            popen.follow()
            process._popen, process._sentinel = popen, popen.sentinel
        notices.replaced(
            f"the workers of {self._loader_name}",
            f"replaced the workers of {self._loader_name}: their batches do not go through /dev/shm, and one "
            "that dies is replaced.",
        )

    def _step_aside(self, waiting: list[tuple[Any, Any, tuple[Any, ...], _Popen]]) -> None:
        for process, loop, arguments, _ in waiting:
            real = tuple(each.become_real() if type(each) in (_Queue, _Event) else each for each in arguments)
            for part in arguments:
                if type(part) is _Queue and part.worker_id is not None:
                    part.cancel_join_thread()  # as torch has asked
            process._popen, process._target, process._args, process._kwargs = None, loop, real, {}
            process._popen = process._Popen(process)
            process._sentinel = process._popen.sentinel
