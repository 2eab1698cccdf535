"""The changes made to a table's records, kept encoded and as small as the change.

A change that many rows share is kept once, at two bytes a row. Many unlike ones move to a store of their own.
"""

import array
import contextlib
import pickle
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from onecopy._store.containers import SharedDict
from onecopy._store.plain import same_exactly
from onecopy._store.writing import store_in_memory

_MAX_LOOSE = 16_384
_MAX_COMMON = 4096
_MAX_COMMON_BYTES = 256
_MAX_SEEN_ONCE = 256
# A number for every row costs more than a few changes do.
_MIN_CHANGES_FOR_NUMBERS = 128

_REPLACE, _UPDATE, _EXTEND = range(3)


class Change(NamedTuple):
    content: bytes
    keys: Iterable[object] | None  # those it touches; None for all


UNCHANGED = Change(b"", ())


def extension(added: dict[str, object]) -> Change:
    """Scalars added at a record's end. A tuple among them holds the key of the member that it copies."""
    return Change(pickle.dumps((_EXTEND, added), 4), added)


def difference(stored: Any, edited: Any) -> Change:
    if same_exactly(stored, edited):
        return UNCHANGED
    if type(stored) is type(edited) is dict:
        kept = [key for key in stored if key in edited]
        if same_exactly(kept, list(edited)[: len(kept)]):
            removed = [key for key in stored if key not in edited]
            update = {k: v for k, v in edited.items() if k not in stored or not same_exactly(stored[k], v)}
            return Change(pickle.dumps((_UPDATE, (removed, update)), 4), [*removed, *update])
    return Change(pickle.dumps((_REPLACE, edited), 4), None)


def _changed(record: Any, change: bytes) -> Any:
    kind, content = pickle.loads(change)
    if kind == _REPLACE:
        return content
    if kind == _EXTEND:
        for key, value in content.items():
            record[key] = record[value[0]] if type(value) is tuple else value
    else:
        for key in content[0]:
            del record[key]
        record.update(content[1])
    return record


class Overrides:
    """A change that many rows have is kept once, and costs each row two bytes. The others are kept by
    row, and when they are many they move into stores, merged as they pile up."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count
        self._count = 0
        self._keys: set[object] | None = set()
        self._common = [b""]
        self._common_numbers: dict[bytes, int] = {}
        self._numbers = array.array("H")  # in _common, by row
        self._seen_once: set[bytes] = set()
        self._loose: dict[int, bytes] = {}  # by row: those not yet in a store
        self._stored: list[SharedDict[int, bytes]] = []  # the newest last

    def __bool__(self) -> bool:
        return self._count > 0

    def __iter__(self) -> Iterator[int]:
        """The rows that may have a change."""
        yield from (row for row, number in enumerate(self._numbers) if number)
        for level in [*self._stored, self._loose]:
            yield from level

    def may_touch(self, key: object) -> bool:
        return self._keys is None or key in self._keys

    def get(self, row: int) -> bytes:
        if self._numbers and (number := self._numbers[row]):
            return self._common[number]
        change = self._loose.get(row)
        for level in reversed(self._stored):
            if change is None:
                change = level.get(row)
        return change or b""

    def applied(self, row: int, record: Any) -> Any:
        change = self.get(row)
        return _changed(record, change) if change else record

    def put(self, row: int, change: Change) -> None:
        content, keys = change
        if content == self.get(row):
            return
        self._count += 1
        if keys is None:
            self._keys = None
        elif self._keys is not None:
            self._keys.update(keys)
        if number := self._common_numbers.get(content) or self._admit(content):
            self._numbers[row] = number
            return
        if self._numbers:
            self._numbers[row] = 0
        self._put_loose(row, content)

    def _admit(self, content: bytes) -> int:
        """The number of a change that is now seen again, or 0."""
        if self._count < _MIN_CHANGES_FOR_NUMBERS or len(self._common) == _MAX_COMMON:
            return 0
        if content not in self._seen_once:
            if len(self._seen_once) >= _MAX_SEEN_ONCE:
                self._seen_once.clear()
            if 0 < len(content) <= _MAX_COMMON_BYTES:
                self._seen_once.add(content)
            return 0
        self._numbers = self._numbers or array.array("H", [0]) * self._row_count
        self._common.append(content)
        return self._common_numbers.setdefault(content, len(self._common) - 1)

    def _put_loose(self, row: int, content: bytes) -> None:
        self._loose[row] = content
        if len(self._loose) % _MAX_LOOSE == 0:
            self._store_loose()

    def _store_loose(self) -> None:
        # It only saves memory, and failing halfway through a sweep would lose the other edits.
        with contextlib.suppress(OSError):
            self._stored.append(_store_of(self._loose.items()))
            self._loose = {}
            while len(self._stored) > 1 and len(self._stored[-2]) <= 2 * len(self._stored[-1]):
                self._stored[-2:] = [_store_of(_merged(*self._stored[-2:]))]

    def compact(self) -> None:
        """For after many records went at once. Python returns memory in whole arenas, and each loose
        change would keep the one that it shared with them."""
        if len(self._loose) > _MAX_LOOSE // 16:
            self._store_loose()

    def __getstate__(self) -> dict[str, Any]:
        loose = {row: change for level in [*self._stored, self._loose] for row, change in level.items()}
        numbers = zlib.compress(self._numbers, 1)
        return {**vars(self), "_loose": loose, "_stored": [], "_numbers": numbers, "_seen_once": set()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _loose={}, _numbers=array.array("H", zlib.decompress(state["_numbers"])))
        for row, content in state["_loose"].items():
            self._put_loose(row, content)


def _merged(older: SharedDict[int, bytes], newer: SharedDict[int, bytes]) -> Iterable[tuple[int, bytes]]:
    yield from ((row, change) for row, change in older.items() if row not in newer)
    yield from newer.items()


def _store_of(changes: Iterable[tuple[int, bytes]]) -> SharedDict[int, bytes]:
    store = store_in_memory(changes, is_dict=True)
    return SharedDict._over(store, store.root)
