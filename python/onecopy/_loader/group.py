"""A loader's worker processes: starts them, and notices when they end."""

import copy
import itertools
import os
import select
import signal
import time
from collections.abc import Sequence
from typing import Any

from onecopy._errors import LoaderError
from onecopy._loader import template
from onecopy._loader.launcher import Launcher
from onecopy._loader.link import WorkerLink
from onecopy._loader.messages import Ended, Payload, Refused, Started
from onecopy._loader.shipping import Shipment

POLL_SECONDS = 0.1


def identity_of(process: Any) -> Any:
    """A copy of a multiprocessing.Process with its name and settings alone, which pickles."""
    bare = copy.copy(process)
    for name in ("_target", "_args", "_kwargs", "_Popen", "_sentinel"):
        vars(bare).pop(name, None)
    bare._popen = None
    bare._config = {**process._config, "authkey": bytes(process.authkey)}
    return bare


class WorkerGroup:
    def __init__(self, main: template.Main, cargo: Payload | Shipment, start_method: str) -> None:
        self._main, self._cargo, self._start_method = main, cargo, start_method
        self._launcher: Launcher | None = None
        self._links: dict[int, WorkerLink] = {}
        self._tokens = itertools.count()
        self._home = os.getpid()
        self._is_closed = False
        self.template_exit_code: int | None = None  # of the latest that ended by itself

    @property
    def is_usable(self) -> bool:
        """Not once it is closed, nor in a forked child."""
        return not self._is_closed and self._home == os.getpid()

    def start(self, identity: Any) -> WorkerLink:
        self._launcher = self._launcher or Launcher(self._main, self._cargo, self._start_method)
        link = WorkerLink(self._launcher, next(self._tokens), identity)
        self._links[link.token] = link
        return link

    def dismiss(self, link: WorkerLink) -> None:
        link.signal(signal.SIGKILL)
        del self._links[link.token]
        link.close()

    def flush(self) -> None:
        for link in self._links.values():
            link.channel.flush()

    def poller(self, others: Sequence[int] = ()) -> select.poll:
        """For all that a worker or the template may have to say. Waiting on it changes nothing."""
        self.flush()
        poller = select.poll()
        channels = [link.channel for link in self._links.values()]
        for channel in channels + ([self._launcher.control] if self._launcher else []):
            if not channel.is_at_end:
                poller.register(channel.descriptor, channel.events)
        for descriptor in others:
            poller.register(descriptor, select.POLLIN)
        return poller

    def read_events(self) -> None:
        """Gives the links their pids and exit codes."""
        if not self._launcher:
            return
        while received := self._launcher.control.receive(wait=False):
            event = received[0]
            if isinstance(event, Refused):
                raise LoaderError(f"cannot start a worker: {event.reason}. Lower num_workers.")
            if link := self._links.get(event.token):
                if isinstance(event, Started):
                    link.pid = event.pid
                elif isinstance(event, Ended):
                    link.exit_code = event.exit_code
        if self._launcher.control.is_at_end:
            launcher, self._launcher = self._launcher, None
            self.template_exit_code = launcher.stop(has_workers=False)
            for link in self._links.values():
                if link.exit_code is None:
                    link.exit_code = -signal.SIGKILL  # they die with it

    def wait_for_events(self, seconds: float) -> None:
        if self._launcher:
            self._launcher.control.wait(seconds)
            self.read_events()

    def _running(self) -> list[WorkerLink]:
        return [link for link in self._links.values() if link.pid and link.exit_code is None]

    def close(self, grace_seconds: float = 0.0) -> None:
        """Workers find that the trainer has hung up, and are killed if they outlast the grace."""
        if not self.is_usable:
            return
        self._is_closed = True
        try:
            for link in self._links.values():
                link.channel.hang_up()
            deadline = time.monotonic() + grace_seconds
            self.read_events()
            while self._running() and time.monotonic() < deadline:
                self.wait_for_events(deadline - time.monotonic())
        finally:
            if self._launcher:
                has_started = any(link.pid for link in self._links.values())
                self._launcher.stop(has_workers=has_started or self._start_method == "fork")
            for link in self._links.values():
                link.exit_code = -signal.SIGKILL if link.exit_code is None else link.exit_code
                link.close()
            self._links, self._launcher = {}, None
            if type(self._cargo) is Shipment:  # isinstance would ask a weak proxy, which may be dead
                self._cargo.close()
            del self._cargo
