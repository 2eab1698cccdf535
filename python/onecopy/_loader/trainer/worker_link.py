"""The trainer's handle on one worker process."""

import socket
import time
from multiprocessing.process import BaseProcess

from onecopy._loader.protocol import (
    ItemReply,
    Notice,
    PlannedExit,
    ReplayResult,
    SignalWorker,
    StartWorker,
    WorkerEvent,
    WorkerReady,
    WorkerRequest,
)
from onecopy._loader.trainer.exit_causes import ExitCause
from onecopy._loader.trainer.fork_server_link import ForkServerLink
from onecopy._loader.trainer.spawner import Spawner
from onecopy._loader.transport import (
    OFFSET,
    PHASE,
    REQUEST,
    BatchMessage,
    Channel,
    ReceivedBatch,
    ReleasedSlabs,
    SlabReader,
    StatusPage,
    receive_batch,
)
from onecopy._os.processes import KILL, STACK_DUMP_SIGNAL

# A longer pause between two looks at a worker is the trainer's own: a step, or a suspended job.
_LONGEST_LOOK_SECONDS = 0.5


class WorkerLink:
    def __init__(self, parent: ForkServerLink | Spawner, token: int, process: BaseProcess) -> None:
        self._parent, self.token = parent, token
        self.channel: Channel[WorkerRequest | ReleasedSlabs, WorkerEvent | BatchMessage]
        self.channel, theirs = Channel.pair()
        self.status = StatusPage()
        self._slabs = SlabReader()
        self.pid: int | None = None
        self.exit_code: int | None = None
        self.fork_server_exit_code: int | None = None  # set if it died with its fork server
        self.planned_exit: PlannedExit | None = None  # set if it ends of its own accord
        self.stall: ExitCause | None = None  # set once it is killed for one
        self.was_reported = False
        self._seen: object = None
        self._stalled_for, self._looked_at = 0.0, time.monotonic()
        try:
            parent.send(StartWorker(token, process), [theirs, self.status.descriptor])
        finally:
            socket.close(theirs)

    def post(self, *messages: WorkerRequest) -> None:
        """Sends messages, and with them the slabs that have come back."""
        self._slabs.on_release = None
        if released := self._slabs.released():
            self.channel.post(released, *messages)
        else:
            self.channel.post(*messages)

    def _release_slabs(self) -> None:
        if released := self._slabs.released():
            self.channel.post(released)

    def note_idle(self) -> None:
        """No request may follow for long, so slabs go back at once, for the worker to free."""
        self._slabs.on_release = self._release_slabs
        self._release_slabs()

    def receive(self) -> ReceivedBatch[ItemReply] | Notice | WorkerReady | ReplayResult | None:
        """Returns the next message, or None if no whole one is there."""
        while received := self.channel.receive(wait=False):
            message, descriptors = received
            if isinstance(message, PlannedExit):
                self.planned_exit = message
                continue
            self.note_progress()
            if isinstance(message, BatchMessage):
                batch = receive_batch(message, descriptors, self._slabs)
                batch.reply = ItemReply._make(batch.reply)
                return batch
            return message
        return None

    def note_progress(self) -> None:
        self._stalled_for, self._looked_at, self.was_reported = 0.0, time.monotonic(), False

    def seconds_without_progress(self) -> float:
        cells = self.status.cells
        if (doing := (self.pid, cells[REQUEST], cells[PHASE], cells[OFFSET])) != self._seen:
            self._seen = doing
            self.note_progress()
        now = time.monotonic()
        self._stalled_for += min(now - self._looked_at, _LONGEST_LOOK_SECONDS)
        self._looked_at = now
        return self._stalled_for

    def signal(self, number: int) -> None:
        # Through its parent, which alone knows that the pid is still this worker's.
        if self.exit_code is None:
            self._parent.send(SignalWorker(self.token, int(number)))

    def abandon(self) -> None:
        """Kills the worker, and reads nothing more of what it sent."""
        self.signal(KILL)
        self.channel.hang_up()
        self.planned_exit = None

    def stack(self) -> str:
        self.signal(STACK_DUMP_SIGNAL)
        deadline = time.monotonic() + 0.5
        while not self.status.has_stack() and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(0.02)  # it is printed a line at a time
        return self.status.read_stack() or "(it gave no stack)"

    def close(self) -> None:
        self.channel.hang_up()
        self.status.close()
        self._slabs.close()
