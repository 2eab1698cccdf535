"""Programs with their own datasets: plain, under `onecopy run --fast --exact`, and with a warm pixel cache.

The figures are CPU ms a sample, in the trainer and its two workers together.
"""

import argparse
import fnmatch
import os
import secrets
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image

import recorded_programs as programs
from cache_rows import median, write_distinct_files
from harness import Row, in_fresh_process, print_table, python_of, require_equal
from large_photo_rows import write_large_photos
from photo_sets import repeat_photos, write_sets
from recorded_timing import time_loader

_FILES, _TINY_FILES, _WORKERS = 640, 4800, 2
_NOT_SLOWER = 0.95  # which allows for the noise
_MODES = ("--fast --exact", "warm")
_MEAN_TARGETS = (2.5, 4)


class Program(NamedTuple):
    """`targets` are without and with the cache. Those of Pillow with none count only in the mean."""

    build: Callable[..., programs.Loader]
    batch_size: int
    samples: int
    targets: tuple[float, float] | None = None
    is_in_mean: bool = True
    environment: str | None = None


_CSV = partial(programs.listed_photos, table="photos.csv")
_LARGE_CSV = partial(programs.listed_photos, table="large.csv")
_PROGRAMS = {
    "ten views, like dino": Program(programs.ten_views, 8, 96, (3, 4)),
    "many scales, like DETR": Program(programs.many_scales, 2, 96, (3, 4)),
    "zoom and crop, like D-FINE": Program(programs.zoom_and_crop, 4, 96, (3, 4)),
    "BGR levels, like maskrcnn-benchmark": Program(programs.caffe_levels, 2, 64, (3, 4)),
    "like torchvision's detection": Program(programs.lists_of_photos, 2, 160),
    "like torchvision's segmentation": Program(programs.label_maps, 4, 128),
    "timm's RandAugment": Program(programs.rand_augment, 16, 320, environment="libraries"),
    "a plain classifier": Program(programs.classifier, 16, 400),
    "CSV and cv2.imread": Program(_CSV, 16, 400, (_NOT_SLOWER, 2.5), is_in_mean=False),
    "CSV and cv2.imread, 12 megapixels": Program(_LARGE_CSV, 1, 16, (_NOT_SLOWER, 10), is_in_mean=False),
    "32 x 32 images": Program(programs.tiny_images, 64, 3840, (_NOT_SLOWER, _NOT_SLOWER), is_in_mean=False),
}


def write_inputs(annotations: Path, folder: str, root: Path) -> None:
    repeated = repeat_photos(annotations, root / "repeated.json", _FILES)
    write_sets(*write_distinct_files(repeated, folder, root / "distinct"), root)
    write_large_photos(folder, root / "large")
    photos = sorted((root / "classes/all").iterdir())
    for table, paths in {"photos.csv": photos, "large.csv": sorted((root / "large").iterdir()) * 2}.items():
        lines = (f"{path},{number % 10}\n" for number, path in enumerate(paths))
        (root / table).write_text("".join(["path,label\n", *lines]))
    (root / "tiny/all").mkdir(parents=True)
    tiny = [Image.open(path).resize((32, 32)) for path in photos[:50]]
    for number in range(_TINY_FILES):
        tiny[number % len(tiny)].save(root / f"tiny/all/{number}.jpg")


def time_programs(titles: list[str], root: str, passes: int) -> dict[str, Any]:
    """Only each program's last pass counts. Any before it fills the cache."""
    torch.set_num_threads(1)
    results = {}
    for title in titles:
        build, batch_size, samples, *_ = _PROGRAMS[title]
        loader = build(Path(root), batch_size=batch_size, num_workers=_WORKERS, shuffle=True)
        for _ in range(passes):
            results[title] = time_loader(loader, batch_size, samples)
    return results


def _run(titles: list[str], root: Path, mode: str, is_first: bool) -> dict[str, Any]:
    variables = {}
    if mode != "plain":  # as the command sets them
        run = f"{os.getpid()}-{secrets.token_hex(4)}"
        variables = {"ONECOPY_RUN": run, "ONECOPY_FAST": "1", "ONECOPY_EXACT": "1", "ONECOPY_QUIET": "1"}
    if mode == "warm":
        variables["ONECOPY_CACHE_PIXELS"] = "auto"
    results: dict[str, Any] = {}
    passes = 2 if mode == "warm" and is_first else 1
    for environment in dict.fromkeys(_PROGRAMS[title].environment for title in titles):
        python, offline = python_of(environment, None)
        own = [title for title in titles if _PROGRAMS[title].environment == environment]
        results |= in_fresh_process(
            time_programs, own, str(root), passes, python=python, environment=offline | variables
        )
    return results


def _row(name: str, ours: str, plain: str, lead: float, target: float | None) -> Row:
    wanted = "" if target is None else "not slower" if target == _NOT_SLOWER else f"{target}x"
    return Row(name, ours, plain, f"{lead:.2f}x", wanted, target is None or lead >= target)


def measure(titles: list[str], root: Path, rounds: int) -> list[Row]:
    runs = [
        {mode: _run(titles, root, mode, number == 0) for mode in ("plain", *_MODES)}
        for number in range(rounds)
    ]
    rows: list[Row] = []
    leads: dict[str, list[float]] = {mode: [] for mode in _MODES}
    for title in titles:
        program, own = _PROGRAMS[title], [{mode: run[mode][title] for mode in run} for run in runs]
        plain = median(own, "plain", "cpu")
        for mode, target in zip(_MODES, program.targets or (None, None), strict=True):
            for run in own:
                require_equal(f"{title}, {mode}: the batches", run[mode]["digest"], run["plain"]["digest"])
            ours = median(own, mode, "cpu")
            rows.append(
                _row(f"{title}, {mode}", f"{ours:.2f} ms", f"plain {plain:.2f}", plain / ours, target)
            )
            if program.is_in_mean:
                leads[mode].append(plain / ours)
    for (mode, each), target in zip(leads.items(), _MEAN_TARGETS, strict=True):
        if each:
            name = f"geometric mean of {len(each)} Pillow programs, {mode}"
            rows.append(_row(name, "", "", statistics.geometric_mean(each), target))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=os.path.abspath, nargs=2, metavar=("JSON", "FOLDER"), required=True)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the programs' titles, as in '*DETR'")
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many runs is shown")
    options = parser.parse_args()
    if not (titles := fnmatch.filter(_PROGRAMS, options.only)):
        parser.error(f"--only matches none of: {'; '.join(_PROGRAMS)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONECOPY_CACHE"] = os.path.join(scratch, "cache")
        write_inputs(Path(options.photos[0]), options.photos[1], Path(scratch))
        print_table(measure(titles, Path(scratch), options.rounds))


if __name__ == "__main__":
    main()
