"""Why a worker ended, and how often it may do so before the loader gives up."""

import os
import signal
from dataclasses import dataclass

from onecopy._errors import LoaderError
from onecopy._os.memory import out_of_memory_kills, tightest_budget
from onecopy._os.processes import KILL, crash_name
from onecopy._sizes import format_size

# What a death takes from a budget of retries. A crash says much about what the worker was doing. A signal
# from outside may be chance, and says little.
_CRASH_COST, _OUTSIDE_COST = 10, 1
_RETRY_BUDGET_WITHOUT_PROGRESS = 30
_SLURM_REMARK = "Slurm will mark this job OUT_OF_MEMORY for that kill, even if it runs to its end."


@dataclass(frozen=True)
class ExitCause:
    description: str  # completes "the worker ..."
    retry_cost: int
    is_out_of_memory: bool = False
    stack: str = ""
    advice: str = "Try num_workers=0 to see the fault in this process."
    remark: str = ""  # for a death that the job survives


class ExitClassifier:
    def __init__(self) -> None:
        self._kills_explained = out_of_memory_kills()

    def classify(self, exit_code: int, private_memory: int = 0, stack: str = "") -> ExitCause:
        if crash := crash_name(exit_code):
            return ExitCause(f"was ended by {crash}", _CRASH_COST, stack=stack)
        if exit_code >= 0:
            return ExitCause(f"exited with status {exit_code}", _CRASH_COST)
        if -exit_code == KILL and out_of_memory_kills() > self._kills_explained:
            self._kills_explained += 1
            last = f"; it last had {format_size(private_memory)} of its own" if private_memory else ""
            description = f"was killed by the out-of-memory killer ({tightest_budget()}{last})"
            remark = _SLURM_REMARK if "SLURM_JOB_ID" in os.environ else ""
            return ExitCause(description, _CRASH_COST, is_out_of_memory=True, remark=remark)
        name = next((known.name for known in signal.Signals if known == -exit_code), f"signal {-exit_code}")
        is_outside = name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
        return ExitCause(f"was killed by {name}", _OUTSIDE_COST if is_outside else _CRASH_COST, stack=stack)


def stall_cause(seconds: float, stack: str) -> ExitCause:
    description = f"stalled for {seconds:.1f} s (past the stall timeout)"
    return ExitCause(
        description, _CRASH_COST, stack=stack, advice="If it is only slow, raise the stall timeout."
    )


def charge_retry(spent: int, cause: ExitCause, who: str, work: str) -> int:
    """Returns the cost so far of deaths with no batch between them, and raises once it is too high."""
    spent += cause.retry_cost
    if spent >= _RETRY_BUDGET_WITHOUT_PROGRESS:
        message = f"{who} keeps dying while {work}. The last one {cause.description}. {cause.advice}"
        raise LoaderError(f"{message}\n{cause.stack}".strip())
    return spent
