"""Weighs everything that a dataset refers to, and keeps a tree of its top levels."""

import collections
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from onecopy._diagnose.object_parts import IN_MEMORY, IS_SENT, Parts, object_size, parts_of

_MAX_NODES, _MAX_BRANCHES, _MAX_NODE_DEPTH = 5000, 64, 12
_MAX_PROBLEMS = 200
_MAX_DEPTH = _MAX_MADE = 100_000
_NUMBERS = frozenset({float, int})
_SEQUENCES = frozenset({list, tuple, set, frozenset})


@dataclass
class Node:
    """Its figures include those of its children."""

    name: str
    kind: str
    length: int | None
    count: int = 0
    objects: int = 0
    buffers: int = 0
    stores: int = 0
    pickled: int = 0
    children: list["Node"] = field(default_factory=list)

    def add(self, other: "Node | Parts") -> None:
        self.objects += other.objects
        self.buffers += other.buffers
        self.stores += other.stores
        self.pickled += other.pickled

    def total_up(self) -> None:
        for child in self.children:
            child.total_up()
            self.add(child)
            self.count += child.count


@dataclass
class Problem:
    path: str  # of the first
    reason: str
    value: Any
    count: int = 0


class _Marks:
    """A bit for each 16 bytes of the heap that is in use, so under 1% of it."""

    def __init__(self) -> None:
        self._pages: dict[int, bytearray] = {}

    def is_new(self, value: Any, *, marks_it: bool = True) -> bool:
        address = id(value)
        page = self._pages.get(address >> 16)
        if page is None:
            page = self._pages[address >> 16] = bytearray(512)
        at, bit = address >> 7 & 511, 1 << (address >> 4 & 7)
        is_new = not page[at] & bit
        if marks_it:
            page[at] |= bit
        return is_new


def _length_of(value: Any) -> int | None:
    if issubclass(type(value), dict | list | tuple | set | frozenset | collections.deque):
        return len(value)
    return int(value.size) if type(value).__name__ == "ndarray" else None


def _number_bytes(numbers: Any, kinds: set[type]) -> tuple[int, int]:
    """In memory and pickled. Python has one object for each small integer."""
    if int not in kinds:
        return 32 * len(numbers), 9 * len(numbers)
    small = sum(type(number) is int and 0 <= number < 256 for number in numbers)
    return 32 * (len(numbers) - small), 2 * small + (9 if float in kinds else 4) * (len(numbers) - small)


# A step of the path, an object, and where it counts.
_Item = tuple[Any, Any, int]
# A step, the items left, the node that they count for, and whether they get nodes of their own.
_Frame = tuple[Any, Iterator[_Item], Node, bool]


class Weigher:
    def __init__(self, dataset: Any) -> None:
        self.root = Node("dataset", type(dataset).__name__, None)
        self.problems: dict[str, Problem] = {}
        self.is_complete = True
        self._marks = {IN_MEMORY: _Marks(), IS_SENT: _Marks()}
        self._nodes = 0
        self._stack: list[_Frame] = []
        # What __getstate__ makes must outlive the walk where it was marked: its address could be used again.
        self._made: list[Any] = []
        self._claim(dataset, IN_MEMORY | IS_SENT)
        self._open("dataset", dataset, IN_MEMORY | IS_SENT, self.root, is_node=True)
        self._walk()
        self.root.total_up()

    def _claim(self, value: Any, counts: int) -> int:
        """Where the object has not been counted yet."""
        if not counts & IN_MEMORY:
            return counts if self._is_first_sending(value) else 0
        return sum(flag for flag, marks in self._marks.items() if counts & flag and marks.is_new(value))

    def _is_first_sending(self, value: Any) -> bool:
        has_room = len(self._made) < _MAX_MADE
        is_new = self._marks[IS_SENT].is_new(value, marks_it=has_room)
        if is_new and has_room:
            self._made.append(value)
        return is_new

    def _report(self, step: Any, value: Any, reason: str) -> None:
        steps = [*(frame[0] for frame in self._stack), step]
        texts = [part if type(part) is str else f"[{part[0]!r:.60}]" for part in steps]
        path = "".join(texts if len(texts) < 40 else [*texts[:20], "...", *texts[-5:]])
        # The same part of many records is one problem.
        key = re.sub(r"\[\d+\]", "[]", path) + type(value).__name__
        if key in self.problems or len(self.problems) < _MAX_PROBLEMS:
            self.problems.setdefault(key, Problem(path, reason, value)).count += 1
        else:
            self.is_complete = False

    def _open(self, step: Any, value: Any, counts: int, node: Node, *, is_node: bool) -> None:
        kind, items, parts = type(value), None, None
        if kind is dict:
            size, pickled = object_size(value), 4 + 2 * len(value)
            items = self._members(value, counts)
        elif kind in _SEQUENCES:
            size, pickled = object_size(value), 4
            if (kinds := set(map(type, value))) <= _NUMBERS:
                more = _number_bytes(value, kinds)
                size, pickled = size + more[0], pickled + more[1]
                if counts & IN_MEMORY:
                    node.count += len(value)
            else:
                items = (((index,), item, counts) for index, item in enumerate(value))
        elif kind is str or kind is bytes:
            size, pickled = object_size(value), len(value) + 3
        else:
            parts = parts_of(value, counts)
            size, pickled = parts.objects, parts.pickled
            items = ((name, child, flags & counts) for name, child, flags in parts.children)
            if parts.problem and counts & IS_SENT:
                self._report(step, value, parts.problem)
        if counts & IN_MEMORY:
            node.count += 1
            node.objects += size
            if parts:
                node.add(Parts(buffers=parts.buffers, stores=parts.stores))
        if counts & IS_SENT:
            node.pickled += pickled
        if items is not None:
            self._descend(step, value, items, node, is_node)

    @staticmethod
    def _members(value: dict[Any, Any], counts: int) -> Iterator[_Item]:
        # A record's few keys are its schema, which all records share. A large dict's are data.
        has_own_keys = len(value) > _MAX_BRANCHES
        for key, item in value.items():
            if has_own_keys or type(key) is not str:
                yield ".<key>", key, counts
            yield (key,), item, counts

    def _descend(self, step: Any, value: Any, items: Iterator[_Item], node: Node, is_node: bool) -> None:
        depth = len(self._stack)
        if depth == sys.getrecursionlimit():
            self._report(step, value, "it is nested too deeply for pickle")
        if depth >= _MAX_DEPTH:
            self.is_complete = False
            return
        if is_node:
            node.length = _length_of(value)
        branches = is_node and (node.length or 0) <= _MAX_BRANCHES and depth < _MAX_NODE_DEPTH
        if branches:
            # Claimed together, so that each counts under its shortest path.
            items = iter(
                [(name, child, self._claim(child, counts) if counts else 0) for name, child, counts in items]
            )
        self._stack.append((step, items, node, branches))

    def _walk(self) -> None:
        stack = self._stack
        while stack:
            frame = _, items, node, branches = stack[-1]
            try:
                for step, child, counts in items:
                    kind = type(child)
                    if kind is float or kind is int or child is None or kind is bool:
                        self._add_scalar(child, counts, node)
                    elif counts and (branches or (counts := self._claim(child, counts))):
                        own = self._branch(step, child, node) if branches and counts & IN_MEMORY else None
                        self._open(step, child, counts, own or node, is_node=own is not None)
                        if stack[-1] is not frame:
                            break
                else:
                    stack.pop()
            except RuntimeError:  # another thread changed the container
                self.is_complete = False
                stack.pop()

    @staticmethod
    def _add_scalar(value: Any, counts: int, node: Node) -> None:
        is_own = type(value) is float or (type(value) is int and not 0 <= value < 256)
        if counts & IN_MEMORY:
            node.count += 1
            if is_own:
                node.objects += 32
        if counts & IS_SENT:
            if type(value) is float:
                node.pickled += 9
            else:
                node.pickled += 4 if is_own else 2

    def _branch(self, step: Any, value: Any, parent: Node) -> Node | None:
        if self._nodes >= _MAX_NODES:
            return None
        self._nodes += 1
        name = step if type(step) is str else f"[{step[0]!r:.40}]"
        parent.children.append(Node(name, type(value).__name__, None))
        return parent.children[-1]
