"""Makes edits to a store's records stick, in one process, without touching the store.

Records that were handed out are held in a small table, so a row is one object for as long as anyone
has it. Once nobody does, it is compared with the store: dropped if equal, kept encoded if not.
Reference counts tell when the program has let go of a record and of all its parts. `share` starts with every
record held, so one that the program still refers to stays the same object.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._store.edits.holding import MANY_OBJECTS, Holder, lock, return_memory_after
from onecopy._store.edits.overrides import UNCHANGED, Overrides, difference, extension
from onecopy._store.plain import same_exactly, unreferenced_keys

_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})
_MIN_HELD = 32


class Derivation(Protocol):
    """Members that every record gains on reading. They count as stored, not as edits."""

    @property
    def fields(self) -> Collection[str]: ...
    def __call__(self, row: int, record: Any, /) -> dict[str, Any]: ...


class EditedRows(Holder):
    """The rows of one table, as this object's users have left them."""

    is_hook_made = False

    def __init__(self, store: StoreFile, table: int | None = None, derive: Derivation | None = None) -> None:
        """Of the store's root, unless `table` gives another's number."""
        self.store = store
        self.table: _core.Table = store.root if table is None else store.root.sibling(table)
        self.derive = derive
        self._held: dict[int, Any] = {}
        self._overrides = Overrides(len(self.table))
        self._reads_to_sweep = _MIN_HELD

    def _objects(self) -> dict[int, Any]:
        return self._held

    def _stored(self, row: int) -> Any:
        record = self.table.value(row)
        if self.derive:
            record.update(self.derive(row, record))
        return record

    def get(self, row: int) -> Any:
        with lock:
            if self._reads_to_sweep <= 0:
                self._sweep()
            self._reads_to_sweep -= 1
            if (record := self._held.get(row)) is not None:
                return record
            record = self._stored(row)
            if type(record) in _IMMUTABLE:
                return record
            if self._overrides:
                record = self._overrides.applied(row, record)
            self._held[row] = record
            return record

    def get_many(self, rows: Sequence[int]) -> list[Any]:
        with lock:
            if self._reads_to_sweep <= 0:
                self._sweep()
            if self.derive or self._overrides:  # perhaps only since that sweep
                return list(map(self.get, rows))
            self._reads_to_sweep -= len(rows)
            if len(rows) >= MANY_OBJECTS:
                self._release_at_collections()
            return _core.read_records(self.table, rows, self._held)

    def fields(self, rows: Sequence[int], name: str) -> list[Any]:
        """`record[name]` of each row, without making the records that nobody has edited."""
        with lock:
            if self.derive and name in self.derive.fields:
                return [self.get(row)[name] for row in rows]
            if not self._overrides.may_touch(name):
                return _core.read_fields(self.table, rows, name, self._held)
            return [self._field(row, name) for row in rows]

    def _field(self, row: int, name: str) -> Any:
        if self._overrides.get(row):
            return self.get(row)[name]
        return _core.read_fields(self.table, [row], name, self._held)[0]

    def stored_fields(self, rows: Sequence[int], name: str) -> list[Any]:
        """The same as the file has them, whatever was edited since."""
        return _core.read_fields(self.table, rows, name, {})

    def are_as_stored(self, rows: Sequence[int], *names: str) -> bool:
        """Whether these rows surely have those fields as the file has them."""
        with lock:
            held = list(self._held.keys() & rows)
            try:
                return not any(map(self._overrides.may_touch, names)) and all(
                    same_exactly(self.fields(held, name), self.stored_fields(held, name)) for name in names
                )
            except KeyError:
                return False

    def has_edits_to(self, name: str) -> bool:
        def member(record: Any) -> list[Any]:
            return [record[name]] if name in record else []

        with lock:
            rows = set(self._held)
            if self._overrides.may_touch(name):
                rows.update(self._overrides)
            return not all(same_exactly(member(self.get(row)), member(self._stored(row))) for row in rows)

    def is_pristine(self) -> bool:
        """Whether no record was edited, and nobody has one."""
        with lock:
            self._sweep()
            return not self._held and not self._overrides

    def held_count(self) -> int:
        return len(self._held)

    def held_rows_by_id(self) -> dict[int, int]:
        with lock:
            return {id(record): row for row, record in self._held.items()}

    def hold(self, records: Mapping[int, object]) -> None:
        """Take these very objects as those rows' records."""
        with lock:
            self._held.update((row, r) for row, r in records.items() if type(r) not in _IMMUTABLE)

    def release(self) -> None:
        with lock:
            self._sweep()

    def _sweep(self) -> None:
        before = len(self._held)
        self._release_unused()
        left = len(self._held)
        if before >= MANY_OBJECTS and left <= before // 2:
            self._held = dict(self._held)  # a dict never shrinks by itself
            self._overrides.compact()
            return_memory_after(before - left)
        if left >= MANY_OBJECTS:
            self._release_at_collections()
        # A read for each record that stays keeps the cost of a read constant, even if all stay in use.
        self._reads_to_sweep = max(_MIN_HELD, left)

    def _release_unused(self) -> None:
        derive, overrides = self.derive, self._overrides
        untouched, extended = _core.release(self.table, self._held, not derive)
        if derive:
            extended += ((row, self.table.value(row), {}) for row in untouched)
            for row, record, added in extended:
                if not same_exactly(added, derive(row, record)):
                    overrides.put(row, difference(self._stored(row), record))
                elif overrides:
                    overrides.put(row, UNCHANGED)
        else:
            if overrides:
                for row in untouched:
                    overrides.put(row, UNCHANGED)
            for row, _, added in extended:
                overrides.put(row, extension(added))
        for row in unreferenced_keys(self._held):
            overrides.put(row, difference(self._stored(row), self._held[row]))
            del self._held[row]

    def __reduce__(self) -> tuple[object, ...]:
        with lock:
            state: dict[str, Any] = {"is_hook_made": True} if self.is_hook_made else {}
            if not self.is_pristine():
                state.update(_held=dict(self._held), _overrides=self._overrides)
        return EditedRows, (self.store, self.table.number, self.derive), state or None
