"""Which worker makes which batch, and in which order the caller gets them."""

import collections
from collections.abc import Callable, Iterable

from onecopy._loader.protocol import Outcome, OutcomeKind
from onecopy._loader.trainer.dataloader.in_process import InProcess
from onecopy._loader.trainer.dataloader.index_stream import IndexStream, leading_indices
from onecopy._loader.trainer.dataloader.pool import WorkerPool
from onecopy._loader.trainer.dataloader.progress import Progress
from onecopy._loader.trainer.dataloader.task import Task

Workers = WorkerPool | InProcess


def _first_ready(workers: Workers, candidates: Callable[[], Iterable[Task]]) -> Task:
    def ready() -> Task | None:
        return next((task for task in candidates() if task.result), None)

    workers.wait(ready)
    task = ready()
    assert task
    return task


def _take_result(task: Task) -> Outcome:
    assert task.result
    load, task.result = task.result, None  # the task must not keep the batch's memory
    try:
        return load()
    except Exception as error:  # it could not be unpickled or pinned
        return Outcome(OutcomeKind.ERROR, error)


class MapSchedule:
    """`depth` batches for each worker are under way; with 0, each is sampled when it is asked for."""

    def __init__(
        self, workers: Workers, indices: IndexStream, progress: Progress, depth: int, in_order: bool
    ) -> None:
        self._workers, self._indices, self._progress = workers, indices, progress
        self._depth, self._in_order = depth, in_order
        self._pending: dict[int, Task] = {}
        self._delivered_early: dict[int, Task] = {}
        self._fill(depth)

    def _fill(self, depth: int) -> None:
        worker_ids = self._workers.worker_ids
        while len(self._pending) < depth * len(worker_ids) and (task := self._indices.next_task()):
            if task.position in self._progress.ahead:
                self._delivered_early[task.position] = task
                continue
            if self._in_order:
                task.worker_id = worker_ids[task.position % len(worker_ids)]
            else:
                task.worker_id = min(worker_ids, key=self._workers.backlog)
            self._pending[task.position] = task
            self._workers.submit(task)

    def _record(self, task: Task, outcome: Outcome) -> None:
        progress = self._progress
        if outcome.point:
            progress.points[task.worker_id] = outcome.point
        self._delivered_early[task.position] = task
        progress.ahead.add(task.position)
        while done := self._delivered_early.pop(progress.position, None):
            progress.ahead.discard(done.position)
            progress.position += 1
            progress.last_indices, progress.sampler_state = leading_indices(done), done.sampler_state
        if progress.sampler_state:
            following = self._pending.get(progress.position)
            progress.next_indices = leading_indices(following) if following else None

    def next(self) -> Outcome | None:
        self._fill(self._depth or 1)
        if not self._pending:
            return None
        first = [next(iter(self._pending.values()))]
        task = _first_ready(self._workers, (lambda: first) if self._in_order else self._pending.values)
        outcome = _take_result(task)
        del self._pending[task.position]
        self._fill(self._depth)
        self._record(task, outcome)
        return outcome


class StreamSchedule:
    """Each worker has a stream of its own. They take turns, until each has ended."""

    def __init__(self, workers: Workers, progress: Progress, depth: int, in_order: bool) -> None:
        self._workers, self._progress = workers, progress
        self._depth, self._in_order = depth, in_order
        self._pending: dict[int, collections.deque[Task]] = {
            worker_id: collections.deque()
            for worker_id, point in enumerate(progress.points)
            if not point.is_finished
        }
        for worker_id in self._pending:
            self._fill(worker_id, depth)

    def _fill(self, worker_id: int, depth: int) -> None:
        while len(self._pending[worker_id]) < depth:
            task = Task(0, worker_id=worker_id)
            self._pending[worker_id].append(task)
            self._workers.submit(task)

    def next(self) -> Outcome | None:
        if not self._pending:
            return None
        progress = self._progress
        turns = sorted(self._pending, key=lambda worker_id: worker_id < progress.next_worker)
        self._fill(turns[0], self._depth or 1)
        candidates = turns[:1] if self._in_order else turns
        heads = [self._pending[worker_id][0] for worker_id in candidates]
        task = _first_ready(self._workers, heads.__iter__)
        outcome = _take_result(task)
        self._pending[task.worker_id].popleft()
        progress.points[task.worker_id] = outcome.point or progress.points[task.worker_id]
        progress.next_worker = task.worker_id + 1
        if outcome.kind == OutcomeKind.END:
            del self._pending[task.worker_id]
        else:
            self._fill(task.worker_id, self._depth)
        return outcome
