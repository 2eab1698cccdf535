import gc
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from onecopy._cache.folder import cache_folder
from support import DATA, python_path
from systems import WINDOWS

# The default before Python 3.14. Tests of the others name them, and pay seconds for each start.
if "fork" in multiprocessing.get_all_start_methods()[1:]:
    multiprocessing.set_start_method("fork")

# A shell starts its background jobs with SIGINT ignored, which the tests' processes would inherit.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Idle threads of OpenMP and OpenBLAS spin, which takes the cores from the tests that run beside them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

os.environ["PYTHONPATH"] = python_path("tests/startup")

if WINDOWS:
    import by_value

    by_value.install()

# The stand-in for a GPU is built with Linux's tools.
collect_ignore = [] if sys.platform == "linux" else ["cuda"]

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "real_files: reads the public sample files")
    config.addinivalue_line("markers", "smoke: one of the few that CI runs for a framework, or under Wine")


def pytest_collection_modifyitems(config, items):
    if not DATA.is_dir():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("real_files")])
        items[:] = [item for item in items if not item.get_closest_marker("real_files")]


def pytest_collection_finish():
    gc.freeze()  # or each collection would walk every library and test, and copy their pages after a fork


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Every test has an empty cache of its own."""
    monkeypatch.setenv("ONECOPY_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in (
        "ONECOPY_CACHE_SIZE",
        "ONECOPY_RUN",
        "ONECOPY_WITHOUT",
        "ONECOPY_QUIET",
        "ONECOPY_FAST",
        "ONECOPY_CACHE_PIXELS",
        "ONECOPY_REDUCED_DECODING",
        "ONECOPY_EXACT",
        "ONECOPY_STRICT",
        "ONECOPY_GPU",
        "ONECOPY_GPU_DECODING",
        "ONECOPY_RECYCLE",
        "ONECOPY_STALL_TIMEOUT",
        "ONECOPY_ON_REPLAY_MISMATCH",
        "ONECOPY_ON_RESUME_MISMATCH",
        "RANK",
        "WORLD_SIZE",
        "LOCAL_RANK",
        "LOCAL_WORLD_SIZE",
        "SLURM_STEP_TASKS_PER_NODE",
    ):
        monkeypatch.delenv(name, raising=False)
    return cache_folder()


@pytest.fixture
def open_folder():
    """One that every user may write to, like /tmp."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o1777)
        yield Path(name)
