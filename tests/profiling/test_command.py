"""The screen, the report, --compare, and the wait that `top` shows."""

import dataclasses
import json
import re
import sys

import numpy as np
import pytest

from children import ONECOPY, run_onecopy
from onecopy._profile import advice, comparison, remedy, screen, summary
from onecopy._profile.job import Limits, run
from onecopy._profile.probe.batches import describe
from profiled_loaders import measured_loaders


def test_the_answer_fits_a_screen_and_the_report_keeps_text_as_text(job, tmp_path):
    report = tmp_path / "report.html"
    result = run_onecopy("profile", "--steps", 20, "--report", report, "--", *job, "<script>slow")
    lines = result.stdout.splitlines()
    assert lines[0].startswith("The trainer waits for data")
    assert (len(lines) <= 24, "What to do:" in lines) == (True, True)
    assert "training <b>starts</b>" in result.stderr
    page = report.read_text(encoding="utf-8")
    assert page.count("<rect") > 6
    assert ("&lt;script&gt;slow" in page, "<script" in page, "http" in page) == (True, False, False)


def test_a_long_answer_loses_its_lesser_causes_and_stages_and_keeps_its_command(job):
    trace = run([*map(str, job), "none"], Limits(10, None, 120))
    stages = [summary.Stage("transform", f"Step{number}", 0.001, 1 / 8) for number in range(8)]
    measured = dataclasses.replace(summary.summarise(trace), stages=stages)
    causes = [advice.Cause("any", f"Cause{number}", "word " * 30, None) for number in range(3)]
    lines = screen.lines_of(measured, causes, remedy.Remedy("word " * 60, "onecopy run train"))
    assert (len(lines), lines[-1]) == (24, "    onecopy run train")
    named = re.findall(r"Step\d|Cause\d|all the rest", "\n".join(lines))
    assert (named[:2], named[-2:]) == (["Step0", "Step1"], ["all the rest", "Cause0"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "nothing"], "nothing: cannot run it"),
        (["--ceiling", "--", "nothing"], "--ceiling needs --compare"),
        (["--compare", "--exact", "--gpu", "--", "nothing"], "Give only one"),
        (["--", sys.executable, "-c", "pass"], "ended with status 0, and took no batch"),
        (["--", __file__], "Put `python` or `bash` before a script"),
        (["--steps", "0", "--", "nothing"], "--steps"),
        (["--seconds", "nan", "--", "nothing"], "--seconds must be more than 0"),
        (["--report", "/no/r.html", "--", "nothing"], "cannot write"),
        (["--compare", "--yes", "--", *ONECOPY, "run", "nothing"], "without it"),
    ],
)
def test_what_cannot_be_profiled_is_explained(arguments, message):
    result = run_onecopy("profile", *arguments)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_compare_starts_nothing_without_consent(tmp_path):
    command = [sys.executable, "-c", f"open({str(tmp_path / 'started')!r}, 'w')"]
    result = run_onecopy("profile", "--compare", "--", *command)
    assert ("three times" in result.stderr, "--yes" in result.stderr, result.returncode) == (True, True, 1)
    assert not (tmp_path / "started").exists()


def compared(*command):
    result = run_onecopy("profile", "--compare", "--yes", "--json", "--steps", 40, "--", *command)
    return result.returncode, json.loads(result.stdout)["runs"]


def test_compare_seeds_the_runs_alike(job):
    status, runs = compared(*job, "none")
    assert [(run["batches"], run["is_native"]) for run in runs] == [
        ("", False),
        ("equal", False),
        ("alike", True),
    ]
    assert status == 0


def test_compare_says_when_its_speeds_mean_little():
    code = """if True:
        import time, torch
        for _ in torch.utils.data.DataLoader(range(25)):
            time.sleep(0.03)"""
    text = run_onecopy("profile", "--compare", "--yes", "--", sys.executable, "-c", code).stdout
    assert ("These figures are rough" in text, "the model is the bottleneck" in " ".join(text.split())) == (
        True,
        True,
    )


def test_a_job_that_differs_from_itself_is_not_blamed_on_run(job):
    status, runs = compared(*job, "unseeded")
    assert (status, runs[1]["batches"], runs[2]["batches"]) == (0, "alike", "alike")
    assert "two plain runs are not either" in runs[1]["detail"]
    assert "No table took this loader over" in runs[2]["detail"]


@pytest.mark.parametrize(
    ("change", "verdict", "words"),
    [
        (lambda images: images, "alike", "no more than by chance"),
        (lambda images: images.astype(np.float16), "differ", "float16"),
        (lambda images: images * 1.2, "differ", "the mean of batch['images']"),
        (lambda images: images[0], "differ", "3 dimensions"),
    ],
)
def test_other_random_numbers_are_told_from_other_batches(change, verdict, words):
    draws = np.random.default_rng(0)
    plain, ours = (
        [describe({"images": each(draws.random((4, 3, 8, 8)))}, 0, in_full=True) for _ in range(16)]
        for each in (np.asarray, change)
    )
    found, detail = comparison.judge(plain, ours, draws_anew=True)
    assert (found, words in detail) == (verdict, True)


def test_top_shows_the_wait_of_a_job_under_run():
    code = """if True:
        import time, torch
        for _ in torch.utils.data.DataLoader(range(80), collate_fn=lambda _: time.sleep(0.05)):
            pass"""
    result = run_onecopy(
        "top", "--json", "--interval", 0.1, "--", *ONECOPY, "run", sys.executable, "-c", code
    )
    facts = json.loads(result.stdout)
    assert max(row["waiting"] or 0 for row in facts["processes"]) > 0.8
    assert "waits-for-data" in [finding["kind"] for finding in facts["findings"]]


def test_a_pipelines_samples_are_counted_and_not_its_batches(job):
    ((loader, count),) = measured_loaders(f"""
        from onecopy import vision
        images = vision.ImageFolder({str(job[2])!r})
        list(vision.Pipeline(images, [vision.RandomResizedCrop(8)], batch_size=4))""")
    assert (loader.batch_size, loader.is_native, count) == (4, True, 4)
