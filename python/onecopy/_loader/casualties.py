"""Why a worker died, and whether a sample is to blame."""

import pickle
import signal
from dataclasses import dataclass

from onecopy._errors import LoaderError
from onecopy._loader.fetching import describe_samples
from onecopy._loader.messages import Job, Task
from onecopy._loader.status import WHOLE_BATCH, Phase
from onecopy._os.memory import out_of_memory_kills, tightest_budget
from onecopy._sizes import format_size

# A crash says much about what the worker was doing. A signal from outside may be chance, and says little.
_CRASH, _OUTSIDE = 10, 1
_STRIKES_TO_BLAME = 10
_STRIKES_FOR_A_BATCH = 60
_STRIKES_WITHOUT_PROGRESS = 30
# Out-of-memory kills count as one spell until so many batches pass without one.
_CALM_BATCHES = 200
_KILLS_TO_SHRINK, _KILLS_TO_GIVE_UP = 2, 3


@dataclass(frozen=True)
class Death:
    cause: str  # completes "the worker ..."
    strikes: int
    is_out_of_memory: bool = False
    stack: str = ""
    advice: str = "Try num_workers=0 to see the fault in this process."


class Coroner:
    def __init__(self) -> None:
        self._kills_explained = out_of_memory_kills()

    def examine(self, exit_code: int, private_memory: int = 0, stack: str = "") -> Death:
        if exit_code >= 0:
            return Death(f"exited with status {exit_code}", _CRASH)
        if -exit_code == signal.SIGKILL and out_of_memory_kills() > self._kills_explained:
            self._kills_explained += 1
            last = f"; it last had {format_size(private_memory)} of its own" if private_memory else ""
            return Death(f"was killed by the out-of-memory killer ({tightest_budget()}{last})", _CRASH, True)
        name = next((known.name for known in signal.Signals if known == -exit_code), f"signal {-exit_code}")
        is_outside = name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
        return Death(f"was killed by {name}", _OUTSIDE if is_outside else _CRASH, stack=stack)


class MemoryPressure:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._kills = self._last_kill_at = 0

    def should_shrink(self, death: Death, workers: int, batches: int) -> bool:
        """Count an out-of-memory kill. Raises if they go on with no worker to spare."""
        self._kills = 1 if batches - self._last_kill_at > _CALM_BATCHES else self._kills + 1
        self._last_kill_at = batches
        # Each worker of a stream has its own share of the data, so none can be spared.
        can_shrink = workers > 1 and not self._job.is_stream
        if can_shrink and self._kills >= _KILLS_TO_SHRINK:
            self._kills = 1
            return True
        if self._kills >= _KILLS_TO_GIVE_UP:
            raise LoaderError(
                f"memory keeps running out, with {workers} of {self._job.num_workers} workers running. The "
                f"last one {death.cause}. Lower batch_size, prefetch_factor or num_workers, or raise the "
                "limit."
            )
        return False


def describe_work(job: Job, task: Task | None, phase: int, place: int) -> str:
    """Completes "the worker was ..."."""
    if task is None or phase not in (Phase.LOADING, Phase.PROBING):
        return "idle" if phase == Phase.IDLE else "starting"
    if job.is_stream:
        return "reading its stream"
    return f"loading {describe_samples(pickle.loads(task.indices), job.is_batched, place)}"


def judge(job: Job, task: Task, death: Death, phase: int, place: int) -> str | None:
    """Count a death during `task`, and plan its next attempt. Returns a message if there is to be none.

    After a second death the suspect is loaded alone, first thing, by a fresh worker.
    """
    indices = pickle.loads(task.indices)
    task.deaths += 1
    task.strikes += death.strikes
    if phase == Phase.PROBING and task.probe == (place,):
        task.probe_strikes += death.strikes
    elif task.deaths > 1:
        everyone = range(len(indices) if job.is_batched else 1)
        suspects = everyone if place == WHOLE_BATCH else [place]
        task.probe, task.probe_strikes = tuple(p for p in suspects if p not in task.banned), 0

    if task.probe_strikes >= _STRIKES_TO_BLAME:
        verdict = f"a fresh worker that loaded nothing else {death.cause}"
        if not job.skips_errors:
            return (
                f"{describe_samples(indices, job.is_batched, place)} kills workers: {verdict}. Mend or "
                "remove that sample, or pass on_error='skip'."
            )
        task.banned[place] = verdict
        task.probe, task.probe_strikes, task.strikes = (), 0, 0
    elif task.strikes >= _STRIKES_FOR_A_BATCH:
        return (
            f"{describe_samples(indices, job.is_batched, WHOLE_BATCH)} has cost {task.deaths} workers, "
            f"though no sample of it kills one alone. The last {death.cause}. Look at collate_fn, and at "
            "the batch's size."
        )
    return None


def count_strikes(strikes: int, death: Death, who: str, work: str) -> int:
    """For deaths with no batch between them. Raises once they are too many."""
    strikes += death.strikes
    if strikes >= _STRIKES_WITHOUT_PROGRESS:
        message = f"{who} keeps dying while {work}. The last one {death.cause}. {death.advice}"
        raise LoaderError(f"{message}\n{death.stack}".strip())
    return strikes


def stalled(seconds: float, stack: str) -> Death:
    cause = f"stalled for {seconds:.1f} s (past the stall timeout)"
    return Death(cause, _CRASH, stack=stack, advice="If it is only slow, raise the stall timeout.")


def recycling_notice(reason: str) -> str:
    return (
        f"a worker {reason}, and was recycled. What the dataset and its transforms had gathered in it is "
        "lost. Further ones are only counted."
    )
