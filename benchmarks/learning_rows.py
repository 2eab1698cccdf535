"""A small detector and a small classifier, trained plain and under `onecopy run --fast`, on drawn shapes."""

import csv
import os
import random
import re
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw

from harness import Row, framework_python
from onecopy._os.resources import usable_cores

_SEEDS = (0, 1, 2)
_SIZES = {"train": 480, "val": 200}
_DETECTOR = """
nc: 3
backbone: [[-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [16, 3, 2]],
           [-1, 1, Conv, [32, 3, 2]], [-1, 1, Conv, [32, 3, 1]]]
head: [[[-1], 1, Detect, [nc]]]
"""
_DETECTOR_SETTINGS = (
    "imgsz=64 batch=16 nbs=16 epochs=20 close_mosaic=5 optimizer=AdamW lr0=0.01 warmup_bias_lr=0"
)
_OFFLINE = "amp=False plots=False pretrained=False val=False"


def _draw_shape(image: Image.Image, kind: int, left: int, top: int, side: int, rng: random.Random) -> None:
    draw, right, bottom = ImageDraw.Draw(image), left + side, top + side
    colour = tuple(rng.randrange(130, 256) for _ in "rgb")
    if kind == 2:
        draw.polygon([left, bottom, (left + right) / 2, top, right, bottom], colour)
    else:
        (draw.ellipse, draw.rectangle)[kind]([left, top, right, bottom], colour)


def _draw_sets(root: Path) -> None:
    rng = random.Random(0)
    for split, count in _SIZES.items():
        for name in (f"images/{split}", f"labels/{split}", *(f"classes/{split}/{kind}" for kind in range(3))):
            (root / name).mkdir(parents=True)
        for number in range(count):
            scene, single = (Image.new("RGB", (120, 90), rng.randrange(90) * 0x10101) for _ in range(2))
            lines = []
            for half in (0, 60):
                kind, side = rng.randrange(3), rng.randrange(28, 50)
                left, top = half + rng.randrange(60 - side), rng.randrange(90 - side)
                _draw_shape(scene, kind, left, top, side, rng)
                lines.append(
                    f"{kind} {(left + side / 2) / 120} {(top + side / 2) / 90} {side / 120} {side / 90}"
                )
            scene.save(root / f"images/{split}/{number}.jpg")
            (root / f"labels/{split}/{number}.txt").write_text("\n".join(lines))
            _draw_shape(
                single, number % 3, rng.randrange(25, 45), rng.randrange(10, 30), rng.randrange(35, 55), rng
            )
            single.save(root / f"classes/{split}/{number % 3}/{number}.jpg")
    (root / "data.yaml").write_text(f"path: {root}\ntrain: images/train\nval: images/val\nnc: 3\n")
    (root / "tiny.yaml").write_text(_DETECTOR)
    (root / "Ultralytics").mkdir()
    (root / "Ultralytics/Arial.ttf").touch()  # or it would fetch one


def _output(root: Path, is_fast: bool, *command: str) -> str:
    python = framework_python("libraries")
    variables = {
        "YOLO_OFFLINE": "1",
        "YOLO_AUTOINSTALL": "0",
        "YOLO_CONFIG_DIR": str(root),
        "OMP_NUM_THREADS": "1",
    }
    variables |= {"NO_ALBUMENTATIONS_UPDATE": "1", "PATH": f"{Path(python).parent}:{os.environ['PATH']}"}
    prefix = [python, "-m", "onecopy", "run", "--fast"] if is_fast else []
    result = subprocess.run(
        [*prefix, *command], cwd=root, env=os.environ | variables, capture_output=True, text=True
    )
    was_fast = "native threads" in result.stderr and "without --fast" not in result.stderr
    if result.returncode or was_fast != is_fast:
        raise SystemExit(f"{command} did not run as it should: {result.stderr}")
    return result.stdout


def _detector(root: Path, is_fast: bool, seed: int) -> float:
    settings = f"{_DETECTOR_SETTINGS} {_OFFLINE} seed={seed} project={root} name={is_fast}-{seed}"
    _output(root, is_fast, "yolo", "detect", "train", "data=data.yaml", "model=tiny.yaml", *settings.split())
    with open(root / f"{is_fast}-{seed}/results.csv") as file:
        return 100 * float(list(csv.DictReader(file))[-1]["metrics/mAP50(B)"])


def _classifier(root: Path, is_fast: bool, seed: int) -> float:
    script = str(Path(__file__).with_name("small_classifier.py"))
    return float(_output(root, is_fast, "python", script, "classes", str(seed)))


def _average_precision(root: Path, is_fast: bool) -> float:
    code = (
        "from ultralytics import YOLO; model = YOLO('False-0/weights/last.pt'); "
        f"print('AP', model.val(data='data.yaml', plots=False, project={str(root)!r}).box.map)"
    )
    return 100 * float(re.findall(r"^AP (.*)", _output(root, is_fast, "python", "-c", code), re.MULTILINE)[0])


def measure(scratch: str) -> list[Row]:
    _draw_sets(root := Path(scratch, "shapes"))
    rows = []
    for name, train in (("a detector's AP50", _detector), ("a classifier's accuracy", _classifier)):
        with ThreadPoolExecutor(usable_cores()) as pool:
            runs = [[pool.submit(train, root, is_fast, seed) for seed in _SEEDS] for is_fast in (True, False)]
        scores = [[run.result() for run in each] for each in runs]
        gap = statistics.mean(scores[0]) - statistics.mean(scores[1])
        ours, theirs = (", ".join(f"{score:.1f}" for score in each) for each in scores)
        is_met = abs(gap) <= 3 and min(*scores[0], *scores[1]) > 50
        rows.append(Row(name, ours, f"plain {theirs}", f"{gap:+.1f}", "over 50; within 3", is_met))
    fast, plain = (_average_precision(root, is_fast) for is_fast in (True, False))
    rows.append(
        Row(
            "one model's AP",
            f"{fast:.2f}",
            f"plain {plain:.2f}",
            f"{fast - plain:+.2f}",
            "within 0.1",
            abs(fast - plain) <= 0.1,
        )
    )
    return rows
