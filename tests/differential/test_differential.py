"""Generated programs cannot tell the hooks from torch, and a killed worker does not change their batches.

DIFFERENTIAL_SCALE=20 runs twenty times as many programs.
"""

import os
import subprocess
import sys

import pytest

from children import run_python
from differential.layouts import LAYOUTS
from differential.loaders import LOADERS
from differential.programs import generate
from differential.samplers import SAMPLERS
from differential.sources import COLLATES, ERRORS, INDEXED, INITS, STREAMS
from support import ROOT
from systems import needs_fork

SCALE = int(os.environ.get("DIFFERENTIAL_SCALE", "1"))
UNDISTURBED, KILLED = 40, 20

pytestmark = pytest.mark.timeout(0)  # the judge times each run


def judge(programs, *flags):
    command = [sys.executable, "-m", "differential.judge", "--seeds", "0", str(programs * SCALE), *flags]
    result = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    if result.returncode:
        pytest.fail(f"cd tests && {' '.join(command)}\n\n{result.stdout}{result.stderr}", pytrace=False)


@needs_fork
def test_undisturbed_programs_get_torchs_calls_batches_and_draws():
    judge(UNDISTURBED)


@needs_fork
def test_killed_workers_change_no_batch_and_no_draw():
    judge(KILLED, "--kills")


def test_spawned_workers_are_torchs_too():
    judge(1, "--start-method", "spawn")


def test_killed_spawned_workers_change_nothing():
    judge(1, "--start-method", "spawn", "--kills")


def test_the_programs_make_every_choice():
    programs = [generate(seed) for seed in range(UNDISTURBED)]
    programs = [program for program in programs if program.workers]
    assert {name for program in programs for name, _ in program.layouts} == set(LAYOUTS)
    tables = {"dataset": INDEXED | STREAMS, "sampler": SAMPLERS, "loader": LOADERS}
    for field, table in (tables | {"collate": COLLATES, "init": INITS, "error": ERRORS}).items():
        assert {getattr(program, field) for program in programs} >= set(table)
    for with_kills, count in ((False, UNDISTURBED), (True, KILLED)):
        assert {generate(seed, with_kills=with_kills).pinned for seed in range(count)} == {False, True}


@needs_fork
def test_the_judge_sees_a_loader_that_differs():
    code = """
        import random, torch, onecopy
        from torch.utils.data._utils.fetch import _MapDatasetFetcher as Fetcher
        from differential import judge
        from differential.programs import Program

        fetch = Fetcher.fetch
        def copied(batch): return [{**row, "views of one": [view.clone() for view in row["views of one"]]}
                                   for row in batch]
        for faulty in (
            lambda self, index: (len(self.dataset), fetch(self, index))[1],
            lambda self, index: (random.random(), fetch(self, index))[1],
            lambda self, index: copied(fetch(self, index)),
        ):
            onecopy.install = lambda: setattr(Fetcher, "fetch", faulty)
            program = Program(layouts=(("views of one", 3),), collate="keep")
            print(judge.verdict(program).splitlines()[2])
    """
    call, draw, layout = run_python(code).splitlines()
    assert "dataset.__len__" in call
    assert "['draws']" in draw
    assert "['views of one']" in layout
