"""The summary that a run ends with, and the settings of a run."""

import os
import sys
import textwrap

import pytest

import onecopy
from children import ONECOPY, TORCHRUN, communicated, finish, run_onecopy, run_python, start_python
from onecopy._run import settings
from sample_coco import write_coco
from systems import KILL, needs_fork, needs_posix, needs_signals, needs_torchrun

TITLE = "onecopy summary"
RUN = [*ONECOPY, "run"]
# pycocotools is quick to import, and is hooked.
OPEN_COCO = "import sys; from pycocotools.coco import COCO; COCO(sys.argv[1])\n"
RESTART = "from onecopy._run import notices; notices.restarted()\n"


@pytest.fixture
def coco(tmp_path):
    return write_coco(tmp_path, [{"id": 1}])


def summary_in(errors):
    """There is one, and nothing follows it."""
    assert errors.count(TITLE) == 1, errors
    lines = errors.partition(TITLE)[2].splitlines()[1:]
    assert lines[-1].startswith("  reproducible: "), errors
    return "\n".join(lines)


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(5)", 5), ("1 / 0", 1)])
def test_it_comes_after_the_programs_exit_handlers_and_keeps_its_status(coco, ending, status):
    handler = "import atexit, sys; atexit.register(print, 'bye', file=sys.stderr)\n"
    result = run_onecopy("run", sys.executable, "-c", handler + OPEN_COCO + ending, coco)
    assert (result.returncode, result.stderr.count("bye\n")) == (status, 1)
    assert "replaced: COCO\n  worker restarts: 0 after a death, 0 to free" in summary_in(result.stderr)


def test_nothing_is_said_or_kept_when_no_hook_did_anything(cache):
    result = run_onecopy("run", sys.executable, "-c", "import pycocotools.coco")
    assert (result.returncode, result.stderr, list(cache.root.iterdir())) == (0, "", [])


@pytest.mark.parametrize(
    "setup",
    ["", pytest.param("import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)\n", marks=needs_signals)],
)
def test_standard_error_that_nobody_reads_does_not_change_the_status(coco, setup):
    reader, writer = os.pipe()
    os.close(reader)
    process = start_python(setup + OPEN_COCO, coco, prefix=RUN, stderr=writer)
    os.close(writer)
    finish(process)


@needs_posix("bash")
def test_programs_of_a_script_repeat_it_only_if_it_has_changed(coco):
    script = '"$0" -c "$1" "$3" & "$0" -c "$1" "$3"; wait; "$0" -c "$1$2" "$3"; true'
    summary_in(run_onecopy("run", "bash", "-c", script, sys.executable, OPEN_COCO, "", coco).stderr)
    errors = run_onecopy("run", "bash", "-c", script, sys.executable, OPEN_COCO, RESTART, coco).stderr
    assert "1 after a death" in summary_in(errors[errors.index(TITLE) + 1 :])


def test_tasks_that_each_start_their_own_run_have_one_summary(coco):
    code = OPEN_COCO + RESTART + "print('ready', flush=True); sys.stdin.read()"
    step = {"SLURM_STEP_TASKS_PER_NODE": "3(x2)", "SLURM_NODEID": "1"}
    tasks = [start_python(code, coco, prefix=RUN, env={**step, "SLURM_LOCALID": n}) for n in "012"]
    for task in tasks:
        assert "ready\n" in iter(task.stdout.readline, "")
    errors = [communicated(task)[1] for task in tasks]
    assert "".join(errors).count("onecopy: replaced") == 1
    assert "3 after a death" in summary_in("".join(errors))
    next_job = start_python(code, coco, prefix=RUN, env={**step, "SLURM_LOCALID": "0"})
    assert "1 after a death" in summary_in(communicated(next_job)[1])


RANKS = """
    import multiprocessing, os, sys

    def train(rank):
        from pycocotools.coco import COCO
        from onecopy._run import notices
        COCO(sys.argv[1])
        notices.restarted(to_free_memory=True)
        notices.not_reproducible("a transform kept a cursor")

    if __name__ == "__main__":
        if "LOCAL_RANK" in os.environ:
            train(0)
        elif sys.argv[2] == "mp.spawn":
            import torch.multiprocessing
            torch.multiprocessing.spawn(train, nprocs=2)
        else:
            rank = multiprocessing.get_context("fork").Process(target=train, args=[0])
            rank.start()
            rank.join()
"""


@pytest.mark.parametrize(
    ("launch", "ranks"),
    [
        pytest.param("torchrun", 2, marks=needs_torchrun),
        ("mp.spawn", 2),
        pytest.param("fork", 1, marks=needs_fork),
    ],
)
def test_it_counts_all_the_ranks_of_a_machine(tmp_path, coco, launch, ranks):
    (tmp_path / "train.py").write_text(textwrap.dedent(RANKS))
    torchrun = [*TORCHRUN, "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    launcher = torchrun if launch == "torchrun" else [sys.executable]
    result = run_onecopy("run", *launcher, tmp_path / "train.py", coco, launch)
    assert result.returncode == 0, result.stderr
    assert f"{ranks} to free memory\n  reproducible: no, because a transform kept a cursor" in summary_in(
        result.stderr
    )


@needs_fork
def test_it_is_the_trainers_and_never_a_workers():
    code = """
        import os, signal, sys, torch
        for context in ("fork", "spawn"):
            options = {"multiprocessing_context": context, "persistent_workers": context == "spawn"}
            loader = torch.utils.data.DataLoader(range(4), num_workers=1, **options)
            list(loader)
        from onecopy._run import notices
        notices.restarted()
        if sys.argv[1:]:
            os.kill(os.getpid(), 9)
    """
    assert "1 after a death" in summary_in(communicated(start_python(code, prefix=RUN))[1])
    killed = start_python(code, "kill", prefix=RUN)
    errors = killed.communicate(timeout=170)[1]
    assert (killed.returncode, TITLE in errors) == (-KILL, False)


def test_hook_that_fails_is_named_in_it(coco):
    code = f"import pycocotools.coco as c, onecopy; del c.COCO.loadCats; onecopy.install(); {OPEN_COCO}"
    lines = summary_in(communicated(start_python(code, coco))[1])
    assert "replaced: nothing\n  left alone: pycocotools.coco, because" in lines
    assert "loadCats" in lines


def test_our_warning_breaks_no_strict_program_and_quiet_silences_all(tmp_path):
    twins = write_coco(tmp_path, [{"id": 1}, {"id": 1}])
    command = [sys.executable, "-W", "error", "-c", OPEN_COCO, twins]
    loud, quiet = run_onecopy("run", *command), run_onecopy("run", "--quiet", *command)
    assert (loud.returncode, loud.stderr.count("onecopy: ")) == (0, 2), loud.stderr
    assert (quiet.returncode, quiet.stderr) == (0, "")


SHOW_SETTINGS = "from onecopy._run import settings as s; print(s.max_worker_memory(), s.stall_timeout())"


@pytest.mark.parametrize(
    ("flags", "keywords", "shown"),
    [
        ([], "", "None None"),
        (["--recycle", "never"], "recycle='never'", f"{settings.NEVER} None"),
        (["--recycle=2M", "--stall-timeout", "1.5"], "recycle=2**21, stall_timeout=1.5", "2097152 1.5"),
    ],
)
def test_settings_reach_the_processes_beneath(flags, keywords, shown):
    assert run_python(SHOW_SETTINGS, prefix=[*RUN, *flags]) == shown
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SHOW_SETTINGS!r}])"
    assert run_python(f"import onecopy; onecopy.install({keywords}); {child}") == shown


@pytest.mark.parametrize(
    ("name", "value"),
    [("recycle", "often"), ("recycle", "2"), ("stall_timeout", "0"), ("stall_timeout", "nan")],
)
def test_wrong_setting_is_refused_before_anything_starts(name, value):
    flag = "--" + name.replace("_", "-")
    result = run_onecopy("run", flag, value, "echo", "started")
    assert (result.returncode, result.stdout, flag in result.stderr) == (1, "", True)
    before = dict(os.environ)
    with pytest.raises(onecopy.Error, match=name):
        onecopy.install(quiet=True, **{name: value})
    assert dict(os.environ) == before


def test_wrong_variable_stops_the_command_but_no_job_that_is_under_way(monkeypatch):
    monkeypatch.setenv("ONECOPY_RECYCLE", "often")
    assert run_onecopy("run", "true").returncode == 1
    with pytest.warns(RuntimeWarning, match="ONECOPY_RECYCLE.*ignored"):
        assert settings.max_worker_memory() is None
