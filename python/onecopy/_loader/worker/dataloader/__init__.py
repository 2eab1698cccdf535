"""What a worker of onecopy.DataLoader runs. With num_workers=0 the trainer runs the fetchers itself."""

from onecopy._loader.worker.dataloader import datapipes, pitfalls
from onecopy._loader.worker.dataloader.fetching import (
    MapFetcher,
    StreamFetcher,
    describe_samples,
    is_stateful,
    restore_state,
    state_of,
)
from onecopy._loader.worker.dataloader.fingerprints import fingerprint_of
from onecopy._loader.worker.dataloader.loop import run_loader_worker

__all__ = [
    "MapFetcher",
    "StreamFetcher",
    "datapipes",
    "describe_samples",
    "fingerprint_of",
    "is_stateful",
    "pitfalls",
    "restore_state",
    "run_loader_worker",
    "state_of",
]
