"""Each limit in docs/api.md, tried under a cap on memory and on processor time."""

import gzip
import io
import struct

import pytest

from children import run_python
from sample_coco import noise

GIB = 2**30
CAPPED = """
import sys
import numpy, onecopy
from onecopy import vision
if sys.platform != "win32":  # which has no such caps
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
path = sys.argv[1]
def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value
try:
    {call}
except onecopy.Error as error:
    print(error)
"""


def sparse(size):
    def write(path):
        with path.open("wb") as file:
            file.seek(max(0, size - 1))  # on Windows, truncate would write every zero
            file.write(bytes(min(size, 1)))

    return write


def of_bytes(make):
    return lambda path: path.write_bytes(make())


def many_scans():
    noise(8, 8).convert("L").save(file := io.BytesIO(), "JPEG", progressive=True)
    content = file.getvalue()
    first = content.index(b"\xff\xda")
    scan = content[first : content.index(b"\xff\xc4", first)]
    whole_bits = scan[:9] + b"\0" + scan[10:]  # such a scan may be repeated
    return content[:first] + whole_bits * 501 + b"\xff\xd9"


def bitmap(width, height):
    return struct.pack("<2s4I2i2H6I", b"BM", 0, 0, 54, 40, width, height, 1, 24, *[0] * 6)


def endless_string():
    return gzip.compress(b'{"a": "') + gzip.compress(b"x" * 2**22) * 2**12


COCO, DECODE = "onecopy.COCO(path)", "vision.decode(path)"
CASES = {
    "nesting in JSON": (of_bytes(lambda: b"[" * 10**7), COCO, "limit of 1000 levels"),
    "nesting in a record": (sparse(0), "onecopy.SharedList([nested(1001)])", "limit of 1000 levels"),
    "digits": (of_bytes(lambda: b'{"a": ' + b"9" * 10**7 + b"}"), COCO, "4300"),
    "a string in JSON": (of_bytes(endless_string), COCO, "limit of 1 GiB"),
    "a Python record": (sparse(0), "onecopy.SharedList([bytes(2**31 + 1)])", "limit of 2 GiB"),
    "KITTI text": (sparse(8 * GIB), "onecopy.KITTI(path[:-18])", "limit of 16 MiB"),
    "an image file": (sparse(8 * GIB), DECODE, "limit of 1 GiB"),
    "pixels": (of_bytes(lambda: bitmap(20_000, 20_000)), DECODE, "limit of 268435456 pixels"),
    "a side": (of_bytes(lambda: bitmap(70_000, 1)), DECODE, "65536 a side"),
    "scans": (of_bytes(many_scans), DECODE, "limit of 500"),
    "references": (sparse(0), "vision.Video(path, '.', references=2000)", "from 0 to 1024"),
    "threads": (
        sparse(0),
        "vision.Pipeline(vision.Records([]), threads=2000, output='numpy')",
        "from 1 to 1024",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused(tmp_path, name):
    write, call, message = CASES[name]
    (tmp_path / "label_2").mkdir()
    write(path := tmp_path / "label_2/000000.txt")
    memory = 4 * GIB if "GiB" in message and name != "an image file" else GIB
    assert message in run_python(
        CAPPED.format(call=call, memory=memory), path, env={"OPENBLAS_NUM_THREADS": "1"}
    )
