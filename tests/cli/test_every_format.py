"""Every command takes every format."""

import json
import pickle
import warnings

import numpy as np
import pytest
from PIL import Image

import onecopy
from onecopy import vision
from onecopy._cli.main import main
from sample_coco import draw_coco
from sample_formats import (
    BOX,
    ROW,
    YAML,
    stripes,
    voc_object,
    voc_xml,
    write,
    write_image,
    write_semantic,
    write_voc,
    write_yolo,
)
from sample_scenes import write_scenes
from support import DATA, needs_data


@pytest.fixture
def run(capsys, monkeypatch):
    """In this process, since a new one for each command and format would take a minute."""
    monkeypatch.setattr("warnings.showwarning", warnings.showwarning)  # which the command replaces

    def command(*arguments):
        status = main(list(map(str, arguments)))
        return status, " ".join("".join(capsys.readouterr()).split())

    return command


def classes(folder):
    for name in ("cat/1.jpg", "dog/1.tif"):
        write_image(folder / name)
    return [folder]


def kitti(folder):
    for frame in ("000000", "000001"):
        write_image(folder / f"training/image_2/{frame}.png")
        write(folder / f"training/label_2/{frame}.txt", "Car 0 0 0 10 5 30 15 1 1 1 0 0 0 0")
    return [folder]


def info_pickle(folder):
    write_image(folder / "a.png")
    samples = [{"img_path": "a.png", "instances": [{"bbox": BOX, "bbox_label": 0}]}] * 2
    content = pickle.dumps({"metainfo": {"classes": ["car"]}, "data_list": samples})
    return [write(folder / "infos.pkl", content), "--allow-pickle"]


def scenes(folder):
    write_scenes(folder)
    return [folder]


FORMATS = {
    "COCO": lambda folder: [draw_coco(folder, 2)],
    "YOLO": lambda folder: [write_yolo(folder, [ROW, ROW])],
    "Pascal VOC": lambda folder: [write_voc(folder, [voc_xml(voc_object())] * 2)],
    "Semantic masks": lambda folder: [
        write_semantic(folder, [stripes()] * 2) / "images",
        "--masks",
        folder / "masks",
    ],
    "Image folder": classes,
    "KITTI": kitti,
    "OpenMMLab": info_pickle,
    "nuScenes": scenes,
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_command_takes_it(tmp_path, run, name):
    (tmp_path / "set").mkdir()
    dataset = FORMATS[name](tmp_path / "set")
    status, text = run("import", *dataset)
    assert (status, text.startswith(name)) == (0, True), text
    status, text = run("check", *dataset)
    assert (status, "Nothing is wrong" in text) == (0, True), text
    status, text = run("show", *dataset, "--out", tmp_path / "sheet.png", "--json")
    assert (status, len(json.loads(text)["images"])) == (0, 6 if name == "nuScenes" else 2)
    status, text = run("feed", *dataset, "--size", 32, "--preview", tmp_path / "preview.png")
    assert (status, "; 0 skipped" in text) == (0, True), text
    assert all(Image.open(tmp_path / each).width > 480 for each in ("sheet.png", "preview.png"))
    assert json.loads(run("doctor", "--json", "--annotations", *dataset)[1])["prediction"]["plain"] > 0


@pytest.mark.parametrize("command", [["import"], ["check"], ["show"], ["feed"], ["doctor", "--annotations"]])
def test_a_pickle_is_loaded_only_when_asked(tmp_path, run, command):
    class Runs:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    status, text = run(*command, write(tmp_path / "infos.pkl", pickle.dumps(Runs())))
    assert (status, "--allow-pickle" in text, (tmp_path / "ran").exists()) == (1, True, False)


def test_one_file_is_one_store(tmp_path, run, cache):
    path = draw_coco(tmp_path, 2)
    for command in (
        ["import"],
        ["check"],
        ["feed"],
        ["show", "--out", tmp_path / "s.png"],
        ["doctor", "--annotations"],
    ):
        run(*command, path)
    held = [vision.Detection(path), onecopy.COCO(path), vision.Detection(onecopy.COCO(path), tmp_path)]
    assert [store.stem for store in cache.stores()] * 3 == [each._store.identity for each in held]


def test_check_goes_through_every_split_and_names_lines(tmp_path, run):
    path = write_yolo(tmp_path, [ROW + "1 0.5", ROW], YAML + "val: images/val\ntest: gone\n")
    write_image(tmp_path / "images/val/a.png")
    write(tmp_path / "labels/val/a.txt", "\n7 0.5 0.5 0.5 0.5")
    status, text = run("check", path, "--json")
    found = {
        each["kind"]: [place["place"] for place in each["places"]] for each in json.loads(text)["findings"]
    }
    assert status == 3
    assert found == {
        "malformed-record": [f"{tmp_path.as_posix()}/labels/train/0.txt: line 2"],
        "dangling-id": [f"{tmp_path.as_posix()}/labels/val/a.txt: line 2"],
        "unreadable-split": ["test"],
    }
    status, text = run("show", path, "--flagged", "--json", "--out", tmp_path / "s.png")
    assert json.loads(text)["images"] == [{"id": 0, "file_name": "0.png", "faults": ["malformed-record"]}]
    assert "Drew 1 of 1" in run("show", path, "--ids", "1.png", "--out", tmp_path / "s.png")[1]


def test_check_reads_masks_and_show_paints_them(tmp_path, run):
    mask = np.full((20, 40), 255, np.uint8)
    mask[:, :20] = 7
    write(write_semantic(tmp_path, [mask]) / "classes.txt", "road\nsky")
    Image.new("RGB", (40, 20)).save(tmp_path / "images/0.png")
    assert "has the value 7, and there are 2 classes" in run("check", tmp_path)[1]
    run("show", tmp_path, "--out", tmp_path / "s.png")
    painted = np.array(Image.open(tmp_path / "s.png"))[36:276, 6:486].any(axis=2)
    assert (painted[20:, :240].all(), painted[:, 240:].any()) == (True, False)


@needs_data
@pytest.mark.parametrize(
    "path",
    sorted(DATA.glob("yolo/*")) + sorted(DATA.glob("voc/*")) + sorted(DATA.glob("semantic/*")),
    ids=lambda path: path.name,
)
def test_real_sets_pass_every_command(tmp_path, run, path):
    is_partial = path.name == "cvat_darknet"
    assert run("import", path)[0] == run("show", path, "--out", tmp_path / "s.png")[0] == 0
    assert run("check", path)[0] == (3 if is_partial else 0)
    assert run("feed", path, "--size", 64)[0] == is_partial


def test_feed_says_which_split_and_folder_it_chose(tmp_path, run):
    status, text = run("feed", write_yolo(tmp_path, [ROW]), "--size", 32)
    assert (status, f"Images {tmp_path}" in text, "(the split train)" in text) == (0, True, True), text


def test_import_and_check_take_a_set_with_no_training_split(tmp_path, run):
    path = write_yolo(tmp_path, [ROW], "val: images/train\ntest: images/test\nnc: 2")
    write_image(tmp_path / "images/test/a.png")
    for command in ("import", "check"):
        status, text = run(command, path)
        assert (status, "val" in text, "test" in text) == (0, True, True)
