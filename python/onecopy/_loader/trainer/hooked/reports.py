"""What the user is told about replaced workers, as it happens and in the run's summary."""

from onecopy._errors import warn
from onecopy._loader.protocol import ReplayResult
from onecopy._loader.trainer import ExitCause, recycling_notice, warn_once
from onecopy._run import notices

# For each: the reason in the summary, and what follows from it.
_REPLAY_WARNINGS = {
    ReplayResult.OTHER_BATCH: (
        "a replacement worker made its predecessor's last batch again, and got other data",
        "No index is lost or repeated, but later batches may differ from an undisturbed run's: they depend "
        "on something that the dataset or its transforms kept in the worker, or on the clock.",
    ),
    ReplayResult.OTHER_STREAM: (
        "a replacement worker replayed its stream, and got other data than the first time",
        "Samples may be lost or repeated. A stream is replayed exactly if its source can be read twice, "
        "and all its randomness is seeded.",
    ),
    ReplayResult.UNCHECKED: (
        "a replacement worker took over a stream between epochs, which could not be checked",
        "It has its predecessor's random state, and began each earlier epoch again, but lacks whatever the "
        "dataset gathered in the course of them.",
    ),
}


class Reports:
    def __init__(self) -> None:
        self._restarts = 0
        self._warnings_given: set[str] = set()

    def warn_once(self, message: str) -> None:
        warn_once(message, self._warnings_given)

    def restart(self, who: str, cause: ExitCause, work: str, replay_seconds: float) -> None:
        self._restarts += 1
        notices.restarted()
        delay = f" Catching up will take it about {replay_seconds:.0f} s." if replay_seconds >= 5 else ""
        warn(
            f"{who} {cause.description} while {work}. It was replaced, and its batches are redone (restart "
            f"{self._restarts}).{delay}\n{cause.stack}".strip()
        )

    def giving_up(self, error: Exception) -> None:
        notices.not_reproducible("a worker kept dying, and was given up")
        warn(str(error))  # torch raises an error of its own, which says less

    def nothing_to_compare(self) -> None:
        notices.not_checked("a stream's worker died before an epoch's first batch, with none to compare")

    def recycling(self, reason: str) -> None:
        notices.restarted(to_free_memory=True)
        self.warn_once(recycling_notice(reason))

    def replay_result(self, result: ReplayResult) -> None:
        if result != ReplayResult.SAME:
            reason, consequence = _REPLAY_WARNINGS[result]
            if result == ReplayResult.UNCHECKED:
                notices.not_checked(reason)
            else:
                notices.not_reproducible(reason)
            self.warn_once(f"{reason}. {consequence}")
