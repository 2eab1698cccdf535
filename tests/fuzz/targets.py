"""What `make fuzz` feeds with random bytes. Each target raises only if it finds a fault."""

import contextlib
import functools
import inspect
import io
import json
import math
import os
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import xxhash
from PIL import Image
from pycocotools import mask as coco_mask

import onecopy
from onecopy import _core, vision
from onecopy._formats import class_lists, kitti_text
from onecopy._formats.voc import annotation as voc
from onecopy._formats.yolo import darknet, data_yaml
from onecopy._os.descriptors import read_at
from onecopy._os.files import descriptor_path, memory_file
from onecopy._store import writer_of
from sample_coco import noise
from sample_formats import voc_object, voc_xml, write_yolo
from support import ROOT, exact

COCO = {
    "info": {"note": 'q"\\ [é\U0001f600', "big": 10**30, "odd": [float("nan"), -0.0, 1e300]},
    "images": [{"id": 1, "file_name": "a", "width": 4, "height": 3}, {"id": "0f" * 16, "file_name": "b"}],
    "annotations": [
        {"image_id": 1, "category_id": 7, "bbox": [0.25, 1, 2.5, 1], "segmentation": segmentation}
        for segmentation in (
            [[1.5, 2.25, 3, 0, 0, 0]],
            {"size": [3, 4], "counts": "48"},
            [[0, 0, 9, 9, 0, 9]],
        )
    ],
}
INDEXED = {"images": ["id"], "annotations": ["image_id"]}
PIECE_BITS = 13  # its place in the header


@contextlib.contextmanager
def file_of(content=b""):
    with open(memory_file("fuzz"), "wb", buffering=0) as file:
        file.write(content)
        yield file.fileno()


def written(write):
    with file_of() as descriptor:
        write(descriptor, b"store")
        return read_at(descriptor, 0, os.fstat(descriptor).st_size)


def import_into(descriptor, name, text, chunk_bytes):
    with file_of(text) as source:
        _core.import_json(
            bytes(descriptor_path(source)), descriptor, name, INDEXED, 1, chunk_bytes, lambda _: None
        )


def resealed(content):
    """With checksums that fit, as somebody who crafts a file would make them."""
    file = bytearray(content.ljust(64, b"\0"))
    [directory], [blocks] = struct.unpack_from("<Q", file, 24), struct.unpack_from("<I", file, 48)
    piece, of_pieces = 1 << file[PIECE_BITS], b""
    for at in range(directory, min(directory + 32 * blocks, len(file) - 31), 32):
        offset, size, _, _, rows = struct.unpack_from("<QQQII", file, at)
        block = file[offset : offset + size]
        struct.pack_into("<Q", file, at + 16, xxhash.xxh3_64_intdigest(block))
        if rows == 0 and 1 < piece < size:
            for start in range(0, len(block), piece):
                of_pieces += struct.pack("<Q", xxhash.xxh3_64_intdigest(block[start : start + piece]))
    if 64 + len(of_pieces) <= directory <= len(file):
        file[directory - len(of_pieces) : directory] = of_pieces
    file[32:48] = xxhash.xxh3_128_digest(file[directory:])
    struct.pack_into("<Q", file, 56, xxhash.xxh3_64_intdigest(file[:56]))
    return file


def in_small_pieces(store):
    """Its indexes in pieces of 32 bytes, since a real piece is larger than any input of the fuzzer."""
    [directory], room = struct.unpack_from("<Q", store, 24), 64
    file = bytearray(store[:directory] + bytes(room) + store[directory:])
    file[PIECE_BITS] = 5
    struct.pack_into("<QQ", file, 16, len(file), directory + room)
    return bytes(resealed(file))


def read_store(content):
    with file_of(resealed(content)) as descriptor:
        root = _core.open_store(descriptor, b"store", False)
    if root.has_pickles:  # SharedList.open would refuse it
        return None
    if root.is_dict:
        for row in range(len(root)):
            root.find(root.key(row))
        with contextlib.suppress(onecopy.Error):
            records = _core.Records(root.sibling(2), 3, False, {b"7": 0}, b"store", False, {})
            wanted = _core.WantedLabels(crowds=True, masks=_core.MaskForm.BITS, mirrors=[[0]], inspects=True)
            records.validate_for_pipeline(wanted, True, True, 0.5, 1)
    return root.whole()


def fuzz_store(content):
    with contextlib.suppress(onecopy.Error):
        read_store(content)


def store_seeds():
    text = json.dumps({name: COCO[name] for name in INDEXED} | COCO).encode()
    values = [(1, b"x"), {2, "y"}, frozenset([3]), np.arange(6.0).reshape(2, 3), np.int8(4), {5: None}, 2**70]
    imported = [written(lambda *target, size=size: import_into(*target, text, size)) for size in (32, 4096)]
    return [
        *imported,
        in_small_pieces(imported[1]),
        written(writer_of(values, is_dict=False)),
        written(writer_of([("a", [1.5, 2]), ((1, 2), True)], is_dict=True)),
        *(path.read_bytes() for path in sorted(ROOT.glob("tests/store/format_?.onecopy"))),
    ]


def fuzz_json(content):
    """The first byte chooses the size of the chunks, which moves the splitter's cuts."""
    chunk_bytes, text = 16 + sum(content[:1]) * 3, content[1:]
    # The json module guesses wide encodings by other rules, and knows no gzip.
    is_comparable = json.detect_encoding(text).startswith("utf-8") and not text.startswith(b"\x1f\x8b")
    try:
        expected = exact(json.loads(text))
    except RecursionError:
        expected, is_comparable = None, False
    except ValueError:
        expected = None
    try:
        with file_of() as descriptor:
            import_into(descriptor, b"store", text, chunk_bytes)
            whole = _core.open_store(descriptor, b"store", False).whole()
    except onecopy.Error:
        assert expected is None or not is_comparable
    else:
        assert not is_comparable or exact(whole) == expected


def json_seeds():
    alike = [{"id": i, "x": [i / 4, 2], "ring": [[i + 0.25, 640.5]], "name": f"n{i}"} for i in range(12)]
    texts = [json.dumps(COCO), json.dumps(COCO, indent=1, ensure_ascii=False), json.dumps({"images": alike})]
    return [
        size + text.encode(codec)
        for size in (b"\0", b"\xf0")
        for text in texts
        for codec in ("utf-8", "utf-16")
    ]


def fuzz_exif(content):
    """As the EXIF data of a sound image in each format, which must then decode whatever that says."""
    for kind in ("JPEG", "PNG", "WEBP"):
        Image.new("RGB", (3, 2)).save(file := io.BytesIO(), kind, exif=b"Exif\0\0" + content)
        assert vision.decode(file.getvalue()).shape in ((2, 3, 3), (3, 2, 3))


def exif_seeds():
    return [
        order + struct.pack(f"{sign}HIHHHIHH", 42, 8, 1, 0x112, 3, 1, 6, 0)
        for order, sign in ((b"II", "<"), (b"MM", ">"))
    ]


def claims_many_pixels(content):
    try:
        return math.prod(Image.open(io.BytesIO(content)).size) > 2**18
    except Exception as error:
        return isinstance(error, Image.DecompressionBombError)


def fuzz_image(content):
    if claims_many_pixels(content):  # those would take nearly all of the time
        return
    with contextlib.suppress(onecopy.Error):
        assert vision.decode(content).shape[2] == 3


def image_seeds():
    seeds = []
    for kind, mode in [
        ("JPEG", "RGB"),
        ("PNG", "P"),
        ("WEBP", "RGB"),
        *(("BMP", each) for each in ("1", "P", "RGB")),
    ]:
        noise(5, 3).convert(mode).save(file := io.BytesIO(), kind)
        seeds.append(file.getvalue())
    runs = struct.pack("<2s4I2i2H6I", b"BM", 0, 0, 62, 40, 5, 2, 1, 8, 1, 0, 0, 0, 2, 0) + bytes(8)
    return [*seeds, runs + bytes([3, 1, 0, 2, 1, 0, 0, 0, 0, 3, 1, 0, 1, 0, 0, 1])]


def fuzz_rle(content):
    """Runs that we accept must be painted as pycocotools paints them."""
    runs = _core.decode_counts(content.decode("latin-1"))
    if not runs or not 0 < sum(runs) <= 4096:
        return
    height = next(side for side in range(int(sum(runs) ** 0.5), 0, -1) if sum(runs) % side == 0)
    size = [height, sum(runs) // height]
    expected = np.repeat(np.arange(len(runs)) % 2, runs).reshape(size, order="F")
    rle = {"size": size, "counts": content}
    if coco_mask.frPyObjects({**rle, "counts": runs}, *size) == rle:  # it may crash on other spellings
        assert np.array_equal(coco_mask.decode(rle), expected)
    Image.new("L", size[::-1]).save(image := io.BytesIO(), "BMP")
    with file_of(image.getvalue()) as descriptor:
        instance = {"bbox": [0, 0, 1, 1], "category_id": 0, "segmentation": rle}
        dataset = vision.Records([{"file_name": descriptor_path(descriptor), "annotations": [instance]}])
        [batch] = vision.Pipeline(dataset, masks="bits", output="numpy", threads=1)
    assert np.array_equal(batch.masks[0], expected[None][: int(expected.any())])


def rle_seeds():
    masks = [np.asfortranarray(np.array(noise(side, 9))[:, :, 0] > 200, np.uint8) for side in (2, 40)]
    return [b"48", b"0d0", *(coco_mask.encode(mask)["counts"] for mask in masks)]


def fuzz_kitti(content):
    with file_of(content) as descriptor:
        path = str(descriptor_path(descriptor))
        with contextlib.suppress(onecopy.Error):
            assert all(len(each["bbox"]) == 4 for each in kitti_text.read_objects(path))
        with contextlib.suppress(onecopy.Error):
            assert kitti_text.read_calibration(path)


def kitti_seeds():
    label = "Car 0.00 0 -1.58 587.01 173.33 614.12 200.12 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\r\n"
    return [label.encode(), label.encode("utf-16"), b"R0_rect: 1 0 0 0 1e0 0 0 0 nan\nOwn: 1 2\n"]


@functools.cache
def yolo_folder():
    folder = tempfile.TemporaryDirectory()
    write_yolo(Path(folder.name), [""])
    return folder


def fuzz_yolo(content):
    """The first byte chooses the keypoints. Lines that we take must mean what float() says."""
    root, text = os.fsencode(yolo_folder().name), content[1:]
    Path(os.fsdecode(root), "labels/train/0.txt").write_bytes(text)
    listing = _core.list_yolo_samples(
        [root + b"/images/train"], [], [b".png"], lambda _: root + b"/labels/train", 1
    )
    with file_of() as descriptor:
        points, has_visibility = divmod(sum(content[:1]) % 6, 2)
        listing.write_store(descriptor, b"store", root, points, bool(has_visibility), True, 1, lambda _: None)
        [record] = _core.open_store(descriptor, b"store", False).whole()
    lines = text.removeprefix(b"\xef\xbb\xbf").splitlines()
    for instance in record["annotations"]:
        if "fault" not in instance:
            label, *numbers = map(float, lines[instance["line"] - 1].split())
            assert instance["category_id"] == label
            [ours] = instance.get("segmentation", [instance["bbox"][2:]])
            theirs = numbers if "segmentation" in instance else numbers[2:4]
            assert np.allclose(ours, np.ravel(np.reshape(theirs, (-1, 2)) * [40, 20]), atol=1e-3)


def yolo_seeds():
    return [
        b"\0" + b"1 0.5 .5 5e-1 +0.5\r\n0 0 0 1 0 1 1 0 1\n",
        b"\5\xef\xbb\xbf1.0\t.5 .5 .5 .5 .1 .2 2 0 0 0",
    ]


def fuzz_voc(content):
    with contextlib.suppress(onecopy.Error):
        for found in voc.parse_annotation(content, "a.xml").objects:
            assert isinstance(found, voc.FaultyObject) or all(map(math.isfinite, found.corners))


def voc_seeds():
    text = voc_xml(voc_object(extra="<difficult>1</difficult>"))
    return [text.encode(), text.encode("utf-16"), b'<?xml version="1.0" encoding="latin-1"?>' + text.encode()]


def fuzz_lists(content):
    """The small files that describe a set."""
    text = content.decode(errors="replace")
    for name in ("a.txt", "a.json", "a.yaml"):
        with contextlib.suppress(onecopy.Error):
            categories = class_lists.categories_of(class_lists.parse_class_list(text, name), name)
            assert all(
                each["id"] == at and isinstance(each["name"], str) for at, each in enumerate(categories)
            )
    with contextlib.suppress(onecopy.Error):
        assert data_yaml.parse_yaml(text, "data.yaml").splits
    with contextlib.suppress(onecopy.Error):
        assert all("=" not in key for key in darknet.parse_settings(text, "obj.data"))


def lists_seeds():
    return [
        b"path: .\ntrain: [a]\nnc: 1\nnames:\n  0: cat\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\n",
        b'name,r,g,b\n"a, b",1,2,3\n',
        b"64 128 64\tAnimal\n0 0 0 Void\n",
        b"Idx\tName\n1\twall\n",
        b'{"0": "a", "1": {"name": "b", "color": "#00ff00"}}',
        b"classes = 2\ntrain = data/train.txt\n",
    ]


TARGETS = {
    "store": (fuzz_store, store_seeds),
    "json": (fuzz_json, json_seeds),
    "exif": (fuzz_exif, exif_seeds),
    "rle": (fuzz_rle, rle_seeds),
    "kitti": (fuzz_kitti, kitti_seeds),
    "image": (fuzz_image, image_seeds),
    "yolo": (fuzz_yolo, yolo_seeds),
    "voc": (fuzz_voc, voc_seeds),
    "lists": (fuzz_lists, lists_seeds),
}

if __name__ == "__main__":
    import atheris

    name, corpus, *flags = sys.argv[1:]
    target, seeds = TARGETS[name]
    os.makedirs(corpus, exist_ok=True)
    for number, seed in enumerate(seeds()):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    for module in {"kitti": [kitti_text], "voc": [voc], "lists": [class_lists, data_yaml]}.get(name, ()):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                atheris.instrument_func(function)
    atheris.Setup([sys.argv[0], corpus, *flags], atheris.instrument_func(target))
    atheris.Fuzz()
