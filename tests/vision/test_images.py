"""Pixels are compared with Pillow's, on the same files."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import onecopy
from onecopy import vision
from sample_coco import noise, write_coco
from support import DATA, needs_data, path_pattern
from systems import needs_posix


def load(tmp_path, name, transforms=(), exif="apply", **record):
    annotations = write_coco(tmp_path, [{"id": 42, "file_name": str(name), **record}])
    [batch] = vision.Pipeline(vision.Detection(annotations, tmp_path, exif=exif), transforms, output="numpy")
    return batch.images[0].transpose(1, 2, 0)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def with_orientation(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 150), st.booleans(), st.booleans())
def test_resize_is_within_one_level_of_pillow(tmp_path, width, height, size, flip, is_harsh):
    image = noise(width, height, size).point(lambda level: 255 * (level > 127) if is_harsh else level)
    image.save(tmp_path / "a.png", compress_level=0)
    ours = load(
        tmp_path, "a.png", [vision.ResizeShortestEdge(size, max_size=300), vision.RandomFlip(int(flip))]
    )
    theirs = np.array(image.resize(ours.shape[1::-1], Image.Resampling.BILINEAR))
    assert np.abs(ours.astype(int) - (theirs[:, ::-1] if flip else theirs)).max() <= 1


@pytest.mark.parametrize("size", [1, 7, 50, 64, 333])
def test_flat_colours_stay_exact(tmp_path, size):
    Image.new("RGB", (90, 64), (0, 255, 101)).save(tmp_path / "a.png")
    assert (load(tmp_path, "a.png", [vision.ResizeShortestEdge(size)]) == (0, 255, 101)).all()


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 0}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")],
        *[("WEBP", mode, {"lossless": is_so}) for mode in ("RGB", "RGBA") for is_so in (False, True)],
    ],
)
def test_bytes_choose_the_decoder_and_pixels_equal_pillows(tmp_path, kind, mode, options):
    path = tmp_path / ("a.png" if kind == "JPEG" else "a.jpg")
    image = noise(37, 23).convert(mode)
    if mode in ("CMYK", "RGBA"):
        image = Image.merge(mode, [*image.split()[:3], noise(37, 23, 1).convert("L")])
    path.write_bytes(encoded(image, kind, **options))
    assert np.array_equal(load(tmp_path, path.name), Image.open(path).convert("RGB"))


@needs_data
@pytest.mark.filterwarnings("ignore:Palette images")
def test_real_files_equal_pillows(tmp_path):
    paths = [
        path
        for path in sorted((DATA / "images").rglob("*"))
        if path.suffix in (".jpg", ".png", ".webp", ".bmp")
    ]
    assert len(paths) > 20
    for path in paths:
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode.startswith("I"):  # Pillow clips 16-bit grey; we scale it, as OpenCV does
            if 0 < np.array(image).max() < 256:
                with pytest.raises(onecopy.ImageError, match="all black"):
                    load(tmp_path, path)
                continue
            image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
        assert np.array_equal(load(tmp_path, path), image.convert("RGB")), path


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_unless_ignored(tmp_path, kind, orientation):
    (tmp_path / "a").write_bytes(encoded(noise(150, 70), kind, exif=with_orientation(orientation)))
    stored = Image.open(tmp_path / "a")
    assert np.array_equal(load(tmp_path, "a"), ImageOps.exif_transpose(stored))
    assert np.array_equal(load(tmp_path, "a", exif="ignore"), stored)


def test_size_mismatch_names_the_file_the_tag_and_the_fix(tmp_path):
    noise(30, 20).save(tmp_path / "a.jpg", exif=with_orientation(6))
    assert load(tmp_path, "a.jpg", width=20, height=30).shape == (30, 20, 3)
    with pytest.raises(
        onecopy.Error, match=r'a.jpg: .* 30 x 20 .* 20 x 30 after its EXIF orientation 6.*exif="ignore"'
    ):
        load(tmp_path, "a.jpg", width=30, height=20)
    with pytest.raises(
        onecopy.Error, match=r"say 60 x 40 pixels, but the image is 20 x 30\. This is image id 42"
    ):
        load(tmp_path, "a.jpg", width=60, height=40)


def claiming_png(width, height):
    file = encoded(noise(4, 4), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


def claiming_jpeg(width, height):
    file = encoded(noise(4, 4), "JPEG")
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", height, width) + file[at + 4 :]


BAD_FILES = {
    "Premature end": encoded(noise(64, 64), "JPEG")[:-900],
    "Premature end of JPEG": encoded(noise(64, 64), "JPEG", progressive=True)[:-300],
    "premature end of data segment": encoded(noise(64, 64), "JPEG")[:-900] + b"\xff\xd9",
    "PNG is damaged": encoded(noise(64, 64), "PNG")[:-300],
    "WebP cannot be decoded": encoded(noise(64, 64), "WEBP")[:-300],
    "BMP cannot be decoded": encoded(noise(64, 64), "BMP")[:-300],
    "an empty file": b"",
    "a web page": b"<html>404</html>",
    "GIF cannot be decoded": encoded(noise(64, 64), "GIF")[:-300],
    "60000 x 60000 pixels is past the limit": claiming_jpeg(60_000, 60_000),
    "2000000 x 2000000 pixels is past the limit": claiming_png(2_000_000, 2_000_000),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_image_names_the_file_the_id_and_the_cause(tmp_path, cause):
    (tmp_path / "a.jpg").write_bytes(BAD_FILES[cause])
    path = path_pattern(tmp_path / "a.jpg")
    with pytest.raises(onecopy.Error, match=f"^{path}: .*{cause}.* image id 42.*on_error='skip'"):
        load(tmp_path, "a.jpg")


def test_missing_file_is_named_with_its_id(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone.jpg: cannot open it: No such file.* image id 42"):
        load(tmp_path, "gone.jpg")


@needs_posix("pipes among its files")
def test_pipe_is_an_error_and_no_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(onecopy.Error, match=r"pipe.jpg: expected a file"):
        load(tmp_path, "pipe.jpg")


def test_resize_past_the_pixel_limit_is_refused(tmp_path):
    noise(3000, 1).save(tmp_path / "a.png")
    with pytest.raises(onecopy.Error, match=r"after resizing, 2400000 x 800 .*max_size"):
        load(tmp_path, "a.png", [vision.ResizeShortestEdge(800)])


def test_harmless_bytes_in_and_after_a_jpeg_are_passed_over(tmp_path):
    clean = encoded(noise(32, 32), "JPEG")
    (tmp_path / "a.jpg").write_bytes(clean.replace(b"\xff\xda", b"\0\0\0\xff\xda", 1) + b"trailer")
    assert np.array_equal(load(tmp_path, "a.jpg"), Image.open(io.BytesIO(clean)))


@pytest.mark.parametrize("kind", [b"eXIf", b"iCCP", b"zTXt", b"gAMA"])
def test_a_malformed_chunk_that_holds_no_pixels_is_passed_over(kind):
    clean = encoded(noise(9, 7), "PNG")
    file = clean[:33] + struct.pack(">I4sI", 0, kind, zlib.crc32(kind)) + clean[33:]
    assert np.array_equal(vision.decode(file), noise(9, 7))


def test_backslashes_are_tried_as_written_and_then_as_slashes(tmp_path):
    (tmp_path / "images é").mkdir()
    noise(5, 5).save(tmp_path / "images é" / "a.png")
    assert load(tmp_path, "images é\\a.png").shape == (5, 5, 3)
    noise(6, 6).save(tmp_path / "images é\\a.png")
    assert load(tmp_path, "images é\\a.png").shape == (6, 6, 3)
    assert vision.Detection(tmp_path / "coco.json", tmp_path)[0]["file_name"] == "images é\\a.png"
