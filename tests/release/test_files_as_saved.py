"""Every reader, on files as editors, Windows and careless copies leave them."""

import json
import os
import re
import shutil
import warnings

import pytest

import onecopy
from children import in_child
from onecopy import vision
from sample_scenes import VERSION, write_scenes
from sample_videos import write_frames, write_videos
from support import DATA, needs_data, path_pattern
from systems import WINDOWS, needs_root

NOBODY = 65534
LABEL = "Car 0.00 0 -1.58 5.01 3.33 14.12 20.12 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"


def write_everything(root):
    write_scenes(root)
    write_frames(write_videos(root, [3, 2]))
    for part, text in {"label_2": LABEL * 2, "calib": "R0_rect: 1 0 0 0 1 0 0 0 1\n"}.items():
        (root / "kitti" / part).mkdir(parents=True)
        (root / "kitti" / part / "000000.txt").write_text(text)
    (root / "kitti/image_2").mkdir()
    shutil.copy(root / "1/0.jpg", root / "kitti/image_2/000000.png")
    return root


def read_everything(root):
    """As plain data, without the paths and the order of keys."""

    def batches(dataset):
        made = vision.Pipeline(dataset, [vision.Resize(9)], batch_size=9, output="numpy")
        return [[batch.images.tolist(), repr(batch.boxes), batch.image_ids] for batch in made]

    path, kitti = root / "videos.json", onecopy.KITTI(root / "kitti")
    tables = onecopy.NuScenes(VERSION, root, verbose=False)
    return {
        "COCO": onecopy.COCO(path).loadAnns(onecopy.COCO(path).getAnnIds(imgIds=[1, 2])),
        "LVIS": onecopy.LVIS(path).load_anns(),
        "CocoVID": onecopy.CocoVID(path).get_img_ids_from_vid(1),
        "NuScenes": [tables.get("sample", sample["token"]) for sample in tables.sample],
        "points": tables.load_points(tables.sample[0]["data"]["LIDAR_TOP"]).tolist(),
        "KITTI": [kitti[0]["objects"], kitti[0]["calibration"]["R0_rect"].tolist()],
        "Detection": batches(vision.Detection(path, root)),
        "Video": batches(vision.Video(path, root)),
        "Cameras": batches(vision.Cameras(tables, channels="CAM_FRONT")),
        "Records": batches(vision.Records(kitti)),
        "ImageFolder": batches(vision.ImageFolder(root / "kitti")),
    }


def texts(root):
    return [*root.rglob("*.json"), *root.rglob("*.txt")]


def encoded(codec, newline="\n", indent=None):
    def change(root):
        for path in texts(root):
            text = (
                json.dumps(json.loads(path.read_text()), indent=indent)
                if path.suffix == ".json"
                else path.read_text()
            )
            path.write_bytes((text + "\n").replace("\n", newline).encode(codec))

    return change


def with_records(hook):
    def change(root):
        for path in root.rglob("*.json"):
            path.write_text(json.dumps(json.loads(path.read_text(), object_hook=hook)))

    return change


def backslashed(record):
    """Not the maps and point labels, which the devkit opens itself."""
    names = [key for key in ("file_name", "filename") if key in record and "width" in record]
    return record | {key: record[key].replace("/", "\\") for key in names}


def linked(root):
    store = root.rename(root.with_name("elsewhere"))
    shutil.copytree(store, root, copy_function=os.symlink)
    root.with_name("link").symlink_to(root)
    return root.with_name("link")


CHANGES = {
    "byte order mark": encoded("utf-8-sig"),
    "UTF-16": encoded("utf-16", "\r\n", 2),
    "CRLF and tabs": encoded("utf-8", "\r\n", "\t"),
    "reordered keys": with_records(lambda record: dict(reversed(record.items()))),
    "backslashes": with_records(backslashed),
    "accents and spaces": lambda root: root.rename(root.with_name("données d'été [1] %s")),
}
if not WINDOWS:  # whose names are no bytes. Wine makes no links
    CHANGES["a name in Latin-1"] = lambda root: root.rename(root.with_name(os.fsdecode(b"donn\xe9es")))
    CHANGES["symbolic links"] = linked


@pytest.mark.parametrize("name", CHANGES)
def test_the_result_is_that_of_the_clean_files(tmp_path, name):
    root = write_everything(tmp_path / "data")
    expected = read_everything(root)
    assert read_everything(CHANGES[name](root) or root) == expected


@needs_root
def test_a_read_only_folder_is_read_and_left_as_it_was(open_folder):
    root = write_everything(open_folder / "data")
    expected, listing = read_everything(root), sorted(root.rglob("*"))

    def read():
        os.environ["ONECOPY_CACHE"] = str(root)  # as if that had been tried first
        with pytest.warns(RuntimeWarning, match="the cache cannot be in"):
            return read_everything(root)

    assert in_child(read, user=NOBODY) == expected
    assert sorted(root.rglob("*")) == listing


READERS = {
    "COCO": lambda path: onecopy.COCO(path).getImgIds(),
    "LVIS": onecopy.LVIS,
    "CocoVID": onecopy.CocoVID,
    "SharedList": onecopy.SharedList.open,
    "decode": vision.decode,
    "Detection": lambda path: vision.Pipeline(vision.Detection(path, "."), crowds=True),
    "masks": lambda path: vision.Pipeline(vision.Detection(path, "."), masks="bits", crowds=True),
    "Video": lambda path: vision.Pipeline(vision.Video(path, ".")),
    "frames": lambda path: onecopy.KITTI(DATA / "kitti/training", frames=path),
}


@needs_data
@pytest.mark.parametrize("name", READERS)
def test_every_real_file_is_read_or_refused_by_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the folder of images, which YOLO's reader searches
    for path in sorted(path for path in DATA.rglob("*") if path.is_file() and "2017/" not in path.as_posix()):
        message = str(path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                READERS[name](path)
            except onecopy.Error as error:
                message = str(error)
        assert re.search(
            f"{path_pattern(path)}|^{path_pattern(tmp_path)}: expected images, found none", message
        )
