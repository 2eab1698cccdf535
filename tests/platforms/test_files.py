"""Paths, consoles and mapped files, which Windows treats in ways of its own."""

import gc
import json
import os
import subprocess
import warnings
from pathlib import Path

import pytest

import onecopy
from children import ONECOPY, finish, run_onecopy, run_python, start_python
from onecopy import vision
from onecopy._cache import eviction
from sample_coco import draw_coco, noise, write_coco
from support import ROOT
from systems import WINDOWS, only_on_windows

pytestmark = pytest.mark.smoke
FOREIGN = "données 猫 🐈"


def sizes_in(dataset, **options):
    pipeline = vision.Pipeline(dataset, [], batch_size=1, output="numpy", **options)
    return [batch.images.shape[2:] for batch in pipeline]


def extended(path):
    """By which Python itself reaches a long path on any Windows."""
    return Path(f"\\\\?\\{path}") if WINDOWS else path


def test_names_in_any_script(tmp_path, monkeypatch):
    folder = tmp_path / FOREIGN
    folder.mkdir()
    monkeypatch.setenv("ONECOPY_CACHE", str(folder))
    noise(80, 60).save(folder / f"{FOREIGN}.png")
    path = write_coco(folder, [{"id": 1, "file_name": f"{FOREIGN}.png"}, {"id": 2, "file_name": "無.png"}])
    with pytest.warns(RuntimeWarning, match="無.png"):
        assert sizes_in(vision.Detection(path, folder), cache_pixels=True, on_error="skip") == [(60, 80)]
    assert list(folder.glob("onecopy-*/*.onecopy"))
    onecopy.SharedList([FOREIGN]).save(folder / FOREIGN)
    assert list(onecopy.SharedList.open(folder / FOREIGN)) == [FOREIGN]


def test_paths_past_260_characters(tmp_path, monkeypatch):
    if WINDOWS:  # Wine 8 cannot resolve one, and there is no link here
        monkeypatch.setattr(os.path, "realpath", os.path.abspath)
    inner = "/".join(["deep" * 20] * 4)
    extended(tmp_path / inner).mkdir(parents=True)
    noise(30, 20).save(extended(tmp_path / inner / "a.png"))
    path = write_coco(tmp_path, [{"id": 1, "file_name": f"{inner}/a.png"}])
    assert sizes_in(vision.Detection(path, tmp_path)) == [(20, 30)]
    onecopy.SharedList([1]).save(tmp_path / inner / "saved")
    assert list(onecopy.SharedList.open(tmp_path / inner / "saved")) == [1]
    deep = write_coco(extended(tmp_path / inner), [{"id": 1, "file_name": "a.png"}])
    assert sizes_in(vision.Detection(deep, deep.parent)) == [(20, 30)]


@only_on_windows
@pytest.mark.parametrize("slash", ["\\", "/"])
def test_file_names_with_a_drive(tmp_path, monkeypatch, slash):
    noise(30, 20).save(tmp_path / "a.png")
    name = str(tmp_path / "a.png").replace("\\", slash)
    monkeypatch.chdir(ROOT)  # under Wine, that is another drive
    assert sizes_in(vision.Detection(write_coco(tmp_path, [{"id": 1, "file_name": name}]), ".")) == [(20, 30)]
    other = {"file_name": str(ROOT / "docs/five_failures.png")}
    assert sizes_in(vision.Records([{"file_name": name}, other]), cache_pixels=True)[0] == (20, 30)


def test_masks_in_a_folder_within_that_of_the_images(tmp_path):
    (masks := tmp_path / "labels/masks").mkdir(parents=True)
    noise(30, 20).save(tmp_path / "a.png")
    noise(30, 20).convert("L").save(masks / "a.png")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(vision.Segmentation(tmp_path, masks)) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_listed", [False, True])
def test_a_yolo_set_with_this_systems_own_paths(tmp_path, monkeypatch, is_listed):
    root = tmp_path / FOREIGN
    for part in ("images", "labels"):
        (root / part / "train").mkdir(parents=True)
    noise(40, 20).save(root / "images/train/猫.png")
    (root / "labels/train/猫.txt").write_bytes(b"0 0.5 0.5 0.5 0.5\r\n")
    (root / "train.txt").write_text(f"{root / 'images/train/猫.png'}\n", encoding="utf-8")
    train = "train.txt" if is_listed else os.path.join("images", "train")
    (tmp_path / "data.yaml").write_text(f"path: {root}\ntrain: {train}\nnames: [cat]\n", encoding="utf-8")
    monkeypatch.chdir(ROOT)
    [batch] = vision.Pipeline(vision.Detection(tmp_path / "data.yaml"), [], batch_size=1, output="numpy")
    assert batch.boxes[0].tolist() == [[10, 5, 30, 15]]


@pytest.mark.parametrize("encoding", ["cp437", "cp1252", "cp932"])
def test_a_console_that_is_not_utf_8(tmp_path, encoding):
    path = write_coco(tmp_path, [{"id": 1, "file_name": f"{FOREIGN}.png"}])
    warning = f"import onecopy._terminal as terminal; terminal.write({FOREIGN!a})"
    commands = {3: [*ONECOPY, "check", path, tmp_path], 0: [ONECOPY[0], "-c", warning]}
    for status, command in commands.items():
        done = subprocess.run(command, capture_output=True, env={**os.environ, "PYTHONIOENCODING": encoding})
        assert done.returncode == status
        assert FOREIGN.encode(encoding, "backslashreplace") in b" ".join((done.stdout + done.stderr).split())


def test_saving_over_a_store_that_is_mapped_here_and_elsewhere(tmp_path):
    path = tmp_path / "rows"
    onecopy.SharedList(["old"] * 9000).save(path)
    ours = onecopy.SharedList.open(path)
    code = "import sys, onecopy; rows = onecopy.SharedList.open(sys.argv[1]); print(flush=True); input()"
    other = start_python(f"{code}; print(rows[-1])", path)
    other.stdout.readline()
    onecopy.SharedList(["new"]).save(path)
    print(file=other.stdin, flush=True)
    assert (ours[-1], finish(other), list(onecopy.SharedList.open(path))) == ("old", "old", ["new"])
    del ours
    assert os.listdir(tmp_path) == ["rows"]


def test_the_cache_keeps_what_is_mapped_and_frees_it_afterwards(tmp_path, cache):
    path = draw_coco(tmp_path, 3)
    coco = onecopy.COCO(path)
    run_python("from onecopy._cli.main import main; main(['cache', 'clear'])")
    assert (len(cache.stores()), coco.imgs[102]["file_name"]) == (1, "2.png")
    path.write_text(json.dumps({"images": [{"id": 7}], "annotations": [], "categories": []}))
    assert (list(onecopy.COCO(path).imgs), len(coco.imgs)) == ([7], 3)
    del coco
    gc.collect()
    eviction.clear(cache)
    assert not cache.stores()


@only_on_windows
def test_a_script_that_is_no_program_is_refused_in_a_whole_sentence(tmp_path):
    (tmp_path / "train.py").write_text("pass")
    said = run_onecopy("run", tmp_path / "train.py").stderr
    assert ("Put `python`" in said, "%1" in said, ".." in said) == (True, False, False)
