"""Decides whether a loader is taken over, and says so."""

from collections.abc import Sized
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from onecopy._cache import key_of
from onecopy._errors import Error
from onecopy._fast.iterator import NativeIterator
from onecopy._fast.job import Job, samples_of
from onecopy._fast.obstacles import Obstacle
from onecopy._fast.registry import Registry
from onecopy._fast.trial import require_alike
from onecopy._run import notices
from onecopy.vision._engine import default_threads


def _job_of(loader: Any, registry: Registry) -> Job:
    try:
        job = Job.of(loader, registry)
        require_alike(job)
    except Obstacle:
        raise
    except Exception as error:  # the program's own loader may well work
        detail = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise Obstacle(f"translating it failed ({detail.rstrip('.')})") from None
    return job


def iterator_for(loader: Any, registry: Registry) -> NativeIterator | None:
    """None leaves the loader to torch."""
    if get_worker_info() is not None:
        return None
    dataset = samples_of(loader, registry)
    # Its length is what tells the loader for training from the one for validation.
    is_sized = isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
    name = notices.dataset_name(dataset) + (f" ({len(dataset):,} samples)" if is_sized else "")
    try:
        job = _job_of(loader, registry)
    except Obstacle as obstacle:
        notices.left_slow(name, str(obstacle))
        return None
    cache = ", with the machine's pixel cache" if any(part.caches for part in job.parts) else ""
    notices.replaced(
        f"the transforms of {name}",
        f"the loader of {name} runs on native threads ({default_threads()} for each rank){cache}.",
        subject=key_of(*(part.key for part in job.parts)),
    )
    if any(part.translation.is_random for part in job.parts):
        notices.drew_other_numbers()
    return NativeIterator(loader, job)
