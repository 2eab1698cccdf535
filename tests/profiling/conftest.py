import sys
from pathlib import Path

import psutil
import pytest

from sample_photos import photo


@pytest.fixture
def job(tmp_path):
    """The start of a command. Its images are in tmp_path/images/things, and it has two cores."""
    (folder := tmp_path / "images/things").mkdir(parents=True)
    for number in range(16):
        photo(96, 64, number).save(folder / f"{number}.jpg")
    cores = psutil.Process().cpu_affinity()
    if len(cores) < 2:
        pytest.skip("the advice is another on one core")
    psutil.Process().cpu_affinity(cores[:2])
    yield [sys.executable, Path(__file__).with_name("planted_job.py"), folder.parent]
    psutil.Process().cpu_affinity(cores)
