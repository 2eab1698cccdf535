"""The trainer's handle on one worker process."""

import os
import time

from onecopy._loader.casualties import Death
from onecopy._loader.channel import Channel
from onecopy._loader.launcher import Launcher
from onecopy._loader.messages import Task
from onecopy._loader.slabs import SlabReader
from onecopy._loader.status import PHASE, PLACE, STACK_SIGNAL, TICKET, StatusPage


class WorkerLink:
    def __init__(self, launcher: Launcher, token: int) -> None:
        self._launcher, self.token = launcher, token
        self.channel, theirs = Channel.pair()
        self.status = StatusPage()
        self.slabs = SlabReader()
        self.pid: int | None = None
        self.is_leaving = False  # of its own accord
        self.stall: Death | None = None  # set once it is killed for one
        self.was_reported = False
        self._seen: object = None
        self._since = time.monotonic()
        launcher.tell(("start", token), [theirs, self.status.descriptor])
        os.close(theirs)

    def order(self, ticket: int, task: Task) -> None:
        order = ticket, task.position, task.indices, task.probe, task.banned
        self.channel.post((order, self.slabs.returned()))

    def note_progress(self) -> None:
        self._since, self.was_reported = time.monotonic(), False

    def seconds_without_progress(self) -> float:
        cells = self.status.cells
        if (now := (self.pid, cells[TICKET], cells[PHASE], cells[PLACE])) != self._seen:
            self._seen = now
            self.note_progress()
        return time.monotonic() - self._since

    def signal(self, number: int) -> None:
        # Through its parent, which alone knows that the pid is still this worker's.
        self._launcher.tell(("signal", self.token, int(number)))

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
