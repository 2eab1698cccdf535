"""Where the time of making batches goes, in this process. A thread looks at the stacks now and then."""

import collections
import itertools
import os
import sys
import threading
import time
from types import CodeType

from onecopy._os import processes
from onecopy._os.resources import seconds_waited_for_a_core
from onecopy._profile.probe import stages, trace
from onecopy._profile.records import Work
from onecopy._run.notices import is_worker

_LOOK_SECONDS = 0.0137  # no round number, which a periodic job would keep step with
# At that rate, looking costs over 1% of a core. Only a short job needs so many looks.
_QUICK_LOOKS, _LATER_LOOK_SECONDS = 100, 4 * _LOOK_SECONDS
_REPORT_SECONDS = 0.05
# The thread gets the GIL this soon. At the default of 5 ms it would see Python code mostly at its next
# native call, and blame that.
_SWITCH_SECONDS = 0.0002


class WorkMeter:
    def __init__(self, root: CodeType | None) -> None:
        """Without `root`, the code that calls the fetchers, no thread looks."""
        self.pid, self.is_worker = os.getpid(), is_worker()
        self.stages: dict[stages.Stage, float] = collections.defaultdict(float)
        self._batches = self._samples = 0
        self._wall = self._cpu = self._due = 0.0
        self._runnable = seconds_waited_for_a_core()
        if root:
            sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_SECONDS))
            threading.Thread(target=self._look, args=[root], name="onecopy-profile", daemon=True).start()

    def _look(self, root: CodeType) -> None:
        processes.block_all_signals()
        last = time.perf_counter()
        for looks in itertools.count():
            time.sleep(_LOOK_SECONDS if looks < _QUICK_LOOKS else _LATER_LOOK_SECONDS)
            # Native code that holds the GIL delays a look, which then stands for all of that time.
            last, before = time.perf_counter(), last
            self._count_stacks(root, last - before)

    def _count_stacks(self, root: CodeType, seconds: float) -> None:
        for frame in sys._current_frames().values():
            stage = stages.stage_of_fetch(frame, root)
            if stage := stage or (stages.stage_of_sending(frame) if self.is_worker else None):
                self.stages[stage] += seconds

    def count_batch(self, samples: int, wall: float, cpu: float) -> None:
        self._batches, self._samples = self._batches + 1, self._samples + samples
        self._wall, self._cpu = self._wall + wall, self._cpu + cpu
        if (now := time.perf_counter()) < self._due:
            return
        self._runnable, before = seconds_waited_for_a_core(), self._runnable
        self.stages, seen = collections.defaultdict(float), self.stages
        trace.write(
            Work(
                end=now,
                process_cpu=time.process_time(),
                is_worker=self.is_worker,
                batches=self._batches,
                samples=self._samples,
                wall=self._wall,
                cpu=self._cpu,
                runnable=None if before is None else (self._runnable or 0) - before,
                stages=[(*stage, seconds) for stage, seconds in list(seen.items())],
            )
        )
        self._batches = self._samples = 0
        self._wall, self._cpu, self._due = 0.0, 0.0, now + _REPORT_SECONDS
