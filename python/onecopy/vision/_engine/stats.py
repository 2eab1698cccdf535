"""What the batches so far have counted and timed, and the warnings that go with that."""

from dataclasses import dataclass, field
from typing import Any

from onecopy._errors import MAX_SKIP_WARNINGS, Error, warn
from onecopy._terminal import printable
from onecopy.vision._engine.points import PointBatch
from onecopy.vision._engine.rendered import RenderedBatch

# These two are in the order of a batch's `seconds` and `counts`.
_STAGES = ("read", "decode", "transform", "labels")
_COUNTED = ("empty_boxes", "empty_masks", "cropped_out", "too_small", "bad_annotations", "damaged_images")
# A consumer that waits for less than this share of its own time has all the data it can use.
_NEGLIGIBLE = 0.05


@dataclass
class Stats:
    """Totals over a loader's life."""

    name: str  # of the dataset
    warns: bool = True  # of the first of each kind of fault in the data
    has_warned_of_records: bool = False
    decoded: int = 0  # images that did not come from the pixel cache
    counts: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(("images", "batches", "skipped", "bad_images", *_COUNTED), 0)
    )
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys((*_STAGES, "then", "wait", "consumer"), 0.0)
    )

    def count_skipped(self, error: Error) -> None:
        self.counts["skipped"] += 1
        if self.counts["skipped"] <= MAX_SKIP_WARNINGS:
            warn(f"skipped an image: {printable(str(error))}")

    def _warn_of_first(self, count: str, batch: RenderedBatch) -> None:
        counted = f"counted in stats()['{count}']"
        if count in ("empty_boxes", "empty_masks"):
            things = count.removeprefix("empty_")
            warn(
                f"{self.name} has {things} with no area inside their image. They are left out, and {counted}."
            )
        elif count == "damaged_images":
            *_, example = batch.damage.values()
            warn(f"an image was decoded, but some pixels may be wrong: {example}. Such images are {counted}.")
        elif count == "bad_annotations" and not self.has_warned_of_records:
            warn(f"skipped an annotation: {batch.bad_annotation} Such annotations are {counted}.")

    def _count_faults(self, batch: RenderedBatch) -> None:
        for name, amount in zip(_COUNTED, batch.counts, strict=True):
            if amount:
                if self.warns and not self.counts[name]:
                    self._warn_of_first(name, batch)
                self.counts[name] += amount
        self.decoded += batch.decoded

    def count(self, batch: RenderedBatch | PointBatch) -> None:
        """Adds a batch that the caller is given."""
        counts, seconds = self.counts, self.seconds
        if isinstance(batch, RenderedBatch):
            self._count_faults(batch)
        counts["images"] += len(batch)
        counts["batches"] += 1
        for stage, spent in zip(_STAGES, batch.seconds, strict=True):
            seconds[stage] += spent

    def _bottleneck(self) -> str | None:
        seconds = self.seconds
        if not self.counts["batches"]:
            return None
        if seconds["wait"] + seconds["then"] < _NEGLIGIBLE * seconds["consumer"]:
            return "consumer"
        return "then" if seconds["then"] > seconds["wait"] else max(_STAGES, key=seconds.__getitem__)

    def report(self) -> dict[str, Any]:
        return {**self.counts, "seconds": dict(self.seconds), "bottleneck": self._bottleneck()}
