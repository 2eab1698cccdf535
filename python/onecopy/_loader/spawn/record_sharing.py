"""Chooses which of a dataset's lists and dicts reach spawned workers as stores."""

import collections
from dataclasses import dataclass
from typing import Any

from onecopy._object_graph import Walk
from onecopy._store import measure_plain, store_in_memory
from onecopy._store.edits import (
    MAX_OBJECTS_IN_A_RECORD,
    MIN_RECORDS,
    EditedRows,
    proxy_like,
    store_like,
    values_of,
)

_MIN_SIZE = 4 << 20


@dataclass
class _Candidate:
    container: Any
    replacement: object = None


def _as_store(container: Any) -> object:
    store = store_like(container, values_of(container), store_in_memory)
    return store and proxy_like(container, EditedRows(store))


class RecordSharing:
    """A container whose records can also be reached another way stays as it is: an edit made through
    one route must show through the other."""

    def __init__(self, roots: dict[str, object]) -> None:
        self._candidates: dict[int, _Candidate] = {}
        self._owners: dict[int, list[int]] = collections.defaultdict(list)  # of parts with other references
        walk = Walk(roots, breadth=1024, limit=50_000)
        for _, value in walk:
            if type(value) not in (list, dict) or len(value) < MIN_RECORDS:
                continue
            measure = measure_plain(value)
            if measure and measure.objects <= MAX_OBJECTS_IN_A_RECORD * len(value):
                walk.skip_contents()
                if measure.size >= _MIN_SIZE:
                    self._candidates[id(value)] = _Candidate(value)
                    for part in measure.shared:
                        self._owners[part].append(id(value))
        for part, owners in self._owners.items():
            if len(owners) > 1 or part in self._candidates:
                self._reject(owners)
        self.must_start_again = False

    def _reject(self, owners: list[int]) -> None:
        for owner in owners:
            candidate = self._candidates.pop(owner, None)
            if candidate and candidate.replacement is not None:
                self.must_start_again = True

    def __bool__(self) -> bool:
        return bool(self._candidates)

    def replacement_for(self, value: object) -> object:
        """Returns what is sent in an object's place, or None. Call it with every object that is pickled."""
        if owners := self._owners.get(id(value)):
            self._reject(owners)
        candidate = self._candidates.get(id(value))
        if candidate is None:
            return None
        if candidate.replacement is None:
            candidate.replacement = _as_store(value)
        return candidate.replacement
