"""How a profiled job ends: by itself, badly, or because it is stopped."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from children import ONECOPY, run_onecopy

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these jobs need signals and sh")
KILL = "step == 20 and os.kill(os.getpid(), 9)"


def light_job(folder, code="", length=10_000):
    return [sys.executable, str(Path(__file__).with_name("light_job.py")), str(folder), str(length), code]


def profiled(*arguments):
    result = run_onecopy("profile", "--json", *arguments)
    return result.returncode, json.loads(result.stdout)


def processes_in(folder):
    return [each for each in psutil.process_iter(["cmdline"]) if str(folder) in (each.info["cmdline"] or ())]


def test_a_kill_is_the_first_line_and_the_status(tmp_path):
    result = run_onecopy("profile", "--", *light_job(tmp_path, KILL))
    assert result.stdout.startswith("The job was killed by SIGKILL after 21 batches")
    assert (result.returncode, "model is the bottleneck" in result.stdout) == (137, False)


def test_a_failure_before_any_batch_is_in_the_json():
    status, facts = profiled("--", sys.executable, "-c", "exit(4)")
    assert (status, facts["failure"]["message"]) == (4, "The job failed with status 4 after 0 batches.")


@pytest.mark.parametrize(("code", "kind"), [(KILL, "killed"), ("assert step < 20", "failed")])
def test_a_launcher_cannot_hide_its_trainers_death(tmp_path, code, kind):
    status, facts = profiled("--", "sh", "-c", f"{shlex.join(light_job(tmp_path, code))} | cat")
    assert (status, facts["failure"]["kind"]) == (3, kind)


def test_a_ranks_error_is_named_though_its_launcher_ends_by_a_kill():
    rank = shlex.join([sys.executable, "-c", "import torch; open('/no/data')"])
    status, facts = profiled("--", "sh", "-c", f"LOCAL_RANK=1 {rank}; kill -9 $$")
    assert (status, facts["failure"]["kind"]) == (137, "failed")
    assert "FileNotFoundError" in facts["failure"]["message"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_the_command_alone_ends_the_job(tmp_path, name):
    job = light_job(tmp_path, "print('busy'); time.sleep(1000)")
    with subprocess.Popen([*ONECOPY, "profile", "--", *job], stderr=subprocess.PIPE) as command:
        assert b"busy\n" in command.stderr
        command.send_signal(signal.Signals[name])
        assert command.wait() == 128 + signal.Signals[name]
    assert processes_in(tmp_path) == []


def test_a_hung_loader_counts_as_waiting(tmp_path):
    status, facts = profiled("--seconds", 1, "--", "env", "HANG_AT=10", *light_job(tmp_path))
    assert (status, facts["failure"]["kind"], facts["causes"]) == (3, "hung", [])
    assert facts["waiting"] > 0.8
    assert processes_in(tmp_path) == []


def test_a_job_without_a_batch_is_stopped(tmp_path):
    status, facts = profiled("--patience", 0.3, "--", "env", "HANG_AT=0", *light_job(tmp_path))
    assert (status, facts["failure"]["kind"], processes_in(tmp_path)) == (3, "no-batch", [])


def test_a_trainer_that_outlives_its_launcher_is_measured_and_stopped(tmp_path):
    detached = f"{shlex.join(light_job(tmp_path))} > /dev/null 2>&1 &"
    status, facts = profiled("--steps", 10, "--", "sh", "-c", detached)
    assert (status, facts["failure"], processes_in(tmp_path)) == (0, None, [])
    assert facts["ranks"][0]["memory"] > 0


def test_a_checkpoint_is_finished_and_no_handler_begins_another(tmp_path):
    code = """if step == 4:
        import signal
        signal.signal(signal.SIGTERM, lambda *_: open("last", "w"))
        for name in "ab":
            time.sleep(0.5)
            with open(name, "w") as file:
                file.write("whole")"""
    status, _ = profiled("--steps", 5, "--", *light_job(tmp_path, code))
    assert (status, {path.name: path.read_text() for path in tmp_path.iterdir()}) == (
        0,
        {"a": "whole", "b": "whole"},
    )


def test_a_run_that_crashes_is_never_alike(tmp_path):
    code = f"os.environ.get('ONECOPY_FAST') == '1' and {KILL}"
    status, facts = profiled("--compare", "--yes", "--steps", 25, "--", *light_job(tmp_path, code))
    assert (status, [run["batches"] for run in facts["runs"]]) == (137, ["", "equal", "killed"])
    assert facts["failure"]["message"].startswith("Under `onecopy run --fast`: The job was killed")


def test_batches_that_only_run_changes_are_said_to_differ(tmp_path):
    code = "os.environ['SHIFT'] = '1000' if 'ONECOPY_RUN' in os.environ else '0'"
    status, facts = profiled("--compare", "--yes", "--steps", 18, "--", *light_job(tmp_path, code))
    assert (status, facts["runs"][1]["batches"]) == (3, "differ")


def test_flags_reach_only_the_fast_run_and_a_cold_cache_is_named(tmp_path):
    code = "step or print(os.environ.get('ONECOPY_CACHE_PIXELS'), file=open('seen', 'a'))"
    job = light_job(tmp_path, code, length=8)
    _, facts = profiled("--compare", "--yes", "--cache-pixels", "--", *job)
    assert (tmp_path / "seen").read_text().split() == ["None", "None", "auto"]
    assert facts["runs"][2]["way"] == "onecopy run --fast --cache-pixels"
    assert "while the cache fills" in facts["runs"][2]["detail"]


def test_a_cache_is_timed_after_the_first_epoch(tmp_path):
    job = [*light_job(tmp_path, length=12), "2"]
    _, facts = profiled("--compare", "--yes", "--steps", 12, "--cache-pixels", "--", *job)
    assert "after the first epoch" in facts["runs"][2]["detail"]
    assert facts["runs"][2]["waiting_between_epochs"] == 0


def test_ranks_that_wait_for_each_other_are_stopped_at_the_same_step(tmp_path):
    """Rank 1 asks late, so the order to stop nearly always finds rank 0 a batch ahead, and waiting."""
    code = """if True:
        open(f"{step}-{os.environ['RANK']}", "w").close()
        while not all(os.path.exists(f"{step}-{rank}") for rank in "01"):
            time.sleep(0.005)
        time.sleep(0.3 * int(os.environ["RANK"]))"""
    trainer = shlex.join(light_job(tmp_path, code))
    status, facts = profiled("--steps", 4, "--", "sh", "-c", f"RANK=0 {trainer} & RANK=1 {trainer}")
    assert (status, facts["failure"]) == (0, None)
    assert len(list(tmp_path.glob("*-0"))) == len(list(tmp_path.glob("*-1")))
