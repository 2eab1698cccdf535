"""Helpers that several test files share."""

import ctypes
import json
import os
import pickle
import struct
import subprocess
import sys
import textwrap
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
ONECOPY = [sys.executable, "-m", "onecopy"]
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public sample files are not in ../shared/data")
private_mounts = ["unshare", "--map-root-user", "--mount"]
needs_mounts = pytest.mark.skipif(
    f"__import__('subprocess').run({[*private_mounts, 'true']}, capture_output=True).returncode",
    reason="this system gives no private mount namespace",
)


def exact(value):
    """A form in which equal means the same types, key order and bits, at every depth."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return type(value), value.dtype, value.shape, value.tobytes()
    if type(value).__name__ == "Tensor":
        return type(value), value.dtype, value.shape, value.tolist()
    if type(value) is float:
        return struct.pack("d", value)
    if type(value) is dict:
        return dict, [(exact(key), exact(item)) for key, item in value.items()]
    if type(value) in (list, tuple):
        return type(value), [exact(item) for item in value]
    return type(value), value


def start_python(code, *arguments, env=None, prefix=(), **options):
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests"), **(env or {})},
        text=True,
        **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
    )


def communicated(process):
    try:
        output, errors = process.communicate(timeout=170)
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
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def in_child(function, *arguments, user=None):
    """What it returns in a forked process, as that user. Or a ChildProcessError, with how it ended."""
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


def flip_byte(path, offset):
    path.chmod(0o600)
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x40]))


def noise(width, height, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8))


def write_coco(folder, images, annotations=(), categories=({"id": 1, "name": "thing"},)):
    path = folder / "coco.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def draw_coco(folder, count):
    """Small PNGs, every third a portrait, with ids from 100 and one box each."""
    images, annotations = [], []
    for i in range(count):
        width, height = (20, 30 + i % 4) if i % 3 == 0 else (30 + i % 5, 20)
        noise(width, height, i).save(folder / f"{i}.png")
        images.append({"id": 100 + i, "file_name": f"{i}.png", "width": width, "height": height})
        annotations.append({"id": i, "image_id": 100 + i, "category_id": 1, "bbox": [1, 2, 3 + i % 9, 4]})
    return write_coco(folder, images, annotations)
