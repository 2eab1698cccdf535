"""Batches stay whole on the device, whenever and on whichever stream a program reads them."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from children import ONECOPY
from sample_coco import write_coco
from sample_photos import photo, settle
from support import python_path

EPOCHS = {"cuda": "20", "cpu": "4"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has JPEGs in 4:4:4, for which nvJPEG's pixels are libjpeg-turbo's."""
    folder, images, boxes = tmp_path_factory.mktemp("stress"), [], []
    (folder / "photos").mkdir()
    for i in range(32):
        width, height = 640 - 7 * i, 320 + 5 * i
        photo(width, height, i).save(folder / f"photos/{i}.jpg", subsampling=0)
        images.append({"id": i, "file_name": f"{i}.jpg", "width": width, "height": height})
        boxes.append({"id": i, "image_id": i, "category_id": 1, "bbox": [10, 20, 30 + i, 40]})
    write_coco(folder, images, boxes)
    settle()
    return folder


@functools.cache
def digests(way, device, folder, *flags):
    command = [
        sys.executable,
        Path(__file__).with_name("stream_stress.py"),
        way,
        device,
        folder,
        EPOCHS[device],
    ]
    prefix = [*ONECOPY, "run", *flags] if flags else []
    environment = {**os.environ, "PYTHONPATH": python_path("benchmarks")}
    result = subprocess.run([*prefix, *command], capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert len(set(found)) > 32, found
    return found


@pytest.mark.parametrize("way", ["copied", "rendered", "cached", "decoded"])
def test_a_pipelines_batches_are_the_cpus(way, device, folder):
    assert digests(way, device, folder) == digests("cpu", device, folder)


@pytest.mark.parametrize("flags", ["--gpu", "--gpu --cache-pixels", "--gpu --gpu-decoding"])
def test_a_loaders_batches_are_those_of_fast_alone(flags, device, folder):
    expected = digests("loader", device, folder, "--fast")
    assert digests("loader", device, folder, "--fast", *flags.split()) == expected
