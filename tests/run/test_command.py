"""`onecopy run` and `onecopy.install()` as a way into other people's programs."""

import os
import pickle
import signal
import subprocess
import sys

import pytest

import onecopy
from children import ONECOPY, communicated, run_hooked, run_onecopy, run_python, start_python
from sample_coco import write_coco
from systems import WINDOWS, needs_posix

OPEN_COCO = "import sys; from pycocotools.coco import COCO; print(type(COCO(sys.argv[1]).imgs) is not dict)"


@needs_posix("exec; tests/platforms has the test for it")
def test_exit_status_arguments_and_signals_are_the_commands_own():
    result = run_onecopy("run", "sh", "-c", 'printf "%s|" "$@"; exit 7', "sh", "--without", "a b", "$HOME")
    assert (result.returncode, result.stdout) == (7, "--without|a b|$HOME|")
    assert run_onecopy("run", "--", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE
    code = "import signal, sys; signal.signal(15, lambda *_: sys.exit(3)); print(flush=True); input()"
    process = start_python(code, prefix=[*ONECOPY, "run"])
    process.stdout.readline()
    process.terminate()
    assert process.wait(30) == 3


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 1, "give the command"),
        (["no-such-program"], 127, "cannot run no-such-program"),
        ([__file__], 126, "Put `python` or `bash` before"),
        (["--without", "all", "true"], 1, "without must be 'loader' or"),
    ],
)
def test_wrong_commands_are_explained(arguments, status, message):
    result = run_onecopy("run", *arguments)
    assert result.returncode == status
    assert message in result.stderr


def test_python_without_onecopy_runs_with_a_warning(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    result = run_onecopy("run", tmp_path / ("Scripts/python" if WINDOWS else "bin/python"), "-c", "print(1)")
    assert result.stdout == "1\n"
    assert "does not have onecopy" in result.stderr
    if WINDOWS:
        return
    script = tmp_path / "train"
    script.write_text(f"#!{tmp_path}/bin/python\n")
    script.chmod(0o700)
    assert "does not have onecopy" in run_onecopy("run", script).stderr
    # It may activate another environment.
    script.write_text("#!/bin/sh\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert f"which matters if {script} trains in it" in run_onecopy("run", script).stderr


def test_no_library_is_imported_and_the_users_sitecustomize_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    code = "import sys; print({'torch', 'numpy', 'pycocotools'} & set(sys.modules))"
    assert run_hooked(code, env={"PYTHONPATH": str(tmp_path)})[0].splitlines()[-2:] == ["mine", "set()"]


@needs_posix("exec; tests/platforms has the test for it")
def test_start_imports_nothing_slow_and_asks_no_other_python():
    # The finder of an editable install imports importlib.util, once it is asked for our package.
    plain = run_python("import importlib.util, sys; print(*sys.modules)").split()
    code = """
        import sys
        sys.addaudithook(lambda event, _: event == "os.exec" and print(*sys.modules, flush=True))
        from onecopy._cli.main import main
        main(["run", sys.executable, "-c", "import sys; print(*sys.modules)"])
    """
    added = set(run_python(code).split()) - set(plain)
    assert "onecopy._integrations.hooks" in added
    assert not added & {"argparse", "enum", "onecopy._core", "re", "subprocess", "typing"}


@pytest.mark.parametrize("name", ["Error", "SharedDict", "SharedList", "cached", "share"])
def test_each_name_may_be_the_first_that_is_used(name):
    value = getattr(onecopy, name)
    code = f"import pickle, onecopy; print(pickle.loads({pickle.dumps(value)}) is onecopy.{name})"
    assert (run_python(code), name in dir(onecopy)) == ("True", True)


@needs_posix("sh")
def test_it_reaches_processes_beneath_a_script_and_says_so_once(tmp_path):
    script = 'for rank in 0 1 2; do PYTHONPATH=. "$0" -c "$1" "$2" & done; wait'
    result = run_onecopy(
        "run", "sh", "-c", script, sys.executable, OPEN_COCO, write_coco(tmp_path, [{"id": 1}])
    )
    assert result.stdout.count("True") == 3
    assert result.stderr.count("replaced COCO: coco.json") == 1


def test_a_part_can_be_left_out(tmp_path):
    output, notices = run_hooked(
        OPEN_COCO, write_coco(tmp_path, [{"id": 1}]), flags=["--without", "lvis,coco"]
    )
    assert (output.split()[-1], notices) == ("False", [])


@pytest.mark.parametrize(
    "start",
    [
        "import onecopy.auto",
        "import pycocotools.coco, onecopy; onecopy.install()",
        "import onecopy; onecopy.install(); onecopy.COCO",
    ],
)
def test_install_works_before_or_after_the_import_and_in_children(tmp_path, start):
    child = f"import subprocess; subprocess.run([sys.executable, '-c', {OPEN_COCO!r}, sys.argv[1]])"
    assert (
        run_python(f"{start}; {OPEN_COCO}; {child}", write_coco(tmp_path, [{"id": 1}])).split()
        == ["True"] * 2
    )


def test_library_that_lacks_what_a_hook_needs_is_left_alone_with_a_warning(tmp_path):
    code = f"import pycocotools.coco as c, onecopy; del c.COCO.loadCats; onecopy.install(); {OPEN_COCO}"
    output, errors = communicated(start_python(code, write_coco(tmp_path, [{"id": 1}])))
    assert output.split()[-1] == "False"
    assert "left pycocotools.coco alone" in errors
    assert "loadCats" in errors
