"""The advice ends in one command, whose flags and gain come from trying the job's own loader."""

import dataclasses
import json
import shlex
import types

import pytest

from children import run_onecopy
from onecopy._profile import advice
from onecopy._profile.records import MOVING
from onecopy._profile.rehearsal import RECORDING, TABLE, Pace, Rehearsal, TrainerLoad
from onecopy._profile.remedy import remedy_for
from onecopy._profile.summary import Stage
from systems import needs_linux

GIB = 1 << 30


def summary(command=("python", "train.py"), **changes):
    """A step takes 10 ms a sample, and the trainer's own part is 1 ms."""
    figures = {
        "ranks": [None],
        "samples_per_second": 100,
        "waiting": 0.9,
        "cores": 2,
        "workers": 2,
        "is_native": False,
    }
    return types.SimpleNamespace(command=list(command), **figures | changes)


def pace(milliseconds):
    return Pace(milliseconds / 1000, 2 * milliseconds / 1000, 0, 0)


def rehearsed(**changes):
    usual = Rehearsal(
        trainer=TrainerLoad(0, 0, 0.1),
        flags=[],
        gear=TABLE,
        no_table=None,
        uses_gpu=False,
        renders_on_gpu=False,
        now=pace(10),
        fast=pace(5),
        filling=pace(8),
        cached=pace(2),
        cache_needs=GIB,
        cache_limit=4 * GIB,
    )
    return usual._replace(**changes)


@pytest.mark.parametrize(
    ("changes", "flags", "gain"),
    [
        ({}, "--fast --cache-pixels", 5),
        ({"cached": pace(0.1)}, "--fast --cache-pixels", 10),  # the trainer's own time bounds it
        ({"cached": pace(4.9)}, "--fast", 2),
        ({"cache_needs": 8 * GIB}, "--fast --cache-pixels", 10 / 3.5),
        ({"cache_needs": 400 * GIB}, "--fast", 2),
        ({"gear": RECORDING, "cached": None, "filling": None}, "--fast", 2),
        ({"gear": None, "fast": None}, "--fast --cache-pixels", 5),
    ],
)
def test_the_command_has_the_flags_that_pay(changes, flags, gain):
    found = remedy_for(summary(), rehearsed(**changes))
    assert (found.command, found.gain) == (f"onecopy run {flags} python train.py", pytest.approx(gain))
    assert ("second epoch" in found.message) == ("--cache-pixels" in flags)


def test_a_model_on_the_cpu_leaves_the_loader_fewer_cores():
    idle, busy = (
        rehearsed(trainer=TrainerLoad(share, share, 0.1 - share), cached=None) for share in (0, 0.1)
    )
    gains = [remedy_for(summary(), each).gain for each in (idle, busy)]
    assert gains == pytest.approx([20 / 10, 21 / 11], rel=0.01)


def test_a_loader_that_nothing_helps_gets_the_reason_and_no_command():
    found = remedy_for(summary(), rehearsed(gear=None, no_table="it is odd", fast=None, cached=None))
    assert (found.command, found.gain) == (None, None)
    assert "because it is odd" in found.message


def test_a_loader_that_could_not_be_tried_is_promised_nothing():
    found = remedy_for(summary(), None)
    assert (found.command, found.gain) == ("onecopy profile --compare -- python train.py", None)


def test_the_gpu_is_named_without_a_figure_and_only_while_the_trainer_would_wait():
    found = remedy_for(summary(), rehearsed(renders_on_gpu=True))
    assert "--gpu" in found.message
    assert dataclasses.replace(found, message="") == dataclasses.replace(
        remedy_for(summary(), rehearsed()), message=""
    )
    assert "--gpu" not in remedy_for(summary(), rehearsed(renders_on_gpu=True, cached=pace(0.1))).message


@needs_linux("way of quoting")
@pytest.mark.parametrize(
    ("command", "has", "start"),
    [
        (["python", "my train.py", "--name", "it's $HOME", ""], [], "onecopy run --fast --cache-pixels"),
        (["3d-train"], [], "onecopy run --fast --cache-pixels --"),
        (["onecopy", "run", "--fast", "yolo"], ["--fast"], "onecopy run --cache-pixels"),
    ],
)
def test_a_shell_reads_the_command_back_word_for_word(command, has, start):
    words = shlex.split(remedy_for(summary(command), rehearsed(flags=has)).command)
    assert words == [*start.split(), *(command[2:] if has else command)]


@pytest.mark.parametrize(("sample_bytes", "kind"), [(5 << 20, "huge-batches"), (500, "slow-collating")])
def test_few_large_images_are_told_from_many_small_objects(sample_bytes, kind):
    run = summary(
        stages=[Stage(MOVING, "sending", 0.02, 1.0)],
        batch_size=2,
        batch_bytes=2 * sample_bytes,
        blocked=0.0,
        cpu_per_sample=0.02,
        loading_per_sample=0.02,
        waiting_between_epochs=0.0,
        is_persistent=False,
    )
    assert [cause.kind for cause in advice.causes_of(run)] == [kind]


@pytest.mark.parametrize(("cores", "kind"), [(2, "crowded"), (8, "model")])
def test_a_trainer_that_waits_only_for_a_core_is_helped_too(cores, kind):
    run = summary(waiting=0.02, cores=cores, cpu_per_sample=0.02, loading_per_sample=0.014, blocked=0.0)
    assert [cause.kind for cause in advice.causes_of(run)] == [kind]
    found = remedy_for(run, rehearsed(trainer=TrainerLoad(0.6, 0.6, 0)))
    assert (found.gain > 1.1) if kind == "crowded" else found is None


@needs_linux("fork")
@pytest.mark.parametrize(("cause", "gear"), [("none", TABLE), ("huge-batches", None)])
def test_the_jobs_own_loader_is_tried_and_leaves_no_trace_in_the_figures(job, cause, gear):
    result = run_onecopy("profile", "--json", "--steps", 12, "--", *job, cause)
    facts = json.loads(result.stdout)
    tried = facts["rehearsal"]
    assert (tried["gear"], bool(tried["fast"]), bool(tried["cached"])) == (gear, bool(gear), bool(gear))
    assert (facts["failure"], len(facts["ranks"]), facts["is_native"]) == (None, 1, False)
    assert gear or facts["remedy"]["command"] is None
