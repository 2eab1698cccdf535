"""What `onecopy top` says of a tree of processes."""

import collections
from typing import Any

from onecopy._diagnose.findings import Finding
from onecopy._diagnose.processes import Process, Tree, rate, verdict
from onecopy._os.memory import Budget
from onecopy._run.waits import NOTABLE_WAIT
from onecopy._sizes import format_size
from onecopy._terminal import printable

_DAY_MINUTES = 24 * 60
_VERDICTS = {
    "copies": (
        "workers are copying the pages that they inherited, as reading Python objects makes them do",
        "Start the job with `onecopy run`, or pass your dataset to onecopy.share().",
    ),
    "leaks": (
        "processes keep taking new memory: a leak, or a cache with no limit",
        "Look for a list, dict or cache that only grows. In workers, "
        "onecopy.DataLoader(max_worker_memory=...) caps it.",
    ),
}


def _facts_of(process: Process) -> dict[str, Any]:
    latest = process.samples[-1]._asdict() if process.samples else {}
    return {
        "pid": process.pid,
        "parent": process.parent.pid if process.parent else None,
        "depth": process.depth,
        "role": process.role,
        "command": process.command,
        "is_alive": process.is_alive,
        **{figure: latest.get(figure) for figure in ("private", "proportional", "shared")},
        "growth_per_minute": round(rate(process, "charged")),
        "verdict": verdict(process),
        "waiting": process.waiting,
    }


def _minutes_left(tree: Tree, verdicts: set[str | None], left: int) -> float | None:
    speed = rate(tree.total, "charged")
    if speed <= 0:
        return None
    latest = tree.total.samples[-1]
    # Copying stops once every page is copied.
    is_bounded = "copies" in verdicts and "leaks" not in verdicts and latest.anonymous - latest.charged < left
    return None if is_bounded else left / speed


def _duration(minutes: float) -> str:
    return f"{minutes:.0f} min" if minutes < 120 else f"{minutes / 60:,.0f} h"


def summarise(tree: Tree, budget: Budget) -> tuple[dict[str, Any], list[Finding]]:
    rows = [_facts_of(process) for process in tree.processes()]
    minutes = _minutes_left(tree, {row["verdict"] for row in rows if row["is_alive"]}, budget.left)
    findings = []
    for kind, (message, fix) in _VERDICTS.items():
        chosen = [row for row in rows if row["verdict"] == kind]
        chosen.sort(key=lambda row: -row["growth_per_minute"])
        if chosen:
            places = [
                {
                    "place": f"{row['role']}, pid {row['pid']}",
                    "detail": f"{format_size(row['growth_per_minute'])} a minute",
                }
                for row in chosen
            ]
            findings.append(Finding("warning", kind, message, fix, len(chosen), places))
    if minutes is not None and minutes < _DAY_MINUTES:
        fix = findings[-1].fix if findings else "Watch for longer, to see which processes grow."
        findings.append(
            Finding("error", "running-out", f"at this rate memory runs out in {_duration(minutes)}", fix)
        )
    if hidden := sum(not process.is_readable for process in tree.processes() if process.is_alive):
        fix = "Run this as the user who runs the job."
        findings.append(
            Finding("warning", "unreadable", "the memory of a process may not be read", fix, hidden)
        )
    if forks := sum(process.baseline is not None for process in tree.processes()):
        message = (
            "this kernel hides which pages are shared, so a forked process shows only what it gained "
            "while it was watched, and copying does not show"
        )
        fix = "Go by the memory that is left, or watch the job outside the sandbox (such as gVisor)."
        findings.append(Finding("warning", "sharing-hidden", message, fix, forks))
    if slow := [row for row in rows if (row["waiting"] or 0) >= NOTABLE_WAIT]:
        places = [
            {"place": f"{row['role']}, pid {row['pid']}", "detail": f"{row['waiting']:.0%}"} for row in slow
        ]
        fix = "`onecopy profile -- COMMAND` says why, and what would help."
        findings.append(
            Finding("warning", "waits-for-data", "the trainer waits for data", fix, len(slow), places)
        )
    facts = {
        "processes": rows,
        "total": _facts_of(tree.total),
        "peak": max((sample.proportional for sample in tree.total.samples), default=0),
        "limit": {"owner": budget.owner, "bytes": budget.limit, "left": budget.left},
        "minutes_left": minutes,
    }
    return facts, findings


def cells(row: dict[str, Any]) -> list[str]:
    sizes = [
        "?" if row[key] is None else format_size(row[key]) for key in ("private", "proportional", "shared")
    ]
    speed = format_size(row["growth_per_minute"]) if row["growth_per_minute"] else "-"
    name = row["command"] if row["role"] == "process" else row["role"]
    return [str(row["pid"]), *sizes, speed, row["verdict"] or "", "  " * row["depth"] + printable(name)]


HEADINGS = ["PID", "PRIVATE", "PSS", "SHARED", "GROWS/MIN", "", "PROCESS"]


def outlook(facts: dict[str, Any]) -> str:
    limit, minutes = facts["limit"], facts["minutes_left"]
    end = "not running out" if minutes is None else f"about {_duration(minutes)} until the limit"
    return (
        f"Peak {format_size(facts['peak'])}. {format_size(limit['left'])} left of {limit['owner']} "
        f"{format_size(limit['bytes'])}: {end}."
    )


def waiting_lines(facts: dict[str, Any]) -> list[str]:
    """One, for a job under `onecopy run`."""
    shares = sorted(row["waiting"] for row in facts["processes"] if row["waiting"] is not None)
    if not shares:
        return []
    spread = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares[0], shares[-1])))
    return [f"Waiting for data: {spread} of the time, lately."]


def table(facts: dict[str, Any], width: int, height: int) -> list[str]:
    """Where the rows do not fit, each rank's workers become one row, with their sums."""
    rows = [row for row in facts["processes"] if row["is_alive"]]
    if len(rows) > height:
        parents = {row["parent"] for row in rows}
        groups = collections.defaultdict(list)
        for row in rows:
            is_leaf_worker = row["role"] == "worker" and row["pid"] not in parents
            key = (row["parent"], "workers") if is_leaf_worker else row["pid"]
            groups[key].append(row)
        rows = [_merged(group) for group in groups.values()]
    left_out = [f"... and {len(rows) - height} more"] if len(rows) > height else []
    total = {**facts["total"], "pid": "", "verdict": None, "shared": None}
    lines = [HEADINGS, *map(cells, rows[:height]), [cell.replace("?", "") for cell in cells(total)]]
    if width < 76:
        texts = [f"{line[0]:>7} {line[2]:>9} {line[5]:<6} {line[6]}" for line in lines]
    else:
        texts = ["{:>7} {:>9} {:>9} {:>9} {:>9} {:<6} {}".format(*line) for line in lines]
    return [text[:width] for text in [*texts[:-1], *left_out, texts[-1]]]


def _merged(group: list[dict[str, Any]]) -> dict[str, Any]:
    if len(group) == 1:
        return group[0]
    sums = {
        key: sum(row[key] or 0 for row in group)
        for key in ("private", "proportional", "shared", "growth_per_minute")
    }
    worst = max(row["verdict"] or "" for row in group)
    return {**group[0], **sums, "pid": "", "role": f"{len(group)} workers", "verdict": worst}
