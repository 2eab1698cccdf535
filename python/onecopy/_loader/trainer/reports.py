"""What the user is told about replaced workers, as it happens and in the run's summary."""

import re
from dataclasses import dataclass, field

from onecopy._errors import LoaderError, warn
from onecopy._loader.protocol import ReplayResult
from onecopy._loader.trainer.exit_causes import ExitCause
from onecopy._run import notices, settings

_LONG_REPLAY_SECONDS = 5
_OTHER_BATCH = "a replacement worker made its predecessor's last batch again, and got other data"
# What happened to a stream, and why.
_STREAM_PROBLEMS = {
    ReplayResult.OTHER_STREAM: (
        "a new worker replayed its stream, and got other data than the first time",
        "A stream is replayed exactly if its source can be read twice, and all its randomness is seeded.",
    ),
    ReplayResult.UNCHECKED: (
        "a new worker took over a stream at an epoch's start, which could not be checked",
        "No batch of that epoch had come, with which to compare it.",
    ),
}


def stream_problem(result: ReplayResult) -> str:
    """Says in sentences why a stream cannot be taken up where it was."""
    return ". ".join(_STREAM_PROBLEMS[result])


def replay_error(worker_id: int, result: ReplayResult) -> LoaderError:
    return LoaderError(
        f"worker {worker_id} cannot be replaced without losing or repeating samples: "
        f'{stream_problem(result)} To go on all the same, pass on_replay_mismatch="continue", or set '
        f"{settings.ON_REPLAY_MISMATCH}=continue."
    )


@dataclass
class Reports:
    """It counts replaced workers, and remembers what the user has been told."""

    restarts: int = 0
    recycles: int = 0
    _told: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        # The figures in a message vary; its words tell whether it is the same one.
        if (words := re.sub(r"[\d.,]+( [KMGT]i?B| B)?", "", message)) not in self._told:
            self._told.add(words)
            warn(message)

    def count_death(self) -> None:
        self.restarts += 1
        notices.restarted()

    def death(self, what: str, cause: ExitCause, outcome: str, replay_seconds: float = 0) -> None:
        sentences = [f"{what}. {outcome} (restart {self.restarts})."]
        if replay_seconds >= _LONG_REPLAY_SECONDS:
            sentences.append(f"Catching up will take it about {replay_seconds:.0f} s.")
        if cause.remark:
            sentences.append(cause.remark)
        warn(f"{' '.join(sentences)}\n{cause.stack}".strip())

    def recycling(self, reason: str) -> None:
        self.recycles += 1
        notices.restarted(to_free_memory=True)
        self.warn_once(
            f"a worker {reason}, and was recycled. No sample is lost, but what the dataset and its "
            "transforms had gathered in it is. Further ones are only counted."
        )

    def not_recycled(self, reason: str) -> None:
        self.warn_once(
            f"a worker {reason}. It is not recycled: a fresh one could not find its place in the stream."
        )

    def nothing_to_compare(self) -> None:
        notices.not_checked("a stream's worker died before its first batch, with none to compare")

    def going_on_despite(self, result: ReplayResult) -> None:
        if result == ReplayResult.OTHER_BATCH:
            notices.not_reproducible(_OTHER_BATCH)
            self.warn_once(
                f"{_OTHER_BATCH}. No index is lost or repeated, but later batches may differ from an "
                "undisturbed run's: they depend on something that the dataset or its transforms kept in the "
                "worker, or on the clock."
            )
            return
        problem, explanation = _STREAM_PROBLEMS[result]
        (notices.not_checked if result == ReplayResult.UNCHECKED else notices.not_reproducible)(problem)
        self.warn_once(f"{problem}. Samples may be lost or repeated. {explanation}")
