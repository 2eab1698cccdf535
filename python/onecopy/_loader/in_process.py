"""Stands in for the worker pool when num_workers is 0."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from onecopy._loader import datapipes, randomness
from onecopy._loader.fetching import MapFetcher, StreamFetcher
from onecopy._loader.messages import Epoch, Job, Order, Outcome, Point, Task
from onecopy._loader.pinning import pinned


class InProcess:
    def __init__(self, job: Job, *, pins: bool) -> None:
        self._job, self._pins = job, pins
        self._random_state: randomness.RandomState | None = None
        self.worker_ids = [0]

    @contextlib.contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Keeps the dataset's draws and the trainer's apart, as a worker would."""
        with randomness.preserved() if self._job.seeds_batches else contextlib.nullcontext():
            if self._random_state:
                randomness.restore(self._random_state)
            yield
            if self._job.seeds_batches and self._job.is_stream:
                self._random_state = randomness.capture()

    def begin(self, epoch: Epoch, points: list[Point]) -> None:
        job, [point], cells = self._job, points, [0] * 4
        datapipes.apply_seed(job.dataset, epoch)
        datapipes.apply_sharding(job.dataset, epoch, 0, 1)
        self._fetcher: MapFetcher | StreamFetcher
        if not job.is_stream:
            self._fetcher = MapFetcher(job, epoch, point, cells)
            return
        # Resuming restores a random state, which must not become the trainer's.
        with randomness.preserved() if point.steps else contextlib.nullcontext(), self._own_randomness():
            if job.seeds_batches:
                randomness.seed_like_torch(epoch.base_seed, 0)
            self._fetcher = StreamFetcher(job, epoch, point, cells)
            self._fetcher.replay(point.steps)

    def _fetch(self, order: Order) -> Outcome:
        with self._own_randomness():
            outcome = self._fetcher.fetch(order)
        return pinned(outcome) if self._pins else outcome

    def submit(self, task: Task) -> None:
        task.result = functools.partial(self._fetch, Order(0, task.position, task.indices, (), {}))

    def backlog(self, worker_id: int) -> int:
        return 0

    def wait(self, is_done: Callable[[], object]) -> None:
        """The work is done when the result is asked for."""

    def record_workers(self) -> None:
        pass

    def close(self) -> None:
        pass
