"""The run that finds the ceiling: after some real batches, the trainer gets those again and again."""

import contextlib
import json
import os
import time

import psutil

from onecopy._distributed import group_rank_and_size
from onecopy._os.linux.read_only import written_files
from onecopy._profile.probe import seal, trace
from onecopy._profile.probe.batches import describe
from onecopy._profile.probe.copies import KeptBatch
from onecopy._profile.probe.lifetime import halt
from onecopy._profile.records import CEILING_VARIABLE, CeilingPlan, Loader, Repeating

_KEPT_BYTES = 256 << 20
_QUIET_SECONDS, _QUIET_SHARE_OF_A_CORE = 0.3, 0.1
_SETTLING_SECONDS, _MEETING_SECONDS = 30.0, 60.0


def _activity() -> tuple[float, dict[int, int]]:
    """Returns the CPU time of the trainer and its workers so far, and the sizes of the files it writes."""
    used = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            used += sum(child.cpu_times()[:2])
    return used, {descriptor: facts.st_size for descriptor, facts in written_files().items()}


def _wait_until_idle() -> None:
    """Lets the loader fill its queue, and a thread finish what it saves."""
    deadline, (used, sizes) = time.monotonic() + _SETTLING_SECONDS, _activity()
    while time.monotonic() < deadline:
        time.sleep(_QUIET_SECONDS)
        (used, sizes), earlier = _activity(), (used, sizes)
        if used - earlier[0] < _QUIET_SECONDS * _QUIET_SHARE_OF_A_CORE and sizes == earlier[1]:
            return


class Repeater:
    def __init__(self) -> None:
        self._plan = CeilingPlan(*json.loads(os.environ[CEILING_VARIABLE]))
        self._kept: list[KeptBatch] = []
        self._kept_bytes = 0
        self._is_repeating = False

    def _takes(self, loader: Loader) -> bool:
        return [loader.rank, loader.number] in self._plan.loaders

    def note_new_iterator(self) -> None:
        if self._is_repeating:
            halt("it was about to begin an epoch, or to validate")

    def keep(self, loader: Loader, batch: object) -> None:
        """Keeps several batches, since their shapes may differ, and the time of a step with them."""
        if self._takes(loader) and not self._is_repeating and self._kept_bytes < _KEPT_BYTES:
            try:
                self._kept.append(KeptBatch(batch))
            except Exception as error:
                halt(f"its batches cannot be copied ({type(error).__name__}: {error})")
            self._kept_bytes += describe(batch, loader.number, in_full=False).size

    def is_due(self, loader: Loader, given: int) -> bool:
        """Says whether the next batch is a repeat. Before the first, this seals the trainer."""
        if not self._takes(loader) or given < self._plan.real_batches:
            return False
        if self._plan.last_batch is not None and given >= self._plan.last_batch:
            halt("the epoch was about to end")
        if not self._is_repeating:
            self._begin(loader)
        return True

    def batch(self, given: int) -> object:
        return self._kept[given % len(self._kept)].fresh()

    def _begin(self, loader: Loader) -> None:
        ranks = {rank for rank, _ in self._plan.loaders}
        if (group := group_rank_and_size()) and group[1] > len(ranks):
            halt("some of its ranks are on another machine or have no loader, and so cannot be guarded")
        _wait_until_idle()
        # Gradients carry the wrong data to every rank, so none repeats until all are sealed.
        flag = os.open(trace.path_of(f"sealing-{loader.rank}"), os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            seal.seal(keep=flag)
        except OSError as error:
            halt(f"its files cannot be guarded ({error.strerror})")
        os.write(flag, b"sealed")
        deadline = time.monotonic() + _MEETING_SECONDS
        while not all(map(_is_sealed, ranks)):
            if time.monotonic() > deadline:
                halt("another rank did not ask for its batch")
            time.sleep(0.01)
        self._is_repeating = True
        trace.write(Repeating(loader.number, time.perf_counter()))


def _is_sealed(rank: int) -> bool:
    path = trace.path_of(f"sealing-{rank}")
    return os.path.exists(path) and os.path.getsize(path) > 0
