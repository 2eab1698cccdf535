"""What the hook of a training framework needs of a loader, to make that framework's checkpoints exact."""

import dataclasses
from typing import Any

from onecopy._loader.trainer.dataloader.index_stream import IndexStream
from onecopy._loader.trainer.dataloader.loader import DataLoader
from onecopy._loader.trainer.dataloader.progress import Progress


def progress_of(loader: DataLoader[Any]) -> Progress:
    """Returns how far the loader has come now. It costs much less than `state_dict`."""
    now = loader._present_progress()
    return dataclasses.replace(
        now, ahead=set(now.ahead), points=list(now.points), random_states=dict(now.random_states)
    )


def next_epochs_state(loader: DataLoader[Any]) -> dict[str, Any]:
    """Returns a state that starts the next epoch, for a framework that does not wait for StopIteration."""
    progress = progress_of(loader)
    if not progress.is_finished:
        IndexStream(loader, progress).record_end()
    return progress.to_state()


def needs_own_state(loader: DataLoader[Any]) -> bool:
    """Tells whether another rank's state might not serve this one."""
    return not IndexStream(loader, progress_of(loader)).has_torchs_order


def adopt_generators(loader: DataLoader[Any]) -> None:
    """Takes the loaded state's generators even if it is another rank's, for ranks that share one order."""
    progress = progress_of(loader)
    IndexStream(loader, progress).restore_generators(progress)
