"""Makes edits to a store's records stick, in one process, without touching the store.

Records that were handed out are held in a small table, so a row is one object for as long as anyone
has it. Once nobody does, it is compared with the store: dropped if equal, kept encoded if not.
"""

import pickle
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onecopy import _core
from onecopy._store.containers import SharedDict, writer_of
from onecopy._store.plain import same_exactly, unreferenced_keys
from onecopy._store.publish import publish
from onecopy._store.store_file import StoreFile

_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})
_MIN_HELD = 32
_MAX_LOOSE_OVERRIDES = 16_384
_UNCHANGED = b""


def _encode_change(stored: Any, edited: Any) -> bytes:
    if same_exactly(stored, edited):
        return _UNCHANGED
    if type(stored) is type(edited) is dict and same_exactly(list(stored), list(edited)[: len(stored)]):
        update = {k: v for k, v in edited.items() if k not in stored or not same_exactly(stored[k], v)}
        return pickle.dumps((True, update), protocol=4)
    return pickle.dumps((False, edited), protocol=4)


def _apply_change(stored: Any, change: bytes) -> Any:
    is_update, content = pickle.loads(change)
    return stored | content if is_update else content


class _Overrides:
    """Encoded changes by row. When they are many they move into stores, merged as they pile up."""

    def __init__(self, changes: Iterable[tuple[int, bytes]] = ()) -> None:
        self._loose: dict[int, bytes] = {}
        self._stored: list[SharedDict[int, bytes]] = []  # the newest last
        for row, change in changes:
            self.put(row, change)

    def __bool__(self) -> bool:
        return bool(self._loose or self._stored)

    def __iter__(self) -> Iterator[int]:
        """The rows that may have a change."""
        for level in [*self._stored, self._loose]:
            yield from level

    def get(self, row: int) -> bytes:
        change = self._loose.get(row)
        for level in reversed(self._stored):
            if change is None:
                change = level.get(row)
        return change or _UNCHANGED

    def put(self, row: int, change: bytes) -> None:
        if change == self.get(row):
            return
        self._loose[row] = change
        if len(self._loose) >= _MAX_LOOSE_OVERRIDES:
            self._stored.append(_store_of(self._loose.items()))
            self._loose = {}
            while len(self._stored) > 1 and len(self._stored[-2]) <= 2 * len(self._stored[-1]):
                self._stored[-2:] = [_store_of(_merged(*self._stored[-2:]))]

    def __reduce__(self) -> tuple[object, ...]:
        changes = {row: change for level in [*self._stored, self._loose] for row, change in level.items()}
        return _Overrides, (list(changes.items()),)


def _merged(older: SharedDict[int, bytes], newer: SharedDict[int, bytes]) -> Iterable[tuple[int, bytes]]:
    yield from ((row, change) for row, change in older.items() if row not in newer)
    yield from newer.items()


def _store_of(changes: Iterable[tuple[int, bytes]]) -> SharedDict[int, bytes]:
    # In a memory file, which goes with this process however that ends.
    store = publish(None, writer_of(changes, is_dict=True))
    return SharedDict._over(store, store.root)


class EditedRows:
    """The rows of one table, as this object's users have left them."""

    def __init__(self, store: StoreFile, table: int) -> None:
        self._store = store
        self.table: _core.Table = store.root.sibling(table)
        self._held: dict[int, Any] = {}
        self._overrides = _Overrides()
        self._sweep_at = _MIN_HELD
        self._lock = threading.RLock()

    def get(self, row: int) -> Any:
        with self._lock:
            if (record := self._held.get(row)) is not None:
                return record
            record = self.table.value(row)
            if type(record) in _IMMUTABLE:
                return record
            if change := self._overrides.get(row):
                record = _apply_change(record, change)
            if len(self._held) >= self._sweep_at:
                self._sweep()
            self._held[row] = record
            return record

    def get_many(self, rows: Sequence[int]) -> list[Any]:
        with self._lock:
            if len(self._held) >= self._sweep_at:
                self._sweep()
            if self._overrides:  # perhaps only since that sweep
                return list(map(self.get, rows))
            return _core.hand_out(self.table, rows, self._held)

    def fields(self, rows: Sequence[int], name: str) -> list[Any]:
        """`record[name]` of each row, without making the records that nobody has edited."""
        with self._lock:
            if not self._overrides:
                return _core.read_fields(self.table, rows, name, self._held)
            return [
                self.get(row)[name]
                if self._overrides.get(row)
                else _core.read_fields(self.table, [row], name, self._held)[0]
                for row in rows
            ]

    def stored_fields(self, rows: Sequence[int], name: str) -> list[Any]:
        """The same as the file has them, whatever was edited since."""
        return _core.read_fields(self.table, rows, name, {})

    def has_edits_to(self, name: str) -> bool:
        with self._lock:
            rows = list({*self._held, *self._overrides})
            try:
                return not same_exactly(self.fields(rows, name), self.stored_fields(rows, name))
            except KeyError:
                return True

    def _sweep(self) -> None:
        dropped = _core.drop_untouched(self.table, self._held)
        for row in dropped if self._overrides else ():
            self._overrides.put(row, _UNCHANGED)
        for row in unreferenced_keys(self._held):
            self._overrides.put(row, _encode_change(self.table.value(row), self._held[row]))
            del self._held[row]
        # Doubling keeps the cost for each read constant, even if every record stays in use.
        self._sweep_at = max(_MIN_HELD, 2 * len(self._held))

    def __reduce__(self) -> tuple[object, ...]:
        with self._lock:
            self._sweep()
            state = {"_held": dict(self._held), "_overrides": self._overrides}
        return EditedRows, (self._store, self.table.number), state
