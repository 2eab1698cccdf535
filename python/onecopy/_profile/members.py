"""Finds the processes of a job, also those that a launcher has detached, and ends them."""

import contextlib
import os
import time
from collections.abc import Collection

import psutil

from onecopy._profile.records import FOLDER_VARIABLE

_GRACE_SECONDS = 5.0
# They end by themselves, once they have removed what the others leave behind.
_CLEANERS = ("resource_tracker", "torch_shm_manager")


def is_running(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


class Members:
    def __init__(self, root: int, folder: str) -> None:
        self._root, self._folder = psutil.Process(root), folder
        self._born = self._root.create_time()
        self._known = {root: self._root}

    def adopt(self, pid: int) -> None:
        """Adds a process that has written records."""
        with contextlib.suppress(psutil.Error):
            if pid not in self._known and (process := psutil.Process(pid)).create_time() >= self._born:
                self._known[pid] = process

    def has(self, pid: int) -> bool:
        """Says whether that process is of the job, and still runs."""
        return pid in self._known and is_running(self._known[pid])

    def find(self) -> list[psutil.Process]:
        """Returns those that run, each after its parent. An orphan is known by its environment."""
        young = []
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).create_time() >= self._born:
                    young.append(process)
        for process in sorted(young, key=lambda each: (each.create_time(), each.pid)):
            with contextlib.suppress(psutil.Error, OSError):
                if self.has(process.ppid()) or process.environ().get(FOLDER_VARIABLE) == self._folder:
                    self._known[process.pid] = process
        self._known = {pid: process for pid, process in self._known.items() if is_running(process)}
        return sorted(self._known.values(), key=lambda each: (each.create_time(), each.pid))

    def find_but_cleaners(self) -> list[psutil.Process]:
        found = []
        for process in self.find():
            with contextlib.suppress(psutil.Error, OSError):
                if process == self._root or not any(name in str(process.cmdline()) for name in _CLEANERS):
                    found.append(process)
        return found

    def written_files(self) -> dict[str, tuple[int, int]]:
        """Returns the size and the time of each file that may be a checkpoint, so not of logs."""
        found = {}
        for process in self.find():
            with contextlib.suppress(psutil.Error, OSError):
                for file in process.open_files():
                    is_log = file.fd in (1, 2) or getattr(file, "mode", "w") in ("r", "a", "a+")
                    if not is_log and not file.path.startswith(self._folder):
                        with contextlib.suppress(OSError):
                            facts = os.stat(file.path)
                            found[file.path] = facts.st_size, facts.st_mtime_ns
        return found

    def end(self, trainers: Collection[int]) -> None:
        """Kills the trainers, which may answer SIGTERM by saving. Launchers get time to tidy up."""
        deadline = time.monotonic() + _GRACE_SECONDS
        asked: set[psutil.Process] = set()
        # A launcher may start another process meanwhile. One that is stuck in the kernel is left at last.
        while (left := self.find_but_cleaners()) and time.monotonic() < deadline + _GRACE_SECONDS:
            for process in sorted(left, key=lambda each: each.pid not in trainers):
                with contextlib.suppress(psutil.Error, OSError):
                    if process.pid in trainers or time.monotonic() > deadline:
                        process.kill()
                    elif process not in asked:
                        process.terminate()
            asked.update(left)
            time.sleep(0.02)
