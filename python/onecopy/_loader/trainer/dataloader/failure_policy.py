"""What follows a worker's death: a retry, a sample to blame, fewer workers or an error."""

import pickle

from onecopy._errors import LoaderError
from onecopy._loader.protocol import LoaderJob
from onecopy._loader.trainer import ExitCause
from onecopy._loader.trainer.dataloader.task import Task
from onecopy._loader.transport import WHOLE_BATCH, Phase
from onecopy._loader.worker.dataloader import describe_samples

# In the units of ExitCause.retry_cost.
_RETRY_BUDGET_OF_A_SAMPLE = 10
_RETRY_BUDGET_OF_A_BATCH = 60
# Out-of-memory kills count together until so many batches pass without one.
_CALM_BATCHES = 200
_KILLS_TO_SHRINK, _KILLS_TO_GIVE_UP = 2, 3


class MemoryPressure:
    def __init__(self, job: LoaderJob) -> None:
        self._job = job
        self._kills = self._last_kill_at = 0

    def should_shrink(self, cause: ExitCause, workers: int, batches: int) -> bool:
        """Counts an out-of-memory kill. Raises if they go on with no worker to spare."""
        self._kills = 1 if batches - self._last_kill_at > _CALM_BATCHES else self._kills + 1
        self._last_kill_at = batches
        # Each worker of a stream has its own share of the data, so none can be spared.
        can_shrink = workers > 1 and not self._job.is_stream
        if can_shrink and self._kills >= _KILLS_TO_SHRINK:
            self._kills = 1
            return True
        if self._kills >= _KILLS_TO_GIVE_UP:
            raise LoaderError(
                f"memory keeps running out, with {workers} of {self._job.num_workers} workers running. "
                f"The last one {cause.description}. Lower batch_size, prefetch_factor or num_workers, or "
                "raise the limit."
            )
        return False


def plan_retry(job: LoaderJob, task: Task, cause: ExitCause, phase: int, offset: int) -> str | None:
    """Counts a death during `task`, and plans its next attempt. Returns a message if there is to be none.

    After a second death the suspect is loaded alone, first thing, by a fresh worker.
    """
    indices = pickle.loads(task.indices)
    task.deaths += 1
    task.retry_cost += cause.retry_cost
    if phase == Phase.PROBING and task.probe == (offset,):
        task.probe_cost += cause.retry_cost
    elif task.deaths > 1:
        everyone = range(len(indices) if job.is_batched else 1)
        suspects = everyone if offset == WHOLE_BATCH else [offset]
        task.probe = tuple(suspect for suspect in suspects if suspect not in task.excluded)
        task.probe_cost = 0

    if task.probe_cost >= _RETRY_BUDGET_OF_A_SAMPLE:
        reason = f"a fresh worker that loaded nothing else {cause.description}"
        if not job.skips_errors:
            return (
                f"{describe_samples(indices, job.is_batched, offset)} kills workers: {reason}. Mend or "
                "remove that sample, or pass on_error='skip'."
            )
        task.excluded[offset] = reason
        task.probe, task.probe_cost, task.retry_cost = (), 0, 0
    elif task.retry_cost >= _RETRY_BUDGET_OF_A_BATCH:
        return (
            f"{describe_samples(indices, job.is_batched, WHOLE_BATCH)} has cost {task.deaths} workers, "
            f"though no sample of it kills one alone. The last {cause.description}. Look at collate_fn, "
            "and at the batch's size."
        )
    return None
