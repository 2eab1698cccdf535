"""The trainer's handle on its fork server."""

import contextlib
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing import connection, forkserver, spawn, util

from onecopy._errors import LoaderError
from onecopy._loader.protocol import ForkServerEvent, ForkServerRequest, WorkerJob
from onecopy._loader.spawn import SpawnPayload
from onecopy._loader.transport import Channel
from onecopy._loader.worker import (
    ForkServerProcess,
    ForkServerSetup,
    SpawnedStart,
    WorkerMain,
    run_fork_server,
)
from onecopy._os import processes
from onecopy._os.sockets import TooManyDescriptors

_SPAWN = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from onecopy._loader.worker import run_spawned_fork_server; "
    "run_spawned_fork_server(list(map(int, sys.argv[1].split())))"
)
_TIMEOUT_SECONDS = 5.0


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """A child inherits the mask, so no signal can reach it even while it starts."""
    mask = processes.blocked_signals()
    try:
        processes.block_all_signals()
        yield
    finally:
        processes.block_only(mask)


class ForkServerLink:
    """Given the job itself, the fork server is a fork of the trainer. Given a spawn payload, it is a new
    interpreter that imports torch once, for all the workers; each imports the user's code for itself."""

    def __init__(self, main: WorkerMain, job: WorkerJob | SpawnPayload, start_method: str) -> None:
        self.control: Channel[ForkServerRequest | SpawnedStart, ForkServerEvent]
        self.control, theirs = Channel.pair()
        self._spawned: subprocess.Popen[bytes] | None = None
        self._status_pipe: int | None = None
        setup = ForkServerSetup(main, os.getpid(), processes.blocked_signals(), start_method)
        util._flush_std_streams()  # type: ignore[attr-defined]
        try:
            if not isinstance(job, SpawnPayload):
                self._fork(theirs, setup, job)
            elif job.is_like_torch and start_method == "forkserver":
                self._start_through_multiprocessing([theirs, *job.descriptors])
            else:
                self._spawn([theirs, *job.descriptors])
        except BaseException:
            self.control.hang_up()
            raise
        finally:
            os.close(theirs)
        if isinstance(job, SpawnPayload):
            self.send(SpawnedStart(setup, job))

    def _fork(self, theirs: int, setup: ForkServerSetup, job: WorkerJob) -> None:
        with signals_blocked():
            self._pid = processes.fork()
            if self._pid == 0:
                self.control.close()
                run_fork_server(Channel(theirs), setup, job)

    def _spawn(self, descriptors: list[int]) -> None:
        flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
        numbers = " ".join(map(str, descriptors))
        command = [spawn.get_executable(), *flags, "-c", _SPAWN, numbers, *map(str, sys.path)]
        with signals_blocked():
            self._spawned = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors)
        self._pid = self._spawned.pid

    def _start_through_multiprocessing(self, descriptors: list[int]) -> None:
        """What the program has multiprocessing preload is then imported once, as for torch's own workers."""
        self._status_pipe, request = forkserver.connect_to_new_process(descriptors)
        with open(request, "wb") as file:
            pickle.dump({"sys_path": sys.path}, file)
            pickle.dump(ForkServerProcess(), file)
        self._pid = forkserver.read_signed(self._status_pipe)

    def send(self, message: ForkServerRequest | SpawnedStart, descriptors: Sequence[int] = ()) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            try:
                return self.control.send(message, descriptors)
            except ConnectionError:
                return  # its end is noticed by reading
            except TooManyDescriptors:
                if time.monotonic() > deadline:
                    raise LoaderError(
                        "cannot start a worker: this user has too many file descriptors under way between "
                        "processes. Raise `ulimit -n`."
                    ) from None
                time.sleep(0.01)

    def stop(self, *, has_workers: bool) -> int:
        """Ends the fork server, which kills any worker that is left. Returns its exit code."""
        try:
            self.control.finish_sending()
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            # Its children's CPU time counts as the trainer's only if it waits for them.
            while (
                has_workers and not self.control.is_at_end and self.control.wait(deadline - time.monotonic())
            ):
                self.control.receive(wait=False)
        finally:
            self.control.hang_up()
            code = self._kill()
        return code

    def _kill(self) -> int:
        if self._spawned:
            self._spawned.kill()
            return self._spawned.wait()
        if self._status_pipe is not None:
            with contextlib.suppress(OSError, EOFError), open(self._status_pipe, "rb"):
                if not connection.wait([self._status_pipe], 0):
                    os.kill(self._pid, processes.KILL)
                return int(forkserver.read_signed(self._status_pipe))
            return -processes.KILL
        try:
            if (exit_code := processes.exit_code_if_ended(self._pid)) is not None:
                return exit_code
            os.kill(self._pid, processes.KILL)
            return processes.wait_for_exit(self._pid)
        except ChildProcessError:  # the program reaps children by itself
            return 0
