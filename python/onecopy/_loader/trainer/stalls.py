"""Notices workers that have a batch to make and make no progress."""

from collections.abc import Callable

from onecopy._errors import warn
from onecopy._loader.trainer.exit_causes import stall_cause
from onecopy._loader.trainer.worker_link import WorkerLink
from onecopy._loader.transport import PHASE, Phase
from onecopy._os.processes import KILL

_LONG_STALL_SECONDS = 60.0
EXIT_SECONDS = 5.0  # what torch gives a worker to finish whatever file it is writing
_FORK_ADVICE = (
    "\nIf it waits on a lock or thread pool that the parent used, as OpenCV's, pass "
    "multiprocessing_context='spawn'."
)


class StallWatch:
    def __init__(self, stall_timeout: float | None, *, forks: bool) -> None:
        self._timeout, self._forks = stall_timeout, forks

    def check(self, link: WorkerLink, describe: Callable[[], str]) -> None:
        if not link.pid or link.stall or link.exit_code is not None:
            return
        seconds, limit = link.seconds_without_progress(), self._timeout
        if limit and link.status.cells[PHASE] == Phase.LAUNCHING and not self._forks:
            limit = max(limit, _LONG_STALL_SECONDS)  # imports are slow, and say nothing of samples
        advice = _FORK_ADVICE if self._forks else ""
        if (link.planned_exit or link.channel.is_at_end) and seconds > EXIT_SECONDS:
            link.signal(KILL)  # it is done, but a thread of the dataset's keeps it from exiting
        elif limit and seconds > limit:
            link.stall = stall_cause(seconds, link.stack() + advice)
            link.signal(KILL)
        elif seconds > _LONG_STALL_SECONDS and not link.was_reported:
            link.was_reported = True
            warn(
                f"a worker has made no progress for {seconds:.0f} s. {describe()}{link.stack()}\n"
                f"stall_timeout, or `onecopy run --stall-timeout`, sets when such a worker is "
                f"replaced.{advice}"
            )
