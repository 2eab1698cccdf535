"""The pixel cache beneath a recorded loader gives each library's own results."""

import functools
import io
import os
import shutil
import struct
import subprocess
import sys
import threading
import types
import zlib

import cv2
import numpy as np
import pytest
import torch
import torchvision.io
from PIL import Image, ImageFile, PngImagePlugin

from cached_runs import at_rest, check_cached_epochs, entries, photo
from onecopy import _core
from onecopy._cache import budgets, entry_sets
from onecopy._fast.recording import RECORDER, find_decoders
from onecopy._fast.recording.state import STATE
from support import flip_byte

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def sound_files():
    image, turned, text = photo(), Image.Exif(), PngImagePlugin.PngInfo()
    turned[0x0112] = 6
    text.add_text("before", "the pixels")
    png = encoded(Image.effect_noise((400, 300), 90).convert("RGB"), "PNG", pnginfo=text)  # of several chunks
    return {
        "plain.jpg": encoded(image, "JPEG"),
        "grey.jpg": encoded(image.convert("L"), "JPEG"),
        "turned.jpg": encoded(image, "JPEG", exif=turned),
        "progressive.jpg": encoded(image, "JPEG", progressive=True),
        "inks.jpg": encoded(image.convert("CMYK"), "JPEG"),
        "pair.jpg": encoded(image, "MPO", save_all=True, append_images=[photo(1)]),
        "texts.png": png[:-12] + chunk(b"tEXt", b"after\0the pixels") + png[-12:],
        "palette.png": encoded(image.convert("P"), "PNG", transparency=3),
        "alpha.png": encoded(image.convert("RGBA"), "PNG"),
        "bits.png": encoded(image.convert("1"), "PNG"),
        "deep.png": encoded(Image.fromarray(np.array(image)[..., 0].astype(np.uint16) * 251), "PNG"),
        "lossy.webp": encoded(image, "WEBP", method=0),
    }


def unsound_files():
    jpeg, png = encoded(photo(), "JPEG"), encoded(photo(), "PNG")
    middle = len(jpeg) // 2
    return {
        "short.jpg": jpeg[:middle],
        "gap.jpg": jpeg[:middle] + jpeg[middle + 900 :],
        "short.png": png[: len(png) // 2],
        "checksum.png": png[:-12] + chunk(b"tEXt", b"a\0b").replace(b"a\0b", b"a\0c") + png[-12:],
        "film.png": encoded(photo(), "PNG", save_all=True, append_images=[photo(1)]),
        "text.jpg": b"this is no image at all",
        "empty.jpg": b"",
        "tiny.jpg": encoded(photo(size=(100, 100)), "JPEG"),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    many = {f"{seed}.jpg": encoded(photo(seed), "JPEG") for seed in range(20)}
    for name, files in {"sound": sound_files(), "unsound": unsound_files(), "many": many}.items():
        (root / name).mkdir()
        for each, content in files.items():
            (root / name / each).write_bytes(content)
    at_rest(*root.glob("*/*"))
    return root


@pytest.fixture(autouse=True)
def _caching(cache, monkeypatch):
    monkeypatch.setenv("ONECOPY_CACHE_PIXELS", "auto")


def recorded(work, *arguments):
    RECORDER.start_anew()
    return RECORDER.run(work, *arguments)


def described(value):
    if isinstance(value, torch.Tensor):
        return type(value), value.stride(), described(value.numpy())
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.strides, str(value.flags), value.tobytes()
    return value


def outcome(read, path):
    try:
        return described(read(path))
    except Exception as error:
        return type(error), str(error).partition(" at 0x")[0]


def by_pillow(path, draft=None):
    with Image.open(path) as image:
        if draft:
            image.draft(None, draft)
        image.load()
        return image.mode, image.size, image.info, image.getpalette(), image.readonly, image.tobytes()


def content_of(path):
    return torch.from_numpy(np.fromfile(path, np.uint8))


READERS = {
    "Image.open": by_pillow,
    "Image.open of bytes": lambda path: by_pillow(io.BytesIO(path.read_bytes())),
    "imread": lambda path: cv2.imread(str(path)),
    "imread, unchanged": lambda path: cv2.imread(filename=path, flags=cv2.IMREAD_UNCHANGED),
    "imdecode": lambda path: cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE),
    "read_image": lambda path: torchvision.io.read_image(str(path)),
    "decode_image": lambda path: torchvision.io.decode_image(content_of(path), apply_exif_orientation=True),
}
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)
each_library = pytest.mark.parametrize("name", ["Image.open", "imread", "imdecode", "read_image"])


@each_reader
def test_each_file_is_written_once_and_then_read_as_its_library_gave_it(read, folder, cache):
    for count, path in enumerate(sorted((folder / "sound").iterdir()), 1):
        expected = outcome(read, path)
        assert recorded(outcome, read, path) == expected, path.name
        written = entries(cache)
        assert (len(written), STATE.gains > 0) == (count, True), path.name
        assert recorded(outcome, read, path) == expected, path.name
        assert (entries(cache), STATE.gains > 0) == (written, True), path.name


def test_other_arguments_have_other_entries(folder, cache):
    path, png = folder / "sound" / "turned.jpg", folder / "sound" / "alpha.png"
    reads = [
        *(lambda path, flags=flags: cv2.imread(str(path), flags) for flags in (0, 1, 129)),
        lambda path: torchvision.io.decode_jpeg(content_of(path), mode="GRAY"),
        lambda path: torchvision.io.decode_jpeg([content_of(path)], mode="RGB")[0],
        lambda path: torchvision.io.decode_png(content_of(png), mode="RGB"),
        by_pillow,
    ]
    for read in reads * 2:
        assert recorded(outcome, read, path) == outcome(read, path)
    assert len(entries(cache)) == len(reads)


def test_a_draft_is_not_served_the_whole_image(tmp_path, cache):
    (path := tmp_path / "large.jpg").write_bytes(encoded(photo(size=(600, 600)), "JPEG"))
    for draft in (None, (300, 300)) * 2:
        assert recorded(by_pillow, path, draft) == by_pillow(path, draft)
    assert len(entries(cache)) == 2


def test_any_rows_of_a_deferred_jpeg_are_right_and_only_they_are_read(tmp_path, cache):
    (path := tmp_path / "tall.jpg").write_bytes(encoded(photo(size=(301, 700)), "JPEG"))

    def crop(box):
        with Image.open(path) as image:
            return image.crop(box).tobytes()

    for box in [
        (9, 300, 200, 450),
        (0, 0, 301, 700),
        (300, 699, 301, 700),
        (1, 72, 99, 73),
        *[(0, 0, 9, 9)] * 20,
    ]:
        assert recorded(crop, box) == crop(box)
    [entry] = written = entries(cache)
    flip_byte(entry, entry.stat().st_size - 1)
    assert (recorded(crop, (0, 0, 9, 9)), entries(cache)) == (crop((0, 0, 9, 9)), written)
    assert recorded(crop, (0, 690, 301, 700)) == crop((0, 690, 301, 700))
    assert entries(cache) != written


@each_reader
@pytest.mark.parametrize("loads_truncated", [False, True])
def test_damaged_and_tiny_files_stay_the_librarys(read, loads_truncated, folder, cache, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", loads_truncated)
    for path in [*(folder / "unsound").iterdir(), folder / "missing.jpg", folder]:
        assert recorded(outcome, read, path) == outcome(read, path), path.name
        assert not entries(cache), path.name


def test_a_file_that_makes_opencv_warn_does_so_every_time(tmp_path, cache, capfd):
    jpeg, png = encoded(photo(), "JPEG"), encoded(photo(), "PNG")
    start = jpeg.index(b"\xff\xdb")
    odd = [png[:33] + each + png[33:] for each in (chunk(b"pHYs", b"odd"), chunk(b"tRNS", b"\1\0" * 3))]
    for file in (jpeg[:start] + b"junk" + jpeg[start:], *odd):
        for _ in range(2):
            assert recorded(lambda file: cv2.imdecode(np.frombuffer(file, np.uint8), 1), file) is not None
            assert capfd.readouterr().err
    assert not entries(cache)


def test_calls_that_opencv_refuses_are_refused_when_the_file_is_cached(folder):
    name = str(folder / "sound" / "plain.jpg")
    file = np.fromfile(name, np.uint8)
    recorded(lambda: [cv2.imread(name), cv2.imread(name, 1), cv2.imdecode(file, 1)])
    for read in (
        lambda _: cv2.imread(name, 1.0),
        lambda _: cv2.imread(name, filename=name),
        lambda _: cv2.imread(name, flag=1),
        lambda _: cv2.imread(flags=1),
        lambda _: cv2.imdecode(file),
        lambda _: cv2.imdecode(file.tobytes(), 1),
    ):
        assert outcome(read, None)[0] in (cv2.error, TypeError)
        assert recorded(outcome, read, None) == outcome(read, None)


@each_library
def test_a_replaced_file_gives_its_new_pixels(name, tmp_path, cache):
    path, files = tmp_path / "image.jpg", [encoded(photo(seed), "JPEG") for seed in range(2)]
    for file in files:
        path.write_bytes(file.ljust(max(map(len, files)), b"\0"))
        os.utime(path, (1, 1))
        assert recorded(outcome, READERS[name], path) == outcome(READERS[name], path)
        at_rest(path)
        assert recorded(outcome, READERS[name], path) == outcome(READERS[name], path)
    assert entries(cache)


@each_library
@pytest.mark.parametrize("file", ["plain.jpg", "alpha.png", "lossy.webp"])
def test_a_damaged_entry_is_written_again(name, file, folder, cache):
    read, path = READERS[name], folder / "sound" / file
    recorded(read, path)
    [entry] = entries(cache)
    sound = entry.read_bytes()
    for damage in (
        lambda: flip_byte(entry, 20),
        lambda: flip_byte(entry, 9000),
        lambda: os.truncate(entry, 9000),
    ):
        damage()
        assert recorded(outcome, read, path) == outcome(read, path)
        assert entry.read_bytes() == sound


def test_what_a_sample_has_encoded_itself_is_not_kept(tmp_path, cache):
    def recompress():
        pixels, path = np.array(photo()), str(tmp_path / "again.jpg")
        cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 31])[1], 1)
        torchvision.io.decode_jpeg(torchvision.io.encode_jpeg(torch.from_numpy(pixels).permute(2, 0, 1), 32))
        for kind in ("JPEG", "PNG", "WEBP"):
            by_pillow(io.BytesIO(encoded(photo(), kind)))
        cv2.imwrite(path, pixels)
        by_pillow(path)
        photo().save(path, quality=33)
        at_rest(path)
        cv2.imread(path)

    recorded(recompress)
    assert not entries(cache)


def test_aliases_and_wrappers_are_served_and_all_is_put_back(folder, cache, monkeypatch):
    program, stock, calls = types.ModuleType("program"), cv2.imread, []
    program.read_photo = stock

    def imread(name):
        calls.append(name)
        return program.read_photo(name)[::-1]

    monkeypatch.setitem(sys.modules, "program", program)
    monkeypatch.setattr(cv2, "imread", imread)
    before = cv2.imdecode, ImageFile.ImageFile.load, torch.ops.image.decode_image
    assert find_decoders()
    name = str(folder / "sound" / "plain.jpg")
    for _ in range(2):
        assert np.array_equal(recorded(lambda: cv2.imread(name)), stock(name)[::-1])
    assert (calls, len(entries(cache)), STATE.gains) == ([name, name], 1, 1)
    assert (program.read_photo, cv2.imread) == (stock, imread)
    assert (cv2.imdecode, ImageFile.ImageFile.load, torch.ops.image.decode_image) == before
    monkeypatch.undo()
    find_decoders()


def test_a_programs_own_step_of_loading_is_left_to_it(folder, cache, monkeypatch):
    path, stock = folder / "sound" / "alpha.png", PngImagePlugin.PngImageFile.load_end

    def load_end(image):
        stock(image)
        image.im = image.im.transpose(0)

    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load_end", load_end)
    for _ in range(2):
        assert recorded(by_pillow, path) == by_pillow(path)
    assert not entries(cache)


def test_nothing_is_cached_for_other_threads_or_without_the_option(folder, cache, monkeypatch):
    def read_all():
        for read in READERS.values():
            read(folder / "sound" / "plain.jpg")

    def on_a_thread():
        (thread := threading.Thread(target=read_all)).start()
        thread.join()

    recorded(on_a_thread)
    monkeypatch.delenv("ONECOPY_CACHE_PIXELS")
    recorded(read_all)
    assert not entries(cache)


def read_many(folder):
    return [cv2.imread(str(path)).tobytes() for path in sorted((folder / "many").iterdir())]


def test_a_later_run_adds_to_the_set_that_has_its_images(folder, cache, monkeypatch):
    monkeypatch.setenv("ONECOPY_RUN", "1-aaaaaaaa")
    recorded(READERS["imread"], folder / "many" / "0.jpg")
    monkeypatch.setenv("ONECOPY_RUN", "2-bbbbbbbb")
    assert recorded(read_many, folder) == read_many(folder)
    [only] = entry_sets.sets_in(cache, "pixels")
    assert (len(entries(cache)), only.is_in_use) == (20, True)
    assert only.name.startswith("the recorded loaders of ")


def test_the_cache_stops_at_its_budget(folder, cache, monkeypatch):
    monkeypatch.setenv("ONECOPY_CACHE_PIXELS", "1M")
    for _ in range(2):
        assert recorded(read_many, folder) == read_many(folder)
    assert 2**19 < sum(path.stat().st_size for path in entries(cache)) <= 2**20


def test_a_full_cache_evicts_another_programs_pixels(folder, cache, monkeypatch):
    monkeypatch.setattr(budgets, "default_limit", lambda folder, kind: 4 * 2**20)
    (old := cache.root / "pixels" / "recorded-old").mkdir(parents=True, mode=0o700)
    (old / "tally").write_bytes(bytes(4 * 2**20 // _core.CACHE_PAGE_BYTES))
    for _ in range(2):
        assert recorded(read_many, folder) == read_many(folder)
    assert (old.exists(), len(entries(cache))) == (False, 20)


def test_a_deleted_cache_fills_again(folder, cache):
    recorded(read_many, folder)
    shutil.rmtree(cache.root / "pixels", ignore_errors=True)
    for _ in range(2):
        assert recorded(read_many, folder) == read_many(folder)
    assert len(entries(cache)) == 20


class Photos(torch.utils.data.Dataset):
    def __init__(self, folder):
        self.names = sorted(map(str, (folder / "many").iterdir()))

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        return cv2.resize(cv2.imread(self.names[index]), (32, 32))


@pytest.mark.parametrize("workers", [0, 2] if hasattr(os, "fork") else [0])
def test_a_loaders_workers_share_one_set(workers, folder, cache):
    loader = functools.partial(torch.utils.data.DataLoader, Photos(folder), 2, num_workers=workers)
    check_cached_epochs(loader, cache, 20)
    assert len(entry_sets.sets_in(cache, "pixels")) == 1


SPAWNING = """
import glob, sys, torch
from cv2 import imread as read

class Photos(list):
    def __getitem__(self, index):
        assert "PIL.Image" not in sys.modules
        return read(super().__getitem__(index))

if __name__ == "__main__":
    names = glob.glob(sys.argv[1] + "/*.jpg")
    loader = torch.utils.data.DataLoader(Photos(names * 2), num_workers=1, multiprocessing_context="spawn")
    assert [batch.numpy().tobytes() for batch in loader] == [read(name).tobytes() for name in names * 2]
"""


def test_a_spawned_worker_is_served_without_pillow(folder, cache, tmp_path):
    (script := tmp_path / "train.py").write_text(SPAWNING)
    command = [sys.executable, "-m", "onecopy", "run", "--fast", "--cache-pixels", "auto", sys.executable]
    run = subprocess.run([*command, script, folder / "many"], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert "with OpenCV goes through the pixel cache" in run.stderr
    assert len(entries(cache)) == 20
