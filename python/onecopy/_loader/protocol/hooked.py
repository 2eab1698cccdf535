"""Under `onecopy run`: the call that torch would make in each worker."""

import enum
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils.data import _DatasetKind

TORCH_LOOP = "torch.utils.data._utils.worker._worker_loop"
# It answers with the batch, the worker's id and a state.
TORCHDATA_LOOP = "torchdata.stateful_dataloader.worker._worker_loop"


class Placeholder(enum.Enum):
    """Stands among the arguments for something that each worker makes for itself."""

    INDEX_QUEUE = "index_queue"
    RESULT_QUEUE = "data_queue"
    DONE_EVENT = "done_event"


def qualified_name(function: object) -> str:
    module = getattr(function, "__module__", "")
    return f"{module}.{getattr(function, '__qualname__', type(function).__name__)}"


def loop_arguments(loop: Callable[..., None], arguments: tuple[object, ...]) -> dict[str, Any]:
    """Raises TypeError for a loop that we do not know, whose messages may mean anything."""
    if qualified_name(loop) not in (TORCH_LOOP, TORCHDATA_LOOP):
        raise TypeError(f"its workers run {qualified_name(loop)} in the place of torch's loop")
    named = dict(inspect.signature(loop).bind(*arguments).arguments)
    needed = {
        "dataset_kind",
        "collate_fn",
        "init_fn",
        "persistent_workers",
        *(placeholder.value for placeholder in Placeholder),
    }
    if not needed <= named.keys() or not {"dataset", "dataset_holder"} & named.keys():
        raise TypeError(f"this release's {qualified_name(loop)} has other arguments")
    return {**named, **{placeholder.value: placeholder for placeholder in Placeholder}}


@dataclass(frozen=True)
class HookedJob:
    loop: Callable[..., None]
    arguments: list[dict[str, Any]]  # for each worker
    prepare: Callable[[], None] | None  # in a worker, before the loop
    shares_records: bool

    @property
    def is_stream(self) -> bool:
        return bool(self.arguments[0]["dataset_kind"] == _DatasetKind.Iterable)

    def parts(self) -> dict[str, object]:
        first = self.arguments[0]
        dataset = first["dataset"] if "dataset" in first else first["dataset_holder"][0]
        return {"dataset": dataset, "collate_fn": first["collate_fn"], "worker_init_fn": first["init_fn"]}
