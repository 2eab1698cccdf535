"""What DataLoader.stats() reports."""

from dataclasses import dataclass, field
from typing import TypedDict

from onecopy._errors import MAX_SKIP_WARNINGS, warn
from onecopy._loader.trainer import Reports


class LoaderStats(TypedDict):
    batches: int
    wait_seconds: float
    restarts: int
    recycles: int
    skipped: int
    workers: int
    worker_memory: list[int]


@dataclass
class Stats(Reports):
    """It holds totals over a loader's life, and what it has already told the user."""

    batches: int = 0
    wait_seconds: float = 0.0
    skipped: int = 0
    workers: int = 0
    worker_memory: list[int] = field(default_factory=list)

    def report(self) -> LoaderStats:
        return LoaderStats(
            batches=self.batches,
            wait_seconds=self.wait_seconds,
            restarts=self.restarts,
            recycles=self.recycles,
            skipped=self.skipped,
            workers=self.workers,
            worker_memory=list(self.worker_memory),
        )

    def count_skipped(self, reason: str) -> None:
        self.skipped += 1
        if self.skipped <= MAX_SKIP_WARNINGS:
            message = f"skipped {reason}. Another sample took its place."
            if self.skipped == MAX_SKIP_WARNINGS:
                message += " Further ones are only counted, in loader.stats()."
            warn(message)
