"""`onecopy top PID` and `onecopy top -- COMMAND...`."""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from onecopy._cli.reports import check_report_path, write_report
from onecopy._diagnose import growth_page, growth_summary
from onecopy._diagnose.findings import conclude, wrapped
from onecopy._diagnose.processes import Tree
from onecopy._errors import InputError, file_error
from onecopy._os.commands import advice_for, exit_status, start
from onecopy._os.memory import Budget, tightest_budget

# Reading a process's proportional memory takes time in proportion to its size.
_SHARE_OF_A_CORE = 0.015

_Show = Callable[[list[str]], None]


def add_parser(commands: Any) -> None:
    usage = "%(prog)s [options] PID\n       %(prog)s [options] -- COMMAND..."
    parser = commands.add_parser("top", usage=usage, help="watch the memory of a job's ranks and workers")
    parser.add_argument("target", nargs="+", metavar="PID | COMMAND")
    parser.add_argument(
        "--seconds", type=float, help="stop watching after that long (default: until it ends, or Ctrl-C)"
    )
    parser.add_argument(
        "--interval", type=float, help="seconds between samples (default: 1, or more to keep the cost low)"
    )
    parser.add_argument("--report", metavar="FILE", help="write a page with memory over time")
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def _lines(facts: dict[str, Any]) -> list[str]:
    width, height = shutil.get_terminal_size((100, 40))
    return [
        *growth_summary.table(facts, max(width, 20), max(4, height - 14)),
        wrapped(growth_summary.outlook(facts)),
        *map(wrapped, growth_summary.waiting_lines(facts)),
    ]


@contextlib.contextmanager
def _screen(is_live: bool, child: "subprocess.Popen[bytes] | None") -> Iterator[_Show | None]:
    """Yield a function that shows lines, below whatever the command prints."""
    if not is_live:
        yield None
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:

        def pass_on(output: Any) -> None:
            for line in output:
                live.console.print(Text.from_ansi(line.decode(errors="replace").rstrip()), soft_wrap=True)

        copier = threading.Thread(target=pass_on, args=[child.stdout if child else ()], daemon=True)
        copier.start()
        yield lambda lines: live.update(Text("\n".join(lines)), refresh=True)
        copier.join(1)


def _sleep_while_running(process: psutil.Process, until: float) -> None:
    while (left := until - time.monotonic()) > 0 and process.status() != psutil.STATUS_ZOMBIE:
        time.sleep(min(left, 0.5))


def _watch(tree: Tree, pid: int, options: argparse.Namespace, show: _Show | None) -> Budget:
    budget = tightest_budget(pid)
    deadline = time.monotonic() + (options.seconds or float("inf"))
    with contextlib.suppress(KeyboardInterrupt, psutil.Error):
        process = psutil.Process(pid)
        while True:
            cpu_before = time.thread_time()
            if not tree.sample():
                break
            budget = tightest_budget(pid)
            if show:
                facts, _ = growth_summary.summarise(tree, budget)
                show(_lines(facts))
            interval = options.interval or max(1.0, (time.thread_time() - cpu_before) / _SHARE_OF_A_CORE)
            _sleep_while_running(process, until=min(time.monotonic() + interval, deadline))
            if time.monotonic() >= deadline:
                break
    return budget


def _start(command: list[str], is_live: bool, as_json: bool) -> "subprocess.Popen[bytes]":
    output: dict[str, Any] = {"stdout": sys.stderr} if as_json else {}
    if is_live:
        output = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "env": {"PYTHONUNBUFFERED": "1", **os.environ},
        }
    try:
        child = start(command, **output)
    except OSError as error:
        raise file_error(command[0], "run it", error, advice_for(command[0])) from None
    signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the command by itself
    return child


def run(options: argparse.Namespace) -> int:
    if any(value is not None and not value > 0 for value in (options.seconds, options.interval)):
        raise InputError("--seconds and --interval must be more than 0.")
    check_report_path(options.report)
    is_live = sys.stdout.isatty() and not options.json and os.environ.get("TERM") != "dumb"
    is_pid = len(options.target) == 1 and options.target[0].isdecimal()
    child = None if is_pid else _start(options.target, is_live, options.json)
    pid = child.pid if child else int(options.target[0])
    try:
        tree = Tree(pid)
    except (psutil.Error, OverflowError):
        raise InputError(f"there is no process {pid}. Find the job's id with `pgrep -af python`.") from None
    with _screen(is_live, child) as show:
        budget = _watch(tree, pid, options, show)
        exit_code = child.wait() if child else 0
    facts, findings = growth_summary.summarise(tree, budget)
    lines = _lines(facts)
    if exit_code:
        lines.append(f"The command failed, with status {exit_status(exit_code)}.")
    otherwise = "No process grew steadily, though slow growth takes some minutes to show."
    if not growth_summary.waiting_lines(facts):
        otherwise += " To see whether the trainer waits for data, and why, use `onecopy profile -- COMMAND`."
    status = conclude(facts, lines, findings, otherwise, options.json)
    if options.report:
        write_report(options.report, growth_page.page(tree, facts, findings))
    return exit_status(exit_code) or status
