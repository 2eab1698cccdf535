"""vision.decode and vision.resize."""

import io
import struct
import sys
import threading

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms.v2 import functional

import onecopy
from onecopy import vision
from sample_coco import noise
from sampled import distance

sizes = st.tuples(st.integers(1, 260), st.integers(5, 260))
LAYOUTS = [
    lambda pixels: pixels,
    lambda pixels: pixels[:, :, 0],
    lambda pixels: pixels[:, :, :2],
    lambda pixels: pixels[::-1, :, ::-1],
    lambda pixels: pixels[::2, 1:],
    lambda pixels: np.broadcast_to(pixels[:1], pixels.shape),
    lambda pixels: np.asfortranarray(pixels),
    lambda pixels: np.dstack([pixels, pixels[:, :, 0]]),
]


@given(sizes, sizes, st.sampled_from(LAYOUTS), st.booleans())
def test_resize_is_within_one_level_of_pillow_and_of_opencv(before, after, layout, is_harsh):
    pixels = np.array(noise(*before[::-1]))
    pixels = layout((pixels > 127).astype(np.uint8) * 255 if is_harsh else pixels)
    planes = np.atleast_3d(pixels).transpose(2, 0, 1).copy()
    expected = {
        "pillow": [Image.fromarray(plane).resize(after[::-1], Image.Resampling.BILINEAR) for plane in planes],
        "opencv": [cv2.resize(plane, after[::-1]) for plane in planes],
    }
    for interpolation, theirs in expected.items():
        ours = vision.resize(pixels, after, interpolation=interpolation)
        assert distance(ours, np.dstack(theirs).reshape(after + pixels.shape[2:])) <= 1
        assert ours.flags.c_contiguous or pixels.strides[1] == 1


@pytest.mark.parametrize("size", [(7, 9), (150, 99)])
@pytest.mark.parametrize("is_contiguous", [False, True])
def test_tensors_have_their_channels_first(size, is_contiguous):
    image = torch.from_numpy(np.array(noise(50, 40))).permute(2, 0, 1)
    image = image.contiguous() if is_contiguous else image
    resized = vision.resize(image, size)
    assert distance(resized, functional.resize(image, size)) <= 1
    assert (resized.dtype, resized.is_contiguous()) == (torch.uint8, is_contiguous)


def test_decode_takes_paths_and_bytes(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    noise(30, 20).save(path := tmp_path / "a.jpg", exif=exif)
    for file in (
        path,
        str(path),
        path.read_bytes(),
        np.fromfile(path, np.uint8),
        memoryview(path.read_bytes()),
    ):
        assert np.array_equal(vision.decode(file, bgr=True), cv2.imread(str(path)))
    assert np.array_equal(vision.decode(path, exif="ignore"), Image.open(path))


def bmp(width, height, bits, compression, tables, pixels):
    header = struct.pack(
        "<IiiHHI5I", 40, width, height, 1, bits, compression, 0, 0, 0, len(tables) // 4 * (bits < 16), 0
    )
    return b"BM" + struct.pack("<III", 0, 0, 54 + len(tables)) + header + tables + pixels


RANDOM = np.random.default_rng(0).bytes(200)
BMPS = {
    "top down": bmp(5, -3, 24, 0, b"", RANDOM),
    "5-5-5": bmp(5, 3, 16, 0, b"", RANDOM),
    "5-6-5": bmp(5, 3, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), RANDOM),
    "fields of 32": bmp(5, 3, 32, 3, struct.pack("<3I", 0xFF0000, 0xFF00, 0xFF), RANDOM),
    "16 colours": bmp(5, 3, 4, 0, RANDOM[:64], RANDOM),
    "runs of 4 bits": bmp(7, 2, 4, 2, RANDOM[:64], bytes([3, 0x12, 0, 4, 0x34, 0x56, 0, 0, 7, 0xAB, 0, 1])),
    "OS/2": b"BM" + struct.pack("<IIIIHHHH", 0, 0, 26, 12, 5, 3, 1, 24) + RANDOM,
}


@pytest.mark.parametrize("kind", BMPS)
def test_rarer_bmps_equal_pillows_and_are_refused_if_cut(kind):
    assert np.array_equal(vision.decode(BMPS[kind]), Image.open(io.BytesIO(BMPS[kind])).convert("RGB"))
    with pytest.raises(onecopy.Error, match=r"these bytes: the BMP cannot be decoded"):
        vision.decode(BMPS[kind][:60])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vision.decode("gone.jpg"), "gone.jpg: cannot open it"),
        (lambda: vision.decode(__file__), "test_functions.py: expected an image"),
        (lambda: vision.decode(b""), "an empty file"),
        (lambda: vision.decode(7), "must be a path or bytes"),
        (lambda: vision.resize(np.zeros((4, 4, 3)), 2), "uint8 picture, not float64"),
        (lambda: vision.resize(torch.zeros(3, 4, 4), 2), "uint8 on the CPU"),
        (lambda: vision.resize(np.zeros((3, 40, 40), np.uint8), 2), "channels first"),
        (lambda: vision.resize(np.zeros((0, 4), np.uint8), 2), r"shape \(0, 4\)"),
        (lambda: vision.resize(np.zeros((4, 4), np.uint8), 60_000), "past the limit"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(onecopy.Error, match=message):
        call()


@pytest.mark.parametrize("name", ["decode", "resize"])
def test_other_threads_run_meanwhile(name):
    file, pixels = io.BytesIO(), np.zeros((2000, 2000, 3), np.uint8)
    noise(1000, 1000).save(file, "JPEG")
    work = {"decode": lambda: vision.decode(file.getvalue()), "resize": lambda: vision.resize(pixels, 3000)}[
        name
    ]
    events, interval = [], sys.getswitchinterval()
    thread = threading.Thread(target=lambda: ([work() for _ in range(10)], events.append("done")))
    sys.setswitchinterval(1000)  # so that only a call that lets go of the GIL lets this thread go on
    try:
        thread.start()
        events.append("meanwhile")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["meanwhile", "done"]
