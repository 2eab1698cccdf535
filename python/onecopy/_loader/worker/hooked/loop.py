"""A worker process in which torch's own loop runs, between queues of ours."""

import functools
import pickle
from collections.abc import Callable
from typing import Any

from torch.utils.data._utils import worker as torch_worker

from onecopy._loader.protocol import (
    TORCHDATA_LOOP,
    HookedJob,
    ItemKind,
    Placeholder,
    WorkerSetup,
    qualified_name,
)
from onecopy._loader.rng import GeneratorTracker
from onecopy._loader.transport import PHASE, EncodedBatch, Phase
from onecopy._loader.worker import (
    Session,
    TrainerLink,
    init_with_other_seeds,
    serve_stream_hooks,
    unsendable_error,
)


class _Queues:
    """This is the index queue, the result queue and the event, as the loop uses them."""

    def __init__(self, job: HookedJob, worker_id: int, session: Session) -> None:
        self._worker_id, self._session = worker_id, session
        self._is_stream, self._has_state = job.is_stream, qualified_name(job.loop) == TORCHDATA_LOOP

    def is_set(self) -> bool:
        return self._session.should_exit

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        if (item := self._session.next_item(timeout)) is None:
            return None
        content = pickle.loads(item.content)
        return (item.task_index, content) if item.kind == ItemKind.BATCH else content

    def _encode(self, result: Any) -> EncodedBatch:
        try:
            return EncodedBatch(result, is_like_torch=True)
        except Exception as cause:
            origin = "this worker's stream"
            if self._session.item and not self._is_stream:
                origin = f"the indices {pickle.loads(self._session.item.content)!r:.500}"
            error = unsendable_error(cause, origin, self._worker_id)
            is_nested = self._has_state and type(result) is tuple
            return EncodedBatch((error, result[1], None) if is_nested else error, is_like_torch=True)

    def put(self, item: tuple[Any, Any]) -> None:
        is_batch = type(item[0]) is int
        encoded = self._encode(item[1] if is_batch else item)
        batch = item[1][0] if is_batch and self._has_state else item[1]
        is_last = type(batch) is torch_worker._IterableDatasetStopIteration
        self._session.answer(encoded, encoded.fingerprint(), is_last=is_last)

    def cancel_join_thread(self) -> None:
        """There is no thread."""

    def close(self) -> None:
        """The link lasts as long as the process."""


def run_hooked_worker(load_job: Callable[[], HookedJob], trainer: TrainerLink) -> None:
    trainer.unblock_signals()
    job, setup = load_job(), trainer.receive()
    assert isinstance(setup, WorkerSetup)
    trainer.cells[PHASE] = Phase.PREPARING
    if job.prepare:
        job.prepare()
    arguments = dict(job.arguments[setup.worker_id])
    init = arguments["init_fn"]
    session = Session(
        setup,
        trainer,
        GeneratorTracker(job.parts(), has_globals=True),
        is_stream=job.is_stream,
        has_init=init is not None,
        measures_at_once=False,
    )
    serve_stream_hooks(session, takes_positions=not arguments["persistent_workers"])
    queues = _Queues(job, setup.worker_id, session)
    arguments.update({placeholder.value: queues for placeholder in Placeholder})
    if setup.salt and init is not None:
        arguments["init_fn"] = functools.partial(init_with_other_seeds, init, setup.salt)
    job.loop(*arguments.values())
