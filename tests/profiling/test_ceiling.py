"""The ceiling's run trains on wrong data, of which nothing may get out."""

import contextlib
import json
import sqlite3
import sys
from pathlib import Path

import pytest
import torch

from children import TORCHRUN, run_onecopy
from onecopy._profile import ceiling, comparison, job, summary
from onecopy._profile.probe.copies import KeptBatch
from systems import needs_linux, needs_torchrun

pytestmark = needs_linux("seccomp")
LIGHT_JOB = [sys.executable, str(Path(__file__).with_name("light_job.py"))]


def ceiling_of(command, steps=20):
    plain = job.run(list(map(str, command)), job.Limits(4, None, 120))
    return ceiling.measure(plain, summary.summarise(plain), job.Limits(steps, None, 120))


def test_each_way_is_shown_as_a_share_of_the_ceiling(tmp_path):
    options = "--compare", "--ceiling", "--yes", "--json", "--steps", 24
    facts = json.loads(run_onecopy("profile", *options, "--", *LIGHT_JOB, tmp_path, 1000, "").stdout)
    top = facts["ceiling"]["samples_per_second"]
    assert facts["ceiling"]["steps"] > 10
    assert [run["share_of_ceiling"] for run in facts["runs"]] == [
        run["samples_per_second"] / top for run in facts["runs"]
    ]


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ("open(b'best', 'w')", "about to write best"),
        ("os.replace('best', 'older')", "about to write best"),
        ("os.system('echo > best')", "about to start a process"),
        ("import socket; socket.socketpair()[0].send(b'loss')", "about to send"),
        ("import ctypes; ctypes.CDLL(None).fopen(b'best', b'w')", "ready batches"),
        ("import ctypes; ctypes.CDLL(None).system(b'rm best')", "ready batches"),
        ("log.write('loss'); log.flush(); os.fsync(log.fileno()); log.truncate(0)", "ready batches"),
    ],
)
def test_no_file_changes_once_batches_repeat(tmp_path, action, words):
    (tmp_path / "best").write_text("weights")
    code = f"if step == 0: log = open('log', 'a')\nif is_repeat and step >= 14: {action}"
    found = ceiling_of([*LIGHT_JOB, tmp_path, 1000, code], steps=10)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"best": "weights", "log": ""}
    assert words in found.detail


@pytest.mark.parametrize(("when", "least_steps"), [("step == 10", 16), ("step % 10 == 9", 6)])
def test_a_logger_that_writes_early_leaves_steps_to_time(tmp_path, when, least_steps):
    found = ceiling_of([*LIGHT_JOB, tmp_path, 1000, f"if {when}: print(is_repeat, file=open('log', 'a'))"])
    assert found.steps >= least_steps
    assert set((tmp_path / "log").read_text().split()) == {"False"}


def test_tidying_up_after_an_error_does_not_hide_it(tmp_path):
    code = "if step == 0: import tempfile; scratch = tempfile.TemporaryDirectory(dir='.')"
    found = ceiling_of([*LIGHT_JOB, tmp_path, 1000, f"{code}\nassert step < 16 or not is_repeat"])
    assert "ended with AssertionError" in found.detail


def test_a_native_logger_that_the_seal_breaks_is_no_failure_of_the_job(tmp_path):
    code = """if True:
        if step == 0:
            import sqlite3
            base = sqlite3.connect("log.db")
            base.execute("create table if not exists steps (is_repeat)")
        if step % 10 == 9:
            base.execute("insert into steps values (?)", [is_repeat])
            base.commit()"""
    found = ceiling_of([*LIGHT_JOB, tmp_path, 1000, code])
    assert (found.failure, found.steps > 5) == (None, True)
    with contextlib.closing(sqlite3.connect(tmp_path / "log.db")) as base:
        assert base.execute("select distinct is_repeat from steps").fetchall() == [(0,)]


def test_a_job_that_fails_on_real_batches_too_has_no_ceiling(tmp_path):
    found = ceiling_of([*LIGHT_JOB, tmp_path, 1000, "assert step < 16"])
    assert (found.samples_per_second, found.failure.status) == (None, 1)


@pytest.mark.parametrize(("length", "words"), [(16, "the epoch was about to end"), (6, "too short")])
def test_no_epoch_ends_on_repeated_batches(tmp_path, length, words):
    code = f"if is_repeat and step >= {length - 2}: open('reached', 'w')"
    assert words in ceiling_of([*LIGHT_JOB, tmp_path, length, code]).detail


@pytest.mark.parametrize(
    "change",
    [
        lambda batch: batch["images"].div_(255),
        lambda batch: batch["images"].unsqueeze_(0),
        lambda batch: batch["images"].numpy().fill(0),
        lambda batch: batch["boxes"][0].zero_(),
        lambda batch: batch["boxes"].clear(),
        lambda batch: batch.pop("images"),
    ],
)
def test_a_step_gets_the_batch_as_it_was_whatever_the_last_did_to_it(change):
    batch = {"images": torch.ones(2, 3, 64, 64), "boxes": [torch.ones(4)]}
    kept = KeptBatch(batch)
    change(batch)
    change(kept.fresh())
    torch.testing.assert_close(kept.fresh(), {"images": torch.ones(2, 3, 64, 64), "boxes": [torch.ones(4)]})


@needs_torchrun
def test_no_rank_saves_with_torch_once_one_repeats(tmp_path):
    (script := tmp_path / "train.py").write_text(f"""if True:
        import torch
        torch.distributed.init_process_group("gloo")
        for step, batch in enumerate(torch.utils.data.DataLoader(range(1000), num_workers=1)):
            torch.distributed.all_reduce(repeats := (batch != step).long())
            if repeats and step >= 20:
                torch.save(step, {str(tmp_path / "best.pt")!r})""")
    (tmp_path / "best.pt").write_text("weights")
    found = ceiling_of([*TORCHRUN, "--standalone", "--nproc-per-node", 2, script], steps=500)
    assert ("about to save a checkpoint" in found.detail, found.steps > 3) == (True, True)
    assert (tmp_path / "best.pt").read_text() == "weights"


@pytest.mark.parametrize(("fast", "words"), [(95, "more than about 2.0x"), (160, "no bound")])
def test_a_ceiling_that_a_run_has_beaten_is_called_no_bound(fast, words):
    assert words in comparison.ceiling_text(ceiling.Ceiling(100, 9, ""), [50, fast])
