"""A loader's worker processes: starts them, and notices when they end."""

import copy
import itertools
import os
import time
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from typing import Any, cast

from onecopy._errors import LoaderError
from onecopy._loader.protocol import ForkFailed, WorkerEnded, WorkerJob, WorkerStarted
from onecopy._loader.spawn import SpawnPayload
from onecopy._loader.trainer.fork_server_link import ForkServerLink
from onecopy._loader.trainer.spawner import Spawner
from onecopy._loader.trainer.worker_link import WorkerLink
from onecopy._loader.transport import Channel
from onecopy._loader.worker import WorkerMain
from onecopy._os.polling import Poller
from onecopy._os.processes import FORKS_AFTER_IMPORTS, KILL

POLL_SECONDS = 0.1


def identity_of(process: Any) -> BaseProcess:
    """Returns a copy of a multiprocessing.Process with its name and settings alone, which pickles."""
    bare = copy.copy(process)
    for name in ("_target", "_args", "_kwargs", "_Popen", "_sentinel"):
        vars(bare).pop(name, None)
    bare._popen = None
    bare._config = {**process._config, "authkey": bytes(process.authkey)}
    return cast(BaseProcess, bare)


class WorkerGroup:
    def __init__(self, main: WorkerMain, job: WorkerJob | SpawnPayload, start_method: str) -> None:
        self._main, self._job, self._start_method = main, job, start_method
        self._fork_server: ForkServerLink | Spawner | None = None
        self._links: dict[int, WorkerLink] = {}
        self._tokens = itertools.count()
        self._owner_pid = os.getpid()
        self._is_closed = False
        self._has_fork_server_died = False

    @property
    def is_usable(self) -> bool:
        """A group is usable until it is closed, and never in a forked child."""
        return not self._is_closed and self._owner_pid == os.getpid()

    def _new_parent(self) -> ForkServerLink | Spawner:
        if type(self._job) is SpawnPayload and self._start_method == "spawn" and not FORKS_AFTER_IMPORTS:
            return Spawner(self._main, self._job)
        return ForkServerLink(self._main, self._job, self._start_method)

    def start(self, identity: BaseProcess) -> WorkerLink:
        self._fork_server = self._fork_server or self._new_parent()
        link = WorkerLink(self._fork_server, next(self._tokens), identity)
        self._links[link.token] = link
        return link

    def remove(self, link: WorkerLink) -> None:
        link.signal(KILL)
        del self._links[link.token]
        link.close()

    def flush(self) -> None:
        for link in self._links.values():
            link.channel.flush()

    def poller(self, others: Sequence[int] = ()) -> Poller:
        """Returns a poller for all that a worker or the fork server may have to say. Waiting on it changes
        nothing."""
        self.flush()
        poller = Poller()
        channels: list[Channel[Any, Any]] = [link.channel for link in self._links.values()]
        if self._fork_server:
            channels.append(self._fork_server.control)
        for channel in channels:
            if not channel.is_at_end:
                channel.add_to(poller)
        for descriptor in others:
            poller.watch(descriptor)
        return poller

    def read_events(self) -> None:
        """Gives the links their pids and exit codes."""
        if not self._fork_server:
            return
        while received := self._fork_server.control.receive(wait=False):
            event, _ = received
            if isinstance(event, ForkFailed):
                raise LoaderError(f"cannot start a worker: {event.reason}. Lower num_workers.")
            if link := self._links.get(event.token):
                if isinstance(event, WorkerStarted):
                    link.pid = event.pid
                elif isinstance(event, WorkerEnded):
                    link.exit_code = event.exit_code
        if self._fork_server.control.is_at_end:
            fork_server, self._fork_server = self._fork_server, None
            exit_code, self._has_fork_server_died = fork_server.stop(has_workers=False), True
            for link in self._links.values():
                if link.exit_code is None:
                    link.exit_code, link.fork_server_exit_code = -KILL, exit_code  # they die with it

    def take_news_of_fork_server(self) -> bool:
        """Returns True once for each death of the fork server."""
        has_died, self._has_fork_server_died = self._has_fork_server_died, False
        return has_died

    def wait_for_events(self, seconds: float) -> None:
        if self._fork_server:
            self._fork_server.control.wait(seconds)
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
            if self._fork_server:
                has_started = any(link.pid for link in self._links.values())
                self._fork_server.stop(has_workers=has_started or self._start_method == "fork")
            for link in self._links.values():
                if link.exit_code is None:
                    link.exit_code = -KILL
                link.close()
            self._links, self._fork_server = {}, None
            if type(self._job) is SpawnPayload:  # isinstance would ask a weak proxy, which may be dead
                self._job.close()
            del self._job
