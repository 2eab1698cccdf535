"""Runs each measurement in a fresh process, under a memory cap, and prints the table."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from onecopy._cache import eviction
from onecopy._cache.folder import cache_folder
from onecopy._os.linux.cgroups import read_figures

MIB = 2**20
# These keep the libraries from reaching for the network.
OFFLINE = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "HF_HUB_OFFLINE": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}
_MEMORY_CAP = 12 * 2**30


def anonymous_memory(pid: int | str = "self") -> int:
    """What no other process shares. Clean pages of a mapped file are the page cache's, and do not count."""
    return read_figures(Path(f"/proc/{pid}/status")).get("RssAnon", 0)


def proportional_memory(pid: int | str = "self") -> int:
    """PSS, in which a shared page counts in equal parts. 0 for a process that has ended."""
    return read_figures(Path(f"/proc/{pid}/smaps_rollup")).get("Pss", 0)


def tree_cpu_seconds() -> float:
    """Of this process and its live children."""
    children = psutil.Process().children(recursive=True)
    # That is Linux's clock of a process. /proc counts in steps of 10 ms.
    return time.process_time() + sum(time.clock_gettime(~child.pid << 3 | 2) for child in children)


def in_fresh_process(
    function: Callable[..., dict[str, Any]],
    *arguments: object,
    python: str = sys.executable,
    environment: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """What `function` returns, with `peak_private` added: the process's, sampled every 10 ms."""
    module = Path(function.__code__.co_filename)
    reader, writer = os.pipe()
    code = (
        f"import json, os, {module.stem} as m; arguments = json.loads({json.dumps(arguments)!r}); "
        f"result = m.{function.__name__}(*arguments); "
        f"os.write({writer}, json.dumps(result).encode())"
    )
    child = subprocess.Popen(
        [python, "-c", code],
        cwd=module.parent,
        pass_fds=[writer],
        stdout=subprocess.DEVNULL,
        env={**os.environ, **(environment or {})},
    )
    os.close(writer)
    peak = 0
    while child.poll() is None:
        peak = max(peak, anonymous_memory(child.pid))
        if peak > _MEMORY_CAP:
            child.kill()
        time.sleep(0.01)
    with open(reader) as answer:
        if child.returncode:
            raise SystemExit(f"{function.__name__}{arguments} failed, with {peak / MIB:.0f} MiB at its peak")
        return {**json.loads(answer.readline()), "peak_private": peak}


def in_forked_child(function: Callable[[], Any]) -> Any:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writer, json.dumps(function()).encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as answer:
        result = json.load(answer)
    os.waitpid(child, 0)
    return result


def empty_the_cache() -> None:
    if folder := cache_folder():
        eviction.clear(folder)


def microseconds_each(readers: Mapping[str, Callable[[Any], Any]], keys: list[Any]) -> dict[str, Any]:
    """For each reader, to make and drop one result. Their results must be equal."""
    first = next(iter(readers.values()))
    for name, read in readers.items():
        require_equal(f"{name}'s records", list(map(read, keys[:500])), list(map(first, keys[:500])))
    seconds = dict.fromkeys(readers, 0.0)
    # Short turns, so that a slow spell of the machine falls on all alike.
    for start in list(range(0, len(keys), 2000)) * 3:
        for name, read in readers.items():
            started = time.perf_counter()
            for key in keys[start : start + 2000]:
                read(key)
            seconds[name] += time.perf_counter() - started
    return {name: 1e6 * total / (3 * len(keys)) for name, total in seconds.items()}


def require_equal(what: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise SystemExit(f"{what} differ, so the times mean nothing: {ours!r:.200} against {theirs!r:.200}")


@dataclass
class Row:
    name: str
    ours: str
    peers: str
    result: str
    target: str
    is_met: bool


def lead_row(name: str, rate: float, peers: dict[str, float], target: float) -> Row:
    lead = rate / max(peers.values())
    rates = ", ".join(f"{peer} {each:,.0f}" for peer, each in peers.items())
    return Row(name, f"{rate:,.0f}", rates, f"{lead:.2f}x", f"{target}x", lead >= target)


def later_opens_row(seconds: float, peer_seconds: float) -> Row:
    lead = peer_seconds / seconds
    return Row(
        "later opens",
        f"{1000 * seconds:.1f} ms",
        f"{peer_seconds:.1f} s",
        f"{lead:,.0f}x",
        "1,000x",
        lead >= 1000,
    )


def opening_rows(
    open_ours: Callable[[], dict[str, Any]], peers: dict[str, Any], wanted: list[str]
) -> list[Row]:
    """Each run has its `seconds` and `output`. The first of the wanted peers is the original."""
    firsts = []
    for _ in range(3):
        empty_the_cache()
        firsts.append(open_ours())
    for name, peer in peers.items():
        require_equal(f"the answers of onecopy and {name}", firsts[0]["output"], peer["output"])
    first = statistics.median(run["seconds"] for run in firsts)
    later = statistics.median(open_ours()["seconds"] for _ in range(3))
    slow, pickled = peers[wanted[0]]["seconds"], firsts[0]["pickled"]
    times = ", ".join(
        f"{name} {peers[name]['seconds']:.1f} s" if name in peers else f"{name} is not installed"
        for name in wanted
    )
    is_ahead = slow / first >= 12 and all(name in peers and first < peers[name]["seconds"] for name in wanted)
    target = "12x, and ahead of all" if len(wanted) > 1 else "12x"
    return [
        Row("first open", f"{first:.2f} s", times, f"{slow / first:.1f}x", target, is_ahead),
        later_opens_row(later, slow),
        Row("pickled size", f"{pickled:,} bytes", "", "", "2 KB", pickled <= 2000),
    ]


def framework_python(name: str) -> str:
    """The interpreter of a framework's own environment, which is made if need be."""
    root = Path(__file__).resolve().parents[1]
    python = root / "build/frameworks" / name / "bin/python"
    if not python.exists():
        subprocess.run([root / "scripts/framework-env", name], check=True)
    return str(python)


def python_of(framework: str | None, checkout: str | None) -> tuple[str, dict[str, str]]:
    """Returns the interpreter and the variables that run this onecopy, or another checkout's."""
    variables = {**OFFLINE, **({"PYTHONPATH": f"{checkout}/python"} if checkout else {})}
    if framework:
        return framework_python(framework), variables
    # An editable install comes before PYTHONPATH, so another checkout needs its own environment.
    return f"{checkout}/.venv/bin/python" if checkout else sys.executable, variables


def print_table(rows: list[Row]) -> None:
    print("| | onecopy | Peers | Result | Target |\n|---|---|---|---|---|")
    for row in rows:
        target = row.target if row.is_met else f"{row.target} (missed)"
        print(f"| {row.name} | {row.ours} | {row.peers} | {row.result} | {target} |")
    print(flush=True)
