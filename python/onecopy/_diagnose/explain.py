"""onecopy.explain."""

import dataclasses
import html
import json
import shutil
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle

from onecopy._diagnose.findings import Finding, findings_text, wrapped
from onecopy._diagnose.weighing import Node, Problem, Weigher
from onecopy._sizes import format_size
from onecopy._terminal import printable

_MAX_ROWS = 14
_LARGE = 100 << 20


def _is_sent_by_our_loader(value: Any) -> bool:
    if type(value).__name__ in ("dict_keys", "dict_values", "dict_items"):
        return True
    if not isinstance(value, type | types.FunctionType | types.ModuleType):
        return False
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _finding(problem: Problem) -> Finding:
    fix = "Create such objects in the worker, on first use, or leave them out in __getstate__."
    if _is_sent_by_our_loader(problem.value):
        fix = "Use onecopy.DataLoader or `onecopy run`, which send dict views, lambdas and local classes."
    reason = problem.reason[:200]
    return Finding(
        severity="error",
        kind="unpicklable",
        message=f"{problem.path} cannot be pickled: {reason}",
        fix=fix,
        count=problem.count,
        places=[{"place": problem.path, "detail": reason}],
    )


def _weight(node: Node) -> int:
    return max(node.objects + node.buffers + node.stores, node.pickled)


class Explanation:
    """Print it, or let a notebook show it. `to_json()` gives all of it."""

    def __init__(self, weigher: Weigher) -> None:
        self._root, self._is_complete = weigher.root, weigher.is_complete
        self._findings = list(map(_finding, weigher.problems.values()))
        if self._root.objects >= _LARGE:
            fix = "Call onecopy.share(dataset) before the workers start, or start the job with `onecopy run`."
            message = (
                f"every worker will end up with its own {format_size(self._root.objects)} of Python objects"
            )
            self._findings.append(Finding("warning", "many-objects", message, fix))

    def to_json(self) -> str:
        """The whole "tree" of parts, the cost to "each_worker" in bytes, and the "findings"."""
        root = self._root
        costs = {"fork": root.objects, "spawn": root.objects + root.buffers, "pickled": root.pickled}
        findings = list(map(dataclasses.asdict, self._findings))
        return json.dumps(
            {
                "tree": dataclasses.asdict(root),
                "each_worker": costs,
                "findings": findings,
                "is_complete": self._is_complete,
            }
        )

    def _rows(self) -> Iterator[tuple[int, Node]]:
        def everything(node: Node) -> Iterator[Node]:
            yield node
            for child in node.children:
                yield from everything(child)

        def chosen(node: Node, depth: int) -> Iterator[tuple[int, Node]]:
            yield depth, node
            for child in sorted(node.children, key=_weight, reverse=True):
                if id(child) in heaviest:
                    yield from chosen(child, depth + 1)

        large = (node for node in everything(self._root) if _weight(node) >= _weight(self._root) / 100)
        heaviest = set(map(id, sorted(large, key=_weight, reverse=True)[:_MAX_ROWS]))
        return chosen(self._root, 0)

    def __repr__(self) -> str:
        root, width = self._root, max(40, shutil.get_terminal_size((100, 24)).columns)
        lines = [f"{'MEMORY':>9} {'PICKLED':>9} {'OBJECTS':>11}  PART"]
        for depth, node in self._rows():
            kind = node.kind if node.length is None else f"{node.kind} of {node.length:,}"
            memory = format_size(node.objects + node.buffers)
            sizes = f"{memory:>9} {format_size(node.pickled):>9} {node.count:>11,}"
            stored = f", {format_size(node.stores)} in stores" if node.stores else ""
            lines.append(f"{sizes}  {'  ' * depth}{printable(f'{node.name} ({kind}{stored})')}"[:width])
        costs = [
            f"Under fork, each worker comes to copy up to {format_size(root.objects)} of Python objects. "
            f"{format_size(root.buffers + root.stores)} of arrays and stores stay shared.",
            f"Under spawn, each worker is sent {format_size(root.pickled)}, and holds up to "
            f"{format_size(root.objects + root.buffers)}.",
        ]
        if not self._is_complete:
            costs.append("Some of it was not looked at: it changed meanwhile, or is past a limit.")
        # The paths are in the messages.
        findings = [dataclasses.replace(finding, places=[]) for finding in self._findings]
        advice = findings_text(findings, "Nothing: it is small, and can be pickled.")
        return "\n".join([*lines, "", *map(wrapped, costs), "", advice])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def explain(dataset: object) -> Explanation:
    """What is big in a dataset, what of it cannot be pickled, and what each worker will cost.

    It walks everything that the dataset refers to, and calls `__getstate__` methods, but loads no sample.
    The sizes are estimates.

    Args:
        dataset: Any object that a loader would hand to its workers.

    Returns:
        A report to print, or to show in a notebook. Its `to_json()` has every figure.

    Examples:
        >>> print(onecopy.explain(dataset))
    """
    return Explanation(Weigher(dataset))
