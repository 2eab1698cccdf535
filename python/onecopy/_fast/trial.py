"""Makes a few samples both ways, before a loader is taken over."""

from collections.abc import Hashable

from onecopy._fast.job import Job
from onecopy._fast.likeness import difference
from onecopy._fast.obstacles import Obstacle
from onecopy._fast.stream import Stream
from onecopy._fast.translation import NotNative
from onecopy._loader.rng import preserved
from onecopy.vision._transforms import identity_of

_SAMPLES = 4
_passed: set[Hashable] = set()


def _try(job: Job, stream: Stream, index: int) -> None:
    part = job.parts[number := job.translated.locate(index)[0]]
    stream.start(iter([[index]]))
    with preserved():
        ours = stream.take(strictly=True)
    with preserved():
        theirs = [job.dataset[index]]
        if job.stacks[number]:
            theirs = job.collate_fn(theirs)
    ours, theirs = map(part.translation.comparable, (ours, theirs))
    if found := difference(ours, theirs, part.translation.pixel_step if part.is_exact else None):
        raise Obstacle(f"the native threads would not match it: for dataset[{index}], batch{found}")


def require_alike(job: Job) -> None:
    """Once for the same records and steps. The program's random generators are left as they were."""
    collate_name = getattr(job.collate_fn, "__qualname__", type(job.collate_fn).__qualname__)
    key = collate_name, *((part.key, identity_of(part.translation.steps(None))) for part in job.parts)
    if key in _passed:
        return
    stream, length, problems = Stream(job, 0), len(job.dataset), []
    indices = sorted({step * (length - 1) // (_SAMPLES - 1) for step in range(_SAMPLES)}) if length else []
    for index in indices:
        try:
            _try(job, stream, index)
        except NotNative as reason:
            problems.append(str(reason).rstrip("."))
    if len(problems) > len(indices) // 2:
        raise Obstacle(f"the native threads cannot make its samples ({problems[0]})")
    _passed.add(key)
