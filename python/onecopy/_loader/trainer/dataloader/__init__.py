"""onecopy.DataLoader, with its schedules and checkpoints."""

from onecopy._loader.trainer.dataloader.checkpointing import (
    adopt_generators,
    needs_own_state,
    next_epochs_state,
    progress_of,
)
from onecopy._loader.trainer.dataloader.loader import DataLoader, prepare_workers_with

__all__ = [
    "DataLoader",
    "adopt_generators",
    "needs_own_state",
    "next_epochs_state",
    "prepare_workers_with",
    "progress_of",
]
