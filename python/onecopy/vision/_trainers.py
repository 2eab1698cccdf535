"""What trainers expect of a loader, beyond iterating over it."""

import sys
from typing import Protocol


class _Pipeline(Protocol):
    def _choose_epoch(self, epoch: int) -> None: ...
    def _sample_count(self) -> int: ...


class EpochSampler:
    """`pipeline.sampler`. Lightning and mmengine tell a loader the epoch through its sampler."""

    def __init__(self, pipeline: _Pipeline) -> None:
        self._pipeline = pipeline

    def set_epoch(self, epoch: int) -> None:
        """Chooses the pipeline's epoch. It also reaches an iterator that has given no batch yet."""
        self._pipeline._choose_epoch(epoch)

    def __len__(self) -> int:
        """Counts this rank's samples in the epoch."""
        return self._pipeline._sample_count()

    def __bool__(self) -> bool:
        return True


def detectron2_iteration() -> int:
    """Returns the step that a detectron2 trainer is at, or 0. Its checkpoints say nothing of the loader."""
    storages = getattr(sys.modules.get("detectron2.utils.events"), "_CURRENT_STORAGE_STACK", None)
    return int(storages[-1].iter) if storages else 0
