"""The layer linters fail when they should. `make lint` runs this, since it needs the linters' packages."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


def lint(script, repository):
    command = [sys.executable, REPOSITORY / "scripts" / script, repository]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def append(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(f"{line}\n")


@pytest.mark.parametrize(
    ("module", "line", "complaint"),
    [
        ("_cache/folder", "import onecopy._store", "onecopy._cache is not allowed to import onecopy._store"),
        ("_errors", "def f(): import onecopy._run.settings", "_errors is not allowed to import onecopy._run"),
        ("_unplaced", "", "not listed as layers: - onecopy._unplaced"),
        ("_loader/worker/__init__", "import onecopy._loader.trainer", "nothing of the trainer's BROKEN"),
        ("_cache/folder", "import onecopy._cache.store_file", "No import cycles BROKEN"),
        ("_cache/folder", "from onecopy._cache import key_of", "That front door imports this module"),
        ("_cli/cache", "import onecopy._cache.folder", "Export the name from onecopy._cache,"),
    ],
)
def test_a_wrong_import_is_refused(tmp_path, module, line, complaint):
    shutil.copy(REPOSITORY / ".importlinter", tmp_path)
    shutil.copytree(
        REPOSITORY / "python", tmp_path / "python", ignore=shutil.ignore_patterns("*.so", "*.pyc")
    )
    append(tmp_path / f"python/onecopy/{module}.py", line)
    status, output = lint("check-imports", tmp_path)
    assert status == 1
    assert complaint in output


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("store/a.h", '#include "json/b.h"', "src/store/a.h:1: store/ includes json/b.h, of a higher layer"),
        ("os/posix/a.cpp", "#  include <store/b.h>", "os/ includes store/b.h, of a higher layer"),
        ("store/a.h", '#include "store/../json/b.h"', "as its path from src/"),
        ("image/a.cpp", "#include <sys/mman.h>", "only src/os/ may include sys/mman.h"),
        ("json/a.cpp", "#include <nanobind/nanobind.h>", "only src/bindings/ may include"),
        ("unplaced/a.h", "", "src/unplaced/a.h: it is in no layer"),
    ],
)
def test_a_wrong_include_is_refused(tmp_path, file, line, complaint):
    append(tmp_path / "src/json/right.cpp", '#include "store/b.h"\n#include <vector>')
    assert lint("check-includes", tmp_path) == (0, "")
    append(tmp_path / "src" / file, line)
    status, output = lint("check-includes", tmp_path)
    assert status == 1
    assert complaint in output
