"""What is known of one run, and how it is read from the probes' files."""

import collections
import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onecopy._diagnose.processes import Tree
from onecopy._profile.records import (
    KINDS,
    NEW_ITERATOR,
    RECORDS_SUFFIX,
    Asked,
    Batch,
    Ended,
    Loader,
    Parked,
    Record,
    Wait,
)
from onecopy._profile.rehearsal import Rehearsal


@dataclass
class Trainer:
    """The state of a process that asks for batches."""

    loaders: dict[int, Loader] = field(default_factory=dict)
    batches: collections.Counter[int] = field(default_factory=collections.Counter)  # by loader
    asking: dict[int, Asked] = field(default_factory=dict)  # by loader, the calls that have not returned
    last_return: float = 0.0
    parked: Parked | None = None
    ended: Ended | None = None
    is_gone: bool = False  # it ended before the job was stopped

    @property
    def progress(self) -> int:
        """Counts the batches of its main loader, with the one that it waits for."""
        return max((count + (each in self.asking) for each, count in self.batches.items()), default=0)

    @property
    def steps(self) -> int:
        return max(
            (self.batches[each] // loader.batches_a_step for each, loader in self.loaders.items()), default=0
        )


@dataclass
class Trace:
    """All that is known of one run."""

    command: list[str]
    tree: Tree
    started: float
    records: dict[int, list[Record]] = field(default_factory=lambda: collections.defaultdict(list))  # by pid
    trainers: dict[int, Trainer] = field(default_factory=dict)  # by pid
    exit_code: int | None = None  # None if it was stopped
    first_batch: float | None = None
    last_batch: float | None = None
    ended: float = 0.0  # when it was last seen
    was_interrupted: bool = False
    rehearsal: Rehearsal | None = None

    @property
    def halt_reason(self) -> str:
        """Says why a trainer that repeats batches must not go on. It is empty if none has halted."""
        return max((each.parked.reason for each in self.trainers.values() if each.parked), default="")

    def waits_of(self, pid: int) -> list[Wait]:
        return [each for each in self.records[pid] if isinstance(each, Wait)]

    def of_kind(self, kind: type[Any]) -> list[tuple[int, Any]]:
        return [(pid, each) for pid, found in self.records.items() for each in found if type(each) is kind]


class Reader:
    def __init__(self, folder: Path, trace: Trace) -> None:
        self._folder, self._trace = folder, trace
        self._read_to: collections.Counter[Path] = collections.Counter()
        self.is_measuring = True  # while the job is being stopped, its times mean nothing

    def read(self) -> None:
        for path in self._folder.glob(f"*{RECORDS_SUFFIX}"):
            with path.open("rb") as file:
                file.seek(self._read_to[path])
                whole_lines, line_break, _ = file.read().rpartition(b"\n")
            self._read_to[path] += len(whole_lines + line_break)
            for line in whole_lines.splitlines():
                with contextlib.suppress(ValueError):  # a full disk has cut it short
                    kind, *fields = json.loads(line)
                    self._add(int(path.stem), KINDS[kind](*fields))

    def _add(self, pid: int, record: Record) -> None:
        trace = self._trace
        if not isinstance(record, Asked) and (self.is_measuring or not isinstance(record, Wait | Batch)):
            trace.records[pid].append(record)
        if isinstance(record, Loader | Asked):
            trace.trainers.setdefault(pid, Trainer())
        if (trainer := trace.trainers.get(pid)) is None:
            return
        if isinstance(record, Loader):
            trainer.loaders[record.number] = record
        elif isinstance(record, Asked):
            trainer.asking[record.loader] = record
        elif isinstance(record, Parked):
            trainer.parked = trainer.parked if trainer.parked and trainer.parked.reason else record
        elif isinstance(record, Ended):
            trainer.ended = record
        elif isinstance(record, Wait):
            trainer.asking.pop(record.loader, None)
            trainer.asking.pop(NEW_ITERATOR, None)
            trainer.last_return = record.end
            if record.gave_batch:
                trainer.batches[record.loader] += 1
                trace.first_batch = trace.first_batch or record.end
                trace.last_batch = max(trace.last_batch or 0.0, record.end)
