"""Why the trainer waits, what to do about it, and what that would gain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from onecopy._profile.records import COLLATING, DATASET, MOVING, READING, TRANSFORM
from onecopy._profile.summary import Summary
from onecopy._run.waits import NOTABLE_WAIT
from onecopy._sizes import format_size

_DOMINANT = 0.4  # a share of a sample's time that makes one thing the cause
WORTHWHILE = 1.1
# A loader crowds the trainer out if the cores are this busy, and it takes this share of their time.
_FULL_CORES, _CROWDING = 0.8, 0.25
# Past either size it is the bytes that take the time, and not the number of objects.
_HUGE_BATCH, _HUGE_SAMPLE = 16 << 20, 128 << 10


@dataclass(frozen=True)
class Cause:
    kind: str
    message: str
    fix: str
    gain: float | None  # the factor by which the job should get faster


class _Model:
    """A step takes as long as the slowest of the model, the workers and the cores."""

    def __init__(self, run: Summary) -> None:
        self._run = run
        # All for one sample of one rank.
        self._now = len(run.ranks) / run.samples_per_second
        self._training = self._now * (1 - run.waiting)
        self.cores = max(1, run.cores // len(run.ranks))
        self.idle_cores = self.cores - run.cpu_per_sample / self._now

    def _seconds(self, workers: int, saved: float, saved_cpu: float) -> float:
        loading = self._run.loading_per_sample - saved
        if not workers:
            return self._training + loading
        return max(self._training, loading / workers, (self._run.cpu_per_sample - saved_cpu) / self.cores)

    def gain(self, *, workers: int | None = None, saved: float = 0.0, is_cpu: bool = True) -> float:
        """`saved` is a share of a sample's time."""
        now = self.cores if self._run.is_native else self._run.workers
        seconds = saved * self._run.loading_per_sample
        of_cpu = seconds * (1 - (self._run.blocked or 0)) if is_cpu else 0.0
        before, after = self._seconds(now, 0, 0), self._seconds(workers or now, seconds, of_cpu)
        return min(before / max(after, 1e-9), self._now / max(self._training, 1e-9))


def _share(run: Summary, *stages: str) -> float:
    return sum(each.share for each in run.stages if each.stage in stages)


def _of_stages(run: Summary, model: _Model) -> Iterator[Cause]:
    top, blocked = run.stages[0], run.blocked or 0.0
    if run.is_native:
        blocked = sum(each.share for each in run.stages if each.name == "files")
    if blocked >= _DOMINANT and top.stage in (READING, DATASET):
        place = "while it is read" if top.stage == READING else f"in {top.name}"
        yield Cause(
            "slow-storage",
            f"Slow storage: for {blocked:.0%} of a sample's time the loader is blocked, mostly {place}",
            "Copy the data to a local disk. Where that cannot be, use more workers than cores.",
            model.gain(saved=blocked, is_cpu=False),
        )
    elif (reading := _share(run, READING)) >= _DOMINANT:
        is_sure = run.blocked is not None or run.is_native
        yield Cause(
            "slow-reading",
            f"Reading and decoding take {reading:.0%} of a sample's time"
            + (", on the CPU" if is_sure else ""),
            "If the steps shrink the images anyway, store them at half the width and height.",
            model.gain(saved=0.75 * reading),
        )
    elif top.stage in (TRANSFORM, DATASET) and top.share >= _DOMINANT and not run.is_native:
        is_transform = top.stage == TRANSFORM
        yield Cause(
            "slow-transform" if is_transform else "slow-dataset",
            f"{'A slow transform' if is_transform else 'Slow dataset code'}: {top.name} takes "
            f"{top.share:.0%} of a sample's time",
            "Make it twice as fast.",
            model.gain(saved=top.share / 2),
        )
    if (carrying := _share(run, COLLATING, MOVING)) >= _DOMINANT:
        is_huge = run.batch_bytes >= min(_HUGE_BATCH, _HUGE_SAMPLE * run.batch_size)
        yield Cause(
            "huge-batches" if is_huge else "slow-collating",
            f"{'Huge batches' if is_huge else 'Overhead'}: collating and moving "
            f"{format_size(run.batch_bytes)} a batch takes {carrying:.0%} of a sample's time",
            "If the images are floats, send them as uint8, and convert and normalise them on the GPU."
            if is_huge
            else "Return a few arrays from a sample, and not many small objects. Use larger batches.",
            model.gain(saved=0.75 * carrying) if is_huge else None,
        )


def _of_workers(run: Summary, model: _Model) -> Iterator[Cause]:
    pauses = run.waiting_between_epochs
    if run.workers and not run.is_persistent and pauses >= _DOMINANT * run.waiting:
        yield Cause(
            "epoch-starts",
            f"Short epochs: {pauses:.0%} of the time passes between two epochs, while new workers start",
            "Pass persistent_workers=True to the DataLoader.",
            None,
        )
    if not run.is_native and run.workers < model.cores and model.idle_cores >= 0.4:
        busy = model.cores - model.idle_cores
        yield Cause(
            "too-few-workers",
            f"Too few workers: {run.workers} for {model.cores} cores, of which the job keeps {busy:.1f} busy",
            f"Pass num_workers={model.cores} to the DataLoader.",
            model.gain(workers=model.cores),
        )


def _loaders_share_of_cpu(run: Summary) -> float:
    return min(1.0, run.loading_per_sample * (1 - (run.blocked or 0)) / max(run.cpu_per_sample, 1e-9))


def is_held_up_by_loader(run: Summary) -> bool:
    """Tells whether the trainer waits for batches, or for the cores on which they are made."""
    if run.waiting >= NOTABLE_WAIT:
        return True
    are_cores_full = run.cpu_per_sample * run.samples_per_second >= _FULL_CORES * run.cores
    return are_cores_full and _loaders_share_of_cpu(run) >= _CROWDING


def causes_of(run: Summary) -> list[Cause]:
    """The one with the largest gain first."""
    if run.waiting < NOTABLE_WAIT and is_held_up_by_loader(run):
        share = _loaders_share_of_cpu(run)
        message = (
            f"Too few cores: the trainer hardly waits for data, but the loader takes {share:.0%} of them"
        )
        return [Cause("crowded", message, "Give the job more cores.", None)]
    if run.waiting < NOTABLE_WAIT:
        message = f"The model is the bottleneck: the trainer waits for data {run.waiting:.0%} of its time"
        return [Cause("model", message, "Leave the loader as it is, and profile the model.", None)]
    model = _Model(run)
    found = [*_of_workers(run, model), *_of_stages(run, model)]
    found = [cause for cause in found if cause.gain is None or cause.gain >= WORTHWHILE]
    if found:
        return sorted(found, key=lambda cause: -(cause.gain or math.inf))
    message = "No one step is to blame: the loader's work is spread over many"
    return [Cause("spread", message, "Give the job more cores.", None)]
