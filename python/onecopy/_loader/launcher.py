"""The trainer's handle on its template process."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing import connection, forkserver, spawn, util

from onecopy._errors import LoaderError
from onecopy._loader import template
from onecopy._loader.channel import Channel, TooManyDescriptors
from onecopy._loader.messages import Payload
from onecopy._loader.shipping import Shipment

_SPAWN = (
    "import sys; sys.path[:] = sys.argv[2:]; from onecopy._loader.template import run_fresh_template; "
    "run_fresh_template(list(map(int, sys.argv[1].split())))"
)
_PATIENCE_SECONDS = 5.0


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """A child inherits the mask, so no signal can reach it even while it starts."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Launcher:
    """With a payload, the template is a fork of the trainer. With a shipment it is a fresh interpreter that
    imports torch once, for all the workers; each of them imports the user's code for itself."""

    def __init__(self, main: template.Main, cargo: Payload | Shipment, start_method: str) -> None:
        self.control, theirs = Channel.pair()
        self._spawned: subprocess.Popen[bytes] | None = None
        self._status_pipe: int | None = None
        setup = template.Setup(main, os.getpid(), signal.pthread_sigmask(signal.SIG_BLOCK, []), start_method)
        util._flush_std_streams()  # type: ignore[attr-defined]
        try:
            if not isinstance(cargo, Shipment):
                self._fork(theirs, setup, cargo)
            elif cargo.is_like_torch and start_method == "forkserver":
                self._ask_fork_server([theirs, *cargo.descriptors])
            else:
                self._spawn([theirs, *cargo.descriptors])
        except BaseException:
            self.control.hang_up()
            raise
        finally:
            os.close(theirs)
        if isinstance(cargo, Shipment):
            self.tell((setup, cargo))

    def _fork(self, theirs: int, setup: template.Setup, payload: Payload) -> None:
        with _signals_held():
            self._pid = os.fork()
            if self._pid == 0:
                self.control.close()
                template.run_template(Channel(theirs), setup, payload)

    def _spawn(self, descriptors: list[int]) -> None:
        flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
        numbers = " ".join(map(str, descriptors))
        command = [spawn.get_executable(), *flags, "-c", _SPAWN, numbers, *map(str, sys.path)]
        with _signals_held():
            self._spawned = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors)
        self._pid = self._spawned.pid

    def _ask_fork_server(self, descriptors: list[int]) -> None:
        """Whatever the program has it preload is then imported once, as for torch's own workers."""
        self._status_pipe, request = forkserver.connect_to_new_process(descriptors)
        with open(request, "wb") as file:
            pickle.dump({"sys_path": sys.path}, file)
            pickle.dump(template.InForkServer(), file)
        self._pid = forkserver.read_signed(self._status_pipe)

    def tell(self, message: object, descriptors: Sequence[int] = ()) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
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
        """End the template, which kills any worker that is left. Returns its exit code."""
        try:
            self.control.finish_sending()
            deadline = time.monotonic() + _PATIENCE_SECONDS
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
                    os.kill(self._pid, signal.SIGKILL)
                return int(forkserver.read_signed(self._status_pipe))
            return -signal.SIGKILL
        try:
            ended, status = os.waitpid(self._pid, os.WNOHANG)
            if not ended:
                os.kill(self._pid, signal.SIGKILL)
                _, status = os.waitpid(self._pid, 0)
        except ChildProcessError:  # the program reaps children by itself
            return 0
        return os.waitstatus_to_exitcode(status)
