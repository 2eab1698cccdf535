from dataclasses import dataclass, field
from typing import Any

from onecopy._errors import MAX_SKIP_WARNINGS, Error, warn
from onecopy._progress import printable

_STAGES = ("read", "decode", "transform", "labels")
_LEFT_OUT = {"empty_boxes": "boxes", "empty_masks": "masks", "cropped_out": None}
# A consumer that waits for less than this share of its own time has all the data it can use.
_NEGLIGIBLE = 0.05


@dataclass
class Stats:
    """Totals over a pipeline's life, and the warnings that go with them."""

    name: str
    counts: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(("images", "batches", "skipped", *_LEFT_OUT), 0)
    )
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys((*_STAGES, "then", "wait", "consumer"), 0.0)
    )

    def count_skipped(self, error: Error) -> None:
        self.counts["skipped"] += 1
        if self.counts["skipped"] <= MAX_SKIP_WARNINGS:
            warn(f"skipped an image: {printable(str(error))}")

    def count_batch(self, images: int, totals: dict[str, Any]) -> None:
        for name, things in _LEFT_OUT.items():
            if things and totals[name] and not self.counts[name]:
                warn(
                    f"{self.name} has {things} with no area inside their image. They are left out, and "
                    f"counted in stats()['{name}']."
                )
            self.counts[name] += totals[name]
        self.counts["images"] += images
        self.counts["batches"] += 1
        for stage in _STAGES:
            self.seconds[stage] += totals[stage]

    def _bottleneck(self) -> str | None:
        seconds = self.seconds
        if not self.counts["batches"]:
            return None
        if seconds["wait"] + seconds["then"] < _NEGLIGIBLE * seconds["consumer"]:
            return "consumer"
        return "then" if seconds["then"] > seconds["wait"] else max(_STAGES, key=seconds.__getitem__)

    def report(self) -> dict[str, Any]:
        return {**self.counts, "seconds": dict(self.seconds), "bottleneck": self._bottleneck()}
