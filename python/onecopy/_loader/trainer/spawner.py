"""Does a fork server's work where there can be none: it starts each worker as a new interpreter."""

import os
import pickle
import sys
import threading
import time
from collections.abc import Sequence
from multiprocessing import util

from onecopy._loader.protocol import (
    ForkFailed,
    ForkServerEvent,
    ForkServerRequest,
    StartWorker,
    WorkerEnded,
    WorkerStarted,
)
from onecopy._loader.spawn import SpawnPayload
from onecopy._loader.trainer.fork_server_link import signals_blocked
from onecopy._loader.transport import Channel
from onecopy._loader.worker import ForkServerSetup, SpawnedStart, WorkerMain
from onecopy._os import processes
from onecopy._os.children import Child
from onecopy._os.descriptors import off_standard_streams
from onecopy._os.files import memory_file

# Collecting garbage takes an eighth of the time that importing torch does, and finds next to none.
_SPAWN = (
    "import gc, sys; sys.path[:] = sys.argv[1:-1]; gc.disable(); "
    "from onecopy._loader.worker import run_spawned_worker; gc.freeze(); gc.enable(); run_spawned_worker()"
)
_TIMEOUT_SECONDS = 5.0


class Spawner:
    """It takes ForkServerLink's messages, and answers through `control` as a fork server would."""

    def __init__(self, main: WorkerMain, payload: SpawnPayload) -> None:
        self.control: Channel[ForkServerRequest, ForkServerEvent]
        self.control, theirs = Channel.pair()
        self._events: Channel[ForkServerEvent, ForkServerRequest] = Channel(theirs)
        self._start = SpawnedStart(
            ForkServerSetup(main, os.getpid(), processes.blocked_signals(), "spawn"), payload
        )
        self._running: dict[int, Child] = {}  # by token

    def _spawn(self, message: StartWorker, connection: int, status_file: int) -> Child:
        flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
        payload = self._start.payload
        util._flush_std_streams()  # type: ignore[attr-defined]
        with open(off_standard_streams(memory_file("onecopy-start")), "wb") as file, signals_blocked():
            pickle.dump((self._start, message.process), file)
            file.flush()
            descriptors = [file.fileno(), status_file, *payload.descriptors]
            return Child(
                [*flags, "-c", _SPAWN, *map(str, sys.path)], connection, descriptors, payload.handles
            )

    def _watch(self, token: int, child: Child) -> None:
        self._events.post(WorkerEnded(token, child.wait()))
        del self._running[token]
        child.close()

    def send(self, message: ForkServerRequest, descriptors: Sequence[int] = ()) -> None:
        if not isinstance(message, StartWorker):
            if child := self._running.get(message.token):
                child.signal(message.number)
            return
        try:
            child = self._running[message.token] = self._spawn(message, *descriptors)
        except OSError as error:
            self._events.post(ForkFailed(message.token, str(error)))
            return
        self._events.post(WorkerStarted(message.token, child.pid))
        threading.Thread(
            target=self._watch, args=(message.token, child), name="onecopy-child", daemon=True
        ).start()

    def stop(self, *, has_workers: bool) -> int:
        """Kills any worker that is left."""
        for child in list(self._running.values()):
            child.signal(processes.KILL)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self._running and time.monotonic() < deadline and not sys.is_finalizing():
            time.sleep(0.005)
        self._events.close()
        self.control.close()
        return 0
