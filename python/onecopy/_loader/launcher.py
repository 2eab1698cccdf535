"""The trainer's handle on its template process."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing import spawn, util

from onecopy._loader.channel import Channel
from onecopy._loader.messages import Job
from onecopy._loader.shipping import Shipment
from onecopy._loader.template import GRACE_SECONDS, run_template

_SPAWN = (
    "import sys; sys.path[:] = sys.argv[3:]; from onecopy._loader.template import run_spawned_template; "
    "run_spawned_template(int(sys.argv[1]), int(sys.argv[2]))"
)


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """A child inherits the mask, so Ctrl-C cannot reach it even while it starts."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Launcher:
    """With a job, the template is a fork of the trainer. With a shipment it is a fresh interpreter that
    imports torch once, for all the workers; each of them imports the user's code for itself."""

    def __init__(self, cargo: Job | Shipment) -> None:
        self.control, theirs = Channel.pair()
        self._spawned: subprocess.Popen[bytes] | None = None
        trainer = os.getpid()
        util._flush_std_streams()  # type: ignore[attr-defined]
        try:
            with _interrupts_held():
                if isinstance(cargo, Shipment):
                    flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
                    command = [
                        spawn.get_executable(),
                        *flags,
                        "-c",
                        _SPAWN,
                        str(theirs),
                        str(trainer),
                        *map(str, sys.path),
                    ]
                    self._spawned = subprocess.Popen(
                        command, stdin=subprocess.DEVNULL, pass_fds=[theirs, *cargo.descriptors]
                    )
                    self._pid = self._spawned.pid
                else:
                    self._pid = os.fork()
                    if self._pid == 0:
                        self.control.close()
                        run_template(Channel(theirs), trainer, lambda: cargo)
        except BaseException:
            self.control.hang_up()
            raise
        finally:
            os.close(theirs)
        if isinstance(cargo, Shipment):
            self.tell(cargo)

    def tell(self, message: object, descriptors: Sequence[int] = ()) -> None:
        with contextlib.suppress(ConnectionError):  # its end is noticed by reading
            self.control.send(message, descriptors)

    def stop(self, *, patient: bool) -> int:
        """End the template, and with it every worker. Returns its exit code."""
        self.control.post(("stop",))
        deadline = time.monotonic() + (GRACE_SECONDS + 3) * patient
        poller = select.poll()
        poller.register(self.control.descriptor, select.POLLIN)
        try:
            while not self.control.is_at_end and poller.poll(max(0, 1000 * (deadline - time.monotonic()))):
                self.control.receive(wait=False)
        finally:
            self.control.hang_up()
            code = self._kill()
        return code

    def _kill(self) -> int:
        if self._spawned:
            self._spawned.kill()
            return self._spawned.wait()
        try:
            ended, status = os.waitpid(self._pid, os.WNOHANG)
            if not ended:
                os.kill(self._pid, signal.SIGKILL)
                _, status = os.waitpid(self._pid, 0)
        except ChildProcessError:  # the program reaps children by itself
            return 0
        return os.waitstatus_to_exitcode(status)
