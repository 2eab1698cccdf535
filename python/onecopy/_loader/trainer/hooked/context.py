"""What torch's iterator takes for a multiprocessing context."""

import contextlib
import functools
import queue
import signal
import time
import weakref
from collections.abc import Callable
from multiprocessing import util
from typing import Any, NamedTuple

import torch

from onecopy._loader.protocol import HookedJob, loop_arguments
from onecopy._loader.trainer import WorkerSlot, identity_of
from onecopy._loader.trainer.hooked.queues import SupervisedQueues, deadline_after
from onecopy._os.memory import HAS_SHM_FOLDER
from onecopy._os.processes import KILL, ExitSentinel
from onecopy._run import notices

_PINNED_POLL_SECONDS = 0.02


class _Replaceable:
    """This is a queue or the event. If we have to step aside, it gets the methods of a real one."""

    def __init__(self, context: "Context", make_real: Callable[[], Any]) -> None:
        self._context, self._make_real = context, make_real
        self._real: Any = None

    def become_real(self) -> Any:
        if self._real is None:
            self._real = self._make_real()
            names = [name for name in dir(self._real) if not name.startswith("_")]
            vars(self).update((name, getattr(self._real, name)) for name in names)
        return self._real


class _Queue(_Replaceable):
    def __init__(self, context: "Context", make_real: Callable[[], Any], worker_id: int | None) -> None:
        """The result queue has no `worker_id`."""
        super().__init__(context, make_real)
        self.worker_id = worker_id

    def put(self, item: object, block: bool = True, timeout: float | None = None) -> None:
        if self.worker_id is None:
            self._context.supervisor.put_result(item)
        else:
            self._context.watch_pinned_batches()
            self._context.supervisor.put(self.worker_id, item)

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        is_trainer = not self._context.has_pinning_thread
        return self._context.supervisor.get(timeout if block else 0, is_trainer=is_trainer)

    def qsize(self) -> int:
        """Batches that are done, or requests that are not."""
        return self._context.supervisor.count_waiting(self.worker_id)

    def empty(self) -> bool:
        return not self.qsize()

    def cancel_join_thread(self) -> None:
        """There is no thread."""

    def close(self) -> None:
        """The links close when the workers have ended."""


class _Event(_Replaceable):
    _is_set = False
    job: HookedJob  # for a new fork server. It lasts as long as the iterator, which alone has the event

    def set(self) -> None:
        self._is_set = True
        self._context.supervisor.set_done()

    def is_set(self) -> bool:
        return self._is_set


class _Popen:
    """It answers multiprocessing.Process about whichever process serves this worker id now."""

    def __init__(self, worker_id: int) -> None:
        self._worker_id = worker_id
        self.supervisor: SupervisedQueues | None = None
        self._sentinel = ExitSentinel()
        self._code_if_never_launched: int | None = None
        self._expected_to_end: object = None  # a link whose end the program expects

    @property
    def _slot(self) -> WorkerSlot:
        assert self.supervisor
        return self.supervisor.slots[self._worker_id]

    @property
    def pid(self) -> int | None:
        return self._slot.link.pid if self.supervisor else None

    @property
    def returncode(self) -> int | None:
        return self.poll()

    @property
    def sentinel(self) -> int:
        return self._sentinel.number

    def follow(self) -> None:
        """Makes `sentinel` stand for the present process."""
        self._sentinel.follow(self.pid or 0)

    def poll(self, flag: int = 0) -> int | None:
        """A worker that will be replaced counts as alive, or torch would give up."""
        if not self.supervisor:
            return self._code_if_never_launched
        slot = self._slot
        is_final = (
            slot.is_stopping
            or slot.is_lost
            or self._expected_to_end is slot.link
            or self.supervisor.is_closed
        )
        return self.supervisor.exit_code(slot, 0) if is_final else None

    def wait(self, timeout: float | None = None) -> int | None:
        if not self.supervisor:  # the iterator failed before it had made the last process
            self._code_if_never_launched = 1
            return 1
        code = self.supervisor.exit_code(self._slot, timeout)
        if code is not None:
            self._expected_to_end = self._slot.link
        return code

    def _signal(self, number: int) -> None:
        if self.supervisor:
            self._expected_to_end = self._slot.link
            self.supervisor.signal(self._slot, number)

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(KILL)

    def interrupt(self) -> None:
        self._signal(signal.SIGINT)

    def close(self) -> None:
        """The sentinel goes with this object."""


class _DeferredStart(NamedTuple):
    """torch believes this process to be running."""

    process: Any
    loop: Callable[..., None]
    arguments: tuple[object, ...]
    popen: _Popen


def _after_restart(iterator_id: int, popens: list["weakref.ref[_Popen]"], slot: WorkerSlot) -> None:
    # torch would take a later child that got the dead worker's pid for that worker.
    with contextlib.suppress(ValueError):
        torch._C._remove_worker_pids(iterator_id)
        torch._C._set_worker_pids(iterator_id, ())
    if popen := popens[slot.worker_id]():
        popen.follow()


def _get_pinned_batch(
    pinned: "weakref.ref[queue.Queue[object]]",
    supervisor: SupervisedQueues,
    block: bool = True,
    timeout: float | None = None,
) -> object:
    """Takes the place of `get` on the queue in which the trainer waits for torch's pinning thread.

    That thread asks for batches until the process ends, so it cannot tell whether a dead worker is missed.
    """
    batches, deadline = pinned(), deadline_after(timeout if block else 0)
    assert batches is not None
    while True:
        if batches.empty():
            supervisor.look_after_workers()
        left = max(0.0, deadline - time.monotonic())
        try:
            return queue.Queue.get(batches, timeout=min(left, _PINNED_POLL_SECONDS))
        except queue.Empty:
            if not left:
                raise


def _pause_pinning_at_exit(supervisor: SupervisedQueues) -> None:
    if util.is_exiting():
        supervisor.pause_pinning()


class Context:
    """It serves one iterator, which makes the result queue first, and then a queue and a process for each
    worker. All are launched with the last, since one fork server must have the arguments of all."""

    supervisor: SupervisedQueues

    def __init__(
        self, real: Any, iterator: Any, loader_name: str, prepare_for_proxies: Callable[[], None] | None
    ) -> None:
        """`prepare_for_proxies` is called in each spawned worker. With None, big lists stay as they are."""
        self._prepare = prepare_for_proxies
        self._real, self._loader_name = real, loader_name
        self._iterator_id, self._num_workers = id(iterator), iterator._num_workers
        self._pinning_iterator = weakref.ref(iterator) if iterator._pin_memory else None
        self.has_pinning_thread = bool(iterator._pin_memory)
        self._queues = 0
        self._waiting: list[_DeferredStart] = []

    def watch_pinned_batches(self) -> None:
        """Makes the trainer look after the workers while it waits on the queue of pinned batches."""
        if self._pinning_iterator is None:
            return
        pinned = getattr(self._pinning_iterator(), "_data_queue", None)  # torch makes it after the workers
        if isinstance(pinned, queue.Queue):
            self._pinning_iterator = None
            # multiprocessing calls it at exit, before it ends the workers. So does the end of the iterator.
            util.Finalize(pinned, _pause_pinning_at_exit, [self.supervisor], exitpriority=0)
            vars(pinned)["get"] = functools.partial(_get_pinned_batch, weakref.ref(pinned), self.supervisor)

    def Queue(self) -> _Queue:
        worker_id = self._queues - 1 if self._queues else None  # the first is the result queue
        self._queues += 1
        return _Queue(self, self._real.Queue, worker_id)

    def Event(self) -> _Event:
        return _Event(self, self._real.Event)

    def Process(self, **options: Any) -> Any:
        """Returns a real process, with its name and its place among the program's children."""
        process = self._real.Process(**options)
        process._Popen = self._defer_start
        return process

    def _defer_start(self, process: Any) -> Any:
        del process._Popen
        popen = _Popen(len(self._waiting))
        self._waiting.append(_DeferredStart(process, process._target, process._args, popen))
        if len(self._waiting) < self._num_workers:
            return popen
        waiting, self._waiting = self._waiting, []
        try:
            self._launch(waiting)
        except Exception as error:
            notices.left_alone(f"the workers of {self._loader_name}", str(error).rstrip(".") or repr(error))
            self._step_aside(waiting)
        return process._popen

    def _launch(self, waiting: list[_DeferredStart]) -> None:
        start_method = self._real.get_start_method()
        calls = [loop_arguments(start.loop, start.arguments) for start in waiting]
        prepare = None if start_method == "fork" else self._prepare
        job = HookedJob(waiting[0].loop, calls, prepare, shares_records=self._prepare is not None)
        identities = [identity_of(start.process) for start in waiting]
        popens = [weakref.ref(start.popen) for start in waiting]
        on_restart = functools.partial(_after_restart, self._iterator_id, popens)
        self.supervisor = SupervisedQueues(job, identities, start_method, on_restart)
        for part in waiting[0].arguments:
            if type(part) is _Event:
                part.job = job
        for process, _, _, popen in waiting:
            popen.supervisor = self.supervisor
            popen.follow()
            process._popen, process._sentinel = popen, popen.sentinel
        transport = (
            "their batches do not go through /dev/shm" if HAS_SHM_FOLDER else "the dataset is sent once"
        )
        notices.replaced(
            f"the workers of {self._loader_name}",
            f"replaced the workers of {self._loader_name}: {transport}, and one that dies is replaced.",
        )

    def _step_aside(self, waiting: list[_DeferredStart]) -> None:
        for process, loop, arguments, _ in waiting:
            real = tuple(
                each.become_real() if type(each) is _Queue or type(each) is _Event else each
                for each in arguments
            )
            for part in arguments:
                if type(part) is _Queue and part.worker_id is not None:
                    part.cancel_join_thread()  # as torch has asked
            process._popen, process._target, process._args, process._kwargs = None, loop, real, {}
            process._popen = process._Popen(process)
            process._sentinel = process._popen.sentinel
