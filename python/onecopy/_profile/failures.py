"""Tells whether a job failed, was killed or hung."""

import itertools
import signal
from dataclasses import dataclass

from onecopy._diagnose.findings import FOUND_ERRORS
from onecopy._os.commands import exit_status
from onecopy._profile.records import Asked, Ended, Work
from onecopy._profile.trace import Trace, Trainer

FAILED, KILLED, HUNG, STALLED, NO_BATCH = "failed", "killed", "hung", "stalled", "no-batch"
# A pause is a hang if it is this long, and so many times the longest before it. Workers start slowly.
_HUNG_SECONDS, _HUNG_AT_START_SECONDS, _HUNG_FACTOR = 5.0, 30.0, 5
_READ_THE_ERROR = "Its own error is above, and `onecopy doctor --log FILE` explains a loader's errors."
_SUSPECT_MEMORY = "If it ran out of memory, `onecopy top -- COMMAND` shows which process grows."


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str
    fix: str
    status: int  # for `onecopy profile` to exit with


def hung_call(trace: Trace, pid: int, now: float) -> Asked | None:
    """Returns the call that this trainer has been in for far longer than in any other."""
    trainer = trace.trainers[pid]
    if trainer.is_gone or trainer.parked:
        return None
    for asked in trainer.asking.values():
        if now - asked.start <= (_HUNG_AT_START_SECONDS if asked.begins_epoch else _HUNG_SECONDS):
            continue
        earlier = (wait for wait in trace.waits_of(pid) if wait.start < asked.start)
        like = (wait for wait in earlier if asked.begins_epoch or not wait.begins_epoch)
        longest = max((wait.end - wait.start for wait in like), default=0.0)
        if now - asked.start > _HUNG_FACTOR * longest:
            return asked
    return None


def _is_stalled(trace: Trace, pid: int) -> bool:
    trainer = trace.trainers[pid]
    if trainer.is_gone or trainer.parked or trainer.asking or not trainer.batches:
        return False
    steps = (later.start - wait.end for wait, later in itertools.pairwise(trace.waits_of(pid)))
    longest = max(steps, default=0.0)
    idle = trace.ended - max(trainer.last_return, trace.last_batch or 0.0)
    return idle > max(_HUNG_AT_START_SECONDS, _HUNG_FACTOR * longest)


def _name(trace: Trace, trainer: Trainer) -> str:
    ranks = [loader.rank for loader in trainer.loaders.values()]
    return f"rank {ranks[0]}" if ranks and len(trace.trainers) > 1 else "the trainer"


def error_of(trace: Trace) -> str:
    """Returns the error with which some trainer or rank has ended, if any has."""
    workers = {pid for pid, work in trace.of_kind(Work) if work.is_worker}
    return next((each.error for pid, each in trace.of_kind(Ended) if each.error and pid not in workers), "")


def _of_status(code: int, after: str, error: str) -> Failure:
    status = exit_status(code)
    # A shell reports a signal as 128 and its number.
    if name := next((each.name for each in signal.Signals if each == status - 128), None):
        if error:  # Lightning kills its first rank when another has failed
            message = f"The job failed {after}: a process ended with {error.rstrip('.')}. Then came {name}."
            return Failure(FAILED, message, _READ_THE_ERROR, status)
        fix = _SUSPECT_MEMORY if name == "SIGKILL" else _READ_THE_ERROR
        return Failure(KILLED, f"The job was killed by {name} {after} (status {status}).", fix, status)
    return Failure(FAILED, f"The job failed with status {status} {after}.", _READ_THE_ERROR, status)


def _of_lost_trainer(trace: Trace, after: str) -> Failure | None:
    """A launcher may go on, or end with status 0, although its trainer has died."""
    for trainer in trace.trainers.values():
        name = _name(trace, trainer)
        if trainer.ended and trainer.ended.error:
            message = f"The job failed {after}: {name} ended with {trainer.ended.error}"
            return Failure(FAILED, f"{message.rstrip('.')}.", _READ_THE_ERROR, FOUND_ERRORS)
        if trainer.is_gone and not trainer.ended:
            message = f"The job failed {after}: {name} was killed, or crashed."
            return Failure(KILLED, message, _SUSPECT_MEMORY, FOUND_ERRORS)
    return None


def _of_hang(trace: Trace, after: str) -> Failure | None:
    for pid, trainer in trace.trainers.items():
        if asked := hung_call(trace, pid, trace.ended):
            message = (
                f"The loader hung {after}: {_name(trace, trainer)} had waited "
                f"{trace.ended - asked.start:.0f} s for the next when it was stopped."
            )
            fix = "`onecopy run --stall-timeout 60 COMMAND` replaces a worker that makes no progress."
            return Failure(
                HUNG, message, f"{fix} If the loader is only slow, raise the limits.", FOUND_ERRORS
            )
    for pid, trainer in trace.trainers.items():
        if _is_stalled(trace, pid):
            message = (
                f"The job stood still {after}: {_name(trace, trainer)} had asked for no batch for "
                f"{trace.ended - trainer.last_return:.0f} s when it was stopped."
            )
            return Failure(STALLED, message, "It hung, or was busy, outside the loader.", FOUND_ERRORS)
    return None


def failure_of(trace: Trace) -> Failure | None:
    count = max((max(each.batches.values(), default=0) for each in trace.trainers.values()), default=0)
    after = f"after {count:,} batch{'es' * (count != 1)}"
    if trace.exit_code:
        return _of_status(trace.exit_code, after, error_of(trace))
    if trace.was_interrupted:  # Ctrl-C reached the job too
        return _of_hang(trace, after)
    if found := _of_lost_trainer(trace, after) or _of_hang(trace, after):
        return found
    if count or trace.exit_code is not None:
        return None
    is_asking = any(trainer.asking for trainer in trace.trainers.values())
    where = "It was waiting for its loader" if is_asking else "It had not asked a loader for one"
    return Failure(
        NO_BATCH,
        f"The job got no batch in {trace.ended - trace.started:.0f} s, and was stopped. {where}.",
        "If it needs longer to start, raise --patience. Check that its Python has onecopy installed.",
        FOUND_ERRORS,
    )
