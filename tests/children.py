"""Runs code in other processes."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
import warnings
from pathlib import Path

import cloudpickle
import pytest

from support import ROOT, python_path
from systems import WINDOWS

SECONDS = 800 if WINDOWS else 170  # for one program
ONECOPY = [sys.executable, "-m", "onecopy"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
private_mounts = ["unshare", "--map-root-user", "--mount"]
needs_mounts = pytest.mark.skipif(
    WINDOWS or f"__import__('subprocess').run({[*private_mounts, 'true']}, capture_output=True).returncode",
    reason="this system gives no private mount namespace",
)


def start_python(code, *arguments, env=None, prefix=(), **options):
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": python_path("tests"), **(env or {})},
        text=True,
        **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
    )


def communicated(process):
    try:
        output, errors = process.communicate(timeout=SECONDS)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip(), errors


def finish(process):
    """What the process printed. It must succeed."""
    return communicated(process)[0]


def run_python(code, *arguments, **options):
    return finish(start_python(code, *arguments, **options))


def run_hooked(code, *arguments, flags=(), **options):
    """What a program prints under `onecopy run`, and what it says on standard error. It must succeed."""
    process = start_python(code, *arguments, prefix=[*ONECOPY, "run", *flags], **options)
    output, errors = communicated(process)
    return output, [line for line in errors.splitlines() if "onecopy: " in line]


def run_onecopy(*arguments):
    command = [*ONECOPY, *map(str, arguments)]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=SECONDS)


def _in_new_process(function, arguments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "call")
        path.write_bytes(pickle.dumps(sys.path) + cloudpickle.dumps((function, arguments)))
        if status := subprocess.call([sys.executable, ROOT / "tests/by_value.py", path]):
            raise ChildProcessError(f"the child ended with {status}")
        return pickle.loads(path.read_bytes())


def in_child(function, *arguments, user=None):
    """What it returns in a forked process, as that user. Or a ChildProcessError, with how it ended."""
    if WINDOWS:
        return _in_new_process(function, arguments)
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            if user is not None:
                os.setgid(user)
                os.setuid(user)
                ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE, as after a login: /proc/self is then its own
            with open(writer, "wb") as answer:
                pickle.dump(function(*arguments), answer)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as answer:
        content = answer.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise ChildProcessError(f"the child ended with {status}")
    return pickle.loads(content)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def status_of_fork(function):
    """Returns the number that `function` returns in a forked child, or 1 if it raises there."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork in a process with threads
        child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            status = function()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
