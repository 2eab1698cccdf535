import itertools
import json
import os
import re
import subprocess
import sys
import textwrap
from types import SimpleNamespace
from unittest import mock

import pytest

from children import ONECOPY, run_onecopy, start_python
from onecopy._diagnose import growth_summary, processes
from onecopy._os.memory import Budget
from systems import needs_linux, needs_posix, needs_root

# Its workers take a step whenever they are told to, so that nothing here depends on time.
JOB = """
    import os, sys
    inherited = [[float(i) for i in range(100_000)] for _ in range(12)]
    kept = []
    kinds = {"copies": lambda step: max(inherited[step]), "rests": id}
    kinds["leaks"] = lambda step: kept.append(b"x" * 4_000_000)
    orders = []
    for kind, work in kinds.items():
        theirs, ours = os.pipe()
        if os.fork() == 0:
            os.close(ours)
            for step, _ in enumerate(open(theirs)):
                work(step)
                os.write(1, f"{kind} {os.getpid()}\\n".encode())
            os._exit(0)
        orders.append(ours)
    for _ in sys.stdin:
        for order in orders:
            os.write(order, b"\\n")
"""


# Growth is judged over the later half of the time, which one slow step would otherwise fill.
@mock.patch.object(processes, "time", SimpleNamespace(monotonic=itertools.count().__next__))
def watched_job():
    job = start_python(JOB, env={"RANK": "5"})
    tree = processes.Tree(job.pid)
    for _ in range(12):
        print(file=job.stdin, flush=True)
        pids = dict(job.stdout.readline().split() for _ in range(3))
        assert tree.sample()
    facts, findings = growth_summary.summarise(tree, Budget("the cgroup's", 2**30, 2**29))
    job.communicate("")
    return job, pids, facts, findings


@needs_linux("smaps")
def test_workers_that_copy_are_told_from_those_that_leak():
    job, pids, facts, findings = watched_job()
    assert {row["pid"]: (row["role"], row["verdict"]) for row in facts["processes"]} == {
        job.pid: ("rank 5", None),
        int(pids["copies"]): ("worker", "copies"),
        int(pids["leaks"]): ("worker", "leaks"),
        int(pids["rests"]): ("worker", None),
    }
    assert [finding.kind for finding in findings] == ["copies", "leaks", "running-out"]
    assert facts["minutes_left"] == pytest.approx(2**29 / facts["total"]["growth_per_minute"])
    assert "3 workers" in growth_summary.table(facts, 50, 2)[2]


@needs_linux("smaps")
def test_growth_counts_from_a_baseline_where_every_page_looks_private(monkeypatch):
    from onecopy._os.linux import memory

    real = memory._mappings

    def as_in_gvisor(pid, name="smaps"):
        entry = b"Pss: %b kB\nShared_Clean: 0 kB\nShared_Dirty: 0 kB\nPrivate_Clean: 0 kB\n"
        entry += b"Private_Dirty: %b kB\nAnonymous: %b kB\n"
        sizes = re.findall(rb"^Rss: +(\d+)", real(pid), re.MULTILINE) if name == "smaps" else []
        return b"".join(entry % (size, size, size) for size in sizes)

    monkeypatch.setattr(memory, "_mappings", as_in_gvisor)
    job, pids, facts, findings = watched_job()
    rows = {row["pid"]: row for row in facts["processes"]}
    assert rows[job.pid]["private"] > 30e6
    assert rows[int(pids["rests"])]["private"] < 2e6
    assert rows[int(pids["leaks"])]["private"] == pytest.approx(44e6, rel=0.1)
    assert [finding.kind for finding in findings] == ["leaks", "running-out", "sharing-hidden"]


def test_a_single_step_up_is_no_growth():
    assert processes.growth([(t, 10**9 * (t > 14)) for t in range(20)]) == 0
    assert processes.growth([(t, 10**7 * t) for t in range(20)]) == 6e8


def test_command_keeps_its_output_and_status_and_its_text_stays_text_in_the_report(tmp_path):
    code = "import time; print('<script>mine'); time.sleep(0.5); exit(7)"
    result = run_onecopy(
        "top", "--interval", 0.05, "--report", tmp_path / "r.html", "--", sys.executable, "-c", code
    )
    assert result.returncode == 7
    assert result.stdout.startswith("<script>mine\n")
    assert "What to do:" in result.stdout
    page = (tmp_path / "r.html").read_text()
    assert "<polyline" in page
    assert "&lt;script&gt;mine" in page
    assert "<script" not in page
    assert "http" not in page


@needs_posix("sh")
def test_processes_that_end_while_they_are_read_give_a_partial_answer():
    result = run_onecopy(
        "top",
        "--json",
        "--interval",
        0.001,
        "--",
        "sh",
        "-c",
        "for i in $(seq 400); do /bin/true; done; sleep 0.3",
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["processes"][0]["command"].startswith("sh -c")
    assert run_onecopy("top", "--", "true").returncode == 0


@needs_root
@needs_linux("memory that is closed to other users")
def test_another_users_process_is_listed_without_its_memory():
    code = """
        import os, sys
        from onecopy._cli.main import main, make_parser
        make_parser("top")  # its imports, from folders that the other user may not read
        os.setuid(65534)
        sys.exit(main(["top", "--json", "--seconds", "0.1", sys.argv[1]]))
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(code), str(os.getpid())])
    assert json.loads(output)["processes"][0]["private"] is None
    assert json.loads(output)["findings"][0]["kind"] == "unreadable"


@needs_posix("pseudo-terminals")
def test_it_is_live_on_a_narrow_terminal():
    ours, theirs = os.openpty()
    command = [*ONECOPY, "top", "--interval", "0.05", "--", "sh", "-c", "echo mine; sleep 1"]
    top = subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env={**os.environ, "COLUMNS": "24", "TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
        while True:
            shown += terminal.read(4096)
    assert top.wait() == 0
    assert shown.count(b"PID") > 2
    assert b"mine" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["99999999"], "no process 99999999"),
        (["--", "nothing"], "nothing: cannot run it"),
        (["--", __file__], "Put `python` or `bash` before a script"),
        (["--report", "/no/r.html", "1"], "cannot write"),
    ],
)
def test_wrong_targets_are_explained(arguments, message):
    result = run_onecopy("top", *arguments)
    assert result.returncode == 1
    assert message in result.stderr
