"""The trainer's handle on one worker process."""

import os
import signal
import time
from typing import Any

from onecopy._loader import parcels
from onecopy._loader.casualties import Death
from onecopy._loader.channel import Channel
from onecopy._loader.launcher import Launcher
from onecopy._loader.messages import Leaving, Signal, Start
from onecopy._loader.slabs import SlabReader
from onecopy._loader.status import PHASE, PLACE, STACK_SIGNAL, TICKET, StatusPage

# A longer pause between two looks at a worker is the trainer's own: a step, or a suspended job.
_LONGEST_LOOK_SECONDS = 0.5


class WorkerLink:
    def __init__(self, launcher: Launcher, token: int, process: Any) -> None:
        self._launcher, self.token = launcher, token
        self.channel, theirs = Channel.pair()
        self.status = StatusPage()
        self._slabs = SlabReader()
        self.pid: int | None = None
        self.exit_code: int | None = None
        self.leaving: Leaving | None = None  # set if it ends of its own accord
        self.stall: Death | None = None  # set once it is killed for one
        self.was_reported = False
        self._seen: object = None
        self._stalled_for, self._looked_at = 0.0, time.monotonic()
        try:
            launcher.tell(Start(token, process), [theirs, self.status.descriptor])
        finally:
            os.close(theirs)

    def post(self, *messages: object) -> None:
        """The slabs that have come back go with them."""
        self._slabs.on_return = None
        returned = self._slabs.returned()
        self.channel.post(*([returned] if returned else []), *messages)

    def _return_slabs(self) -> None:
        if returned := self._slabs.returned():
            self.channel.post(returned)

    def note_idle(self) -> None:
        """No order may follow for long, so slabs go back at once, for the worker to free."""
        self._slabs.on_return = self._return_slabs
        self._return_slabs()

    def receive(self) -> Any:
        """The next message, with a Delivery for a batch. None if no whole one is there."""
        while received := self.channel.receive(wait=False):
            message, descriptors = received
            if isinstance(message, Leaving):
                self.leaving = message
                continue
            self.note_progress()
            is_batch = isinstance(message, parcels.Parcel)
            return parcels.receive(message, descriptors, self._slabs) if is_batch else message
        return None

    def note_progress(self) -> None:
        self._stalled_for, self._looked_at, self.was_reported = 0.0, time.monotonic(), False

    def seconds_without_progress(self) -> float:
        cells = self.status.cells
        if (doing := (self.pid, cells[TICKET], cells[PHASE], cells[PLACE])) != self._seen:
            self._seen = doing
            self.note_progress()
        now = time.monotonic()
        self._stalled_for += min(now - self._looked_at, _LONGEST_LOOK_SECONDS)
        self._looked_at = now
        return self._stalled_for

    def signal(self, number: int) -> None:
        # Through its parent, which alone knows that the pid is still this worker's.
        if self.exit_code is None:
            self._launcher.tell(Signal(self.token, int(number)))

    def abandon(self) -> None:
        """Kill it, and read nothing more of what it sent."""
        self.signal(signal.SIGKILL)
        self.channel.hang_up()
        self.leaving = None

    def stack(self) -> str:
        self.signal(STACK_SIGNAL)
        deadline = time.monotonic() + 0.5
        while not self.status.has_stack() and time.monotonic() < deadline:
            time.sleep(0.005)
        time.sleep(0.02)  # it is printed a line at a time
        return self.status.read_stack() or "(it gave no stack)"

    def close(self) -> None:
        self.channel.hang_up()
        self.status.close()
        self._slabs.close()
