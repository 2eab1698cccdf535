import re
from dataclasses import dataclass, field

from onecopy._errors import MAX_SKIP_WARNINGS, warn


@dataclass
class Stats:
    """Totals over a loader's life, and what it has already told the user."""

    batches: int = 0
    wait_seconds: float = 0.0
    restarts: int = 0
    recycles: int = 0
    skipped: int = 0
    workers: int = 0
    worker_memory: list[int] = field(default_factory=list)
    _told: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        # The figures in a message vary; its words tell whether it is the same one.
        if (words := re.sub(r"[\d.,]+( [KMGT]i?B| B)?", "", message)) not in self._told:
            self._told.add(words)
            warn(message)

    def count_skipped(self, reason: str) -> None:
        self.skipped += 1
        if self.skipped <= MAX_SKIP_WARNINGS:
            last = " Further ones are only counted, in loader.stats()." * (self.skipped == MAX_SKIP_WARNINGS)
            warn(f"skipped {reason}. Another sample took its place.{last}")
