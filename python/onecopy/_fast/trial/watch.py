"""Notices, within microseconds, that the program has patched code that a verdict holds for."""

import operator
from collections.abc import Collection, Mapping

from onecopy._fast.declarations import Declaration
from onecopy._fast.reach import Reach
from onecopy._fast.trial.fingerprint import walk_of


class CodeWatch:
    """It sees a member of a module or class being set, and a class or a table gaining one."""

    def __init__(self, reach: Reach, declarations: list[Declaration]) -> None:
        walk = walk_of(reach, declarations)
        self._namespaces: list[Mapping[str, object]] = [namespace for namespace, _ in walk.members]
        self._names = [name for _, name in walk.members]
        self._containers: list[Collection[object]] = walk.containers
        self._lengths, self._values = self._state()

    def _state(self) -> tuple[list[int], list[object]]:
        members = list(map(operator.getitem, self._namespaces, self._names))
        items = [item for each in self._containers if type(each) is not _OF_CLASS for item in _items_of(each)]
        return list(map(len, self._containers)), members + items

    def has_seen_patch(self) -> bool:
        try:
            lengths, values = self._state()
        except KeyError:
            return True
        return lengths != self._lengths or not all(map(operator.is_, values, self._values))


_OF_CLASS = type(vars(object))


def _items_of(container: Collection[object]) -> Collection[object]:
    return container.values() if isinstance(container, dict) else container
