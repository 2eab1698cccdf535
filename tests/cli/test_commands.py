import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import onecopy
from children import run_onecopy
from onecopy import cached
from sample_coco import draw_coco, write_coco
from support import DATA, ROOT, needs_data


def test_feed_reports_speed_cpu_time_and_memory(tmp_path):
    result = run_onecopy("feed", draw_coco(tmp_path, 10), tmp_path, "--batch-size", 4)
    assert (result.returncode, result.stderr) == (0, "")
    for pattern in ("10 images and 10 boxes", r"\d images/s", r"\d ms per image", r"\d MiB private"):
        assert re.search(pattern, result.stdout)


def test_preview_draws_the_box_where_it_is(tmp_path):
    Image.new("RGB", (480, 480), "blue").save(tmp_path / "a.png")
    box = {"image_id": 1, "category_id": 1, "bbox": [140, 100, 200, 300]}
    annotations = write_coco(tmp_path, [{"id": 1, "file_name": "a.png"}], [box], [{"id": 1, "name": "猫\n"}])
    assert run_onecopy("feed", annotations, tmp_path, "--preview", tmp_path / "out.png").returncode == 0
    tile = np.array(Image.open(tmp_path / "out.png"))[6:-6, 6:-6]
    rows, columns = np.nonzero((tile != (0, 0, 255)).any(2))
    assert np.allclose([columns.min(), rows.min(), columns.max(), rows.max()], [140, 100, 340, 400], atol=1)


@pytest.mark.parametrize("recipe", ["mask_rcnn", "detr", "rf_detr"])
def test_preview_of_a_recipe_has_true_colours_whatever_the_batch_holds(tmp_path, recipe):
    Image.new("RGB", (480, 480), (200, 90, 10)).save(tmp_path / "a.png")
    box = {"image_id": 1, "category_id": 1, "bbox": [200, 200, 40, 40]}
    box["segmentation"] = [[200, 200, 240, 200, 240, 240]]
    annotations = write_coco(tmp_path, [{"id": 1, "file_name": "a.png"}], [box], [{"id": 1, "name": "a"}])
    result = run_onecopy("feed", annotations, tmp_path, "--recipe", recipe, "--preview", tmp_path / "out.png")
    assert "1 images and 1 boxes" in result.stdout
    tile = np.array(Image.open(tmp_path / "out.png"))[6:-6, 6:-6]
    assert 0.95 < (tile == (200, 90, 10)).all(2).mean() < 1


def test_preview_of_a_mosaic_shows_its_masks(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/draw_shapes.py", tmp_path], check=True)
    sheets = []
    for task in ("detect", "segment"):
        options = "--recipe", "ultralytics", "--task", task, "--preview", tmp_path / "out.png"
        assert (
            run_onecopy("feed", tmp_path / "annotations.json", tmp_path / "images", *options).returncode == 0
        )
        sheets.append(np.array(Image.open(tmp_path / "out.png")))
    assert 0 < (sheets[0] != sheets[1]).any(2).mean() < 0.5


@pytest.mark.parametrize("options", [("--recipe", "yolox", "--size", "320"), ("--task", "pose")])
def test_feed_refuses_an_option_that_it_would_ignore(tmp_path, options):
    result = run_onecopy("feed", tmp_path, *options)
    assert (result.returncode, options[-2] in result.stderr) == (1, True)


def test_feed_explains_a_bad_image_in_one_line_or_skips_it(tmp_path):
    annotations = write_coco(
        tmp_path, [{"id": 1, "file_name": "\x1b[2J.jpg"}, {"id": 2, "file_name": "a.png"}]
    )
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    result = run_onecopy("feed", annotations, tmp_path)
    assert result.returncode == 1
    assert re.fullmatch(r"onecopy: .*\\x1b\[2J.jpg: .* image id 1.*--on-error skip.*\n", result.stderr)
    assert "1 skipped" in run_onecopy("feed", annotations, tmp_path, "--on-error", "skip").stdout


def test_cache_list_prune_and_clear(tmp_path, cache):
    (tmp_path / "source").touch()
    cached("outdated", lambda: [1], depends_on=[tmp_path / "source"])
    cached("idle", lambda: [2])
    held = cached("held", lambda: [3])
    (tmp_path / "source").write_text("changed")
    (cache.root.parent / "theirs.onecopy").touch()

    listing = run_onecopy("cache", "list").stdout
    assert re.search(r"in use +held", listing)
    assert "3 stores" in listing
    assert "Removed 1 store," in run_onecopy("cache", "prune").stdout
    assert re.findall("outdated|idle", run_onecopy("cache", "list").stdout) == ["idle"]
    assert "(1 in use)" in run_onecopy("cache", "clear").stdout
    assert (len(cache.stores()), held) == (1, [3])
    assert (cache.root.parent / "theirs.onecopy").exists()
    assert "a size such as" in run_onecopy("cache", "prune", "--max-size", "much").stderr


def test_a_turned_image_names_the_flag(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (30, 20)).save(tmp_path / "a.jpg", exif=exif)
    path = write_coco(tmp_path, [{"id": 1, "file_name": "a.jpg", "width": 30, "height": 20}])
    assert "pass --exif ignore." in run_onecopy("feed", path, tmp_path).stderr


def run_example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}  # torch's threads crawl on busy cores
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout


def test_demo_data_feeds(tmp_path):
    run_example("draw_shapes.py", tmp_path, "--count", "5")
    assert "5 images and" in run_onecopy("feed", tmp_path / "annotations.json", tmp_path / "images").stdout


def test_the_example_detector_lowers_its_loss(tmp_path):
    run_example("draw_shapes.py", tmp_path, "--count", "12")
    photos = tmp_path / "annotations.json", tmp_path / "images"
    losses = re.findall(r"loss ([\d.]+)", run_example("train_detector.py", *photos, "--epochs", "3"))
    assert len(losses) == 3
    assert float(losses[-1]) < 0.8 * float(losses[0])


def test_import_lists_bare_images_and_instances_and_fills_the_cache(tmp_path, cache):
    boxes = [(1, 1, 0, 5), (1, 1, 0, 5), (2, 1, 1, 5), (3, 1, 0, 0), (1, 9, 0, 5)]
    records = [
        {"id": i, "image_id": image, "category_id": category, "iscrowd": crowd, "bbox": [0, 0, side, side]}
        for i, (image, category, crowd, side) in enumerate(boxes)
    ]
    path = write_coco(tmp_path, [{"id": i} for i in range(1, 5)], records, [{"id": 1, "name": "a\x1b[2J"}])
    output = run_onecopy("import", path).stdout
    assert "COCO: 4 images, 5 annotations, 1 categories" in output
    assert "without usable annotations: 3 (ids 2, 3, 4)" in output
    assert re.search(r"a\\x1b\[2J +2\nWith faults: 1 annotations", output)
    [store] = cache.stores()
    assert onecopy.COCO(path)._store.identity == store.stem


@needs_data
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("lvis/lvis_val_100.json", "LVIS: 100 images"),
        ("cocovid/mmtracking/demo_cocovid_data/ann.json", "CocoVID: 1 videos, 8 images"),
        ("coco/panoptic/panoptic_examples.json", "without usable annotations: 0"),
        ("coco/annotations/captions_val2017.json", r"COCO: \d+ images"),
        ("nuscenes/lyft", "sample_data +10"),
        ("kitti", "3 frames, 3 images, 1 point clouds"),
        ("nuscenes/trainval_partial", "onecopy: .*calibrated_sensor.json: expected the table"),
        ("coco/results/sahi/result.json", "onecopy: .*result.json: .*loadRes"),
        ("lvis/coco_to_synset.json", 'onecopy: .*expected a COCO object with an "images"'),
        ("coco", "onecopy: .*give the JSON file"),
    ],
)
def test_import_detects_the_format_or_says_what_it_expected(path, expected):
    result = run_onecopy("import", DATA / path)
    assert re.search(expected, result.stdout + result.stderr)
    assert result.returncode == expected.startswith("onecopy:")


def test_import_prints_any_name_on_an_ascii_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert (
        "caf\\xe9" in run_onecopy("import", write_coco(tmp_path, [], [], [{"id": 1, "name": "café"}])).stdout
    )
