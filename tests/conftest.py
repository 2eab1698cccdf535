import multiprocessing
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from onecopy._cache.folder import cache_folder
from systems import WINDOWS

# The default before Python 3.14. Tests of the others name them, and pay seconds for each start.
if "fork" in multiprocessing.get_all_start_methods()[1:]:
    multiprocessing.set_start_method("fork")

if WINDOWS:
    import by_value

    by_value.install()

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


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
        "ONECOPY_RECYCLE",
        "ONECOPY_STALL_TIMEOUT",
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
