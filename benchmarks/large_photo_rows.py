"""12-megapixel JPEGs to 640 pixels, beside Pillow's `draft` and OpenCV's reduced read. All on one thread."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cache_rows import ROUNDS, empty_the_pixel_cache, median
from harness import Row, in_fresh_process, require_equal
from onecopy import vision

_PHOTOS, _FULL, _TILE, _SMALL = 24, (4000, 3000), (800, 600), (640, 480)


def write_large_photos(folder: str, root: Path) -> None:
    """Each is 25 real photos side by side."""
    root.mkdir()
    tiles = itertools.cycle(
        [Image.open(path).convert("RGB").resize(_TILE) for path in sorted(Path(folder).glob("*.jpg"))]
    )
    for number in range(_PHOTOS):
        photo = Image.new("RGB", _FULL)
        for corner in itertools.product(
            *(range(0, full, side) for full, side in zip(_FULL, _TILE, strict=True))
        ):
            photo.paste(next(tiles), (corner[0], corner[1]))
        photo.save(root / f"{number}.jpg", quality=92)


def _by_pillow(path: Path) -> Any:
    with Image.open(path) as image:
        image.draft("RGB", _SMALL)
        return np.asarray(image.resize(_SMALL, Image.Resampling.BILINEAR))


def _by_opencv(path: Path) -> Any:
    decoded: Any = cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_4)
    return cv2.resize(decoded, _SMALL)[..., ::-1]


def time_photos(root: str) -> dict[str, Any]:
    cv2.setNumThreads(0)
    paths = sorted(Path(root).iterdir())

    def ours(repeats: int = 1, **options: Any) -> vision.Pipeline:
        dataset = vision.Records([{"file_name": str(path)} for path in paths] * repeats)
        options = {
            "reduced_decoding": True,
            "threads": 1,
            "output": "numpy",
            "channels_last": True,
            **options,
        }
        return vision.Pipeline(dataset, [vision.ResizeLongestEdge(640)], batch_size=4, **options)

    def pixels(pipeline: vision.Pipeline) -> Any:
        return np.concatenate([batch.images.transpose(0, 2, 3, 1) for batch in pipeline]).astype(int)

    reduced, full = pixels(ours(cache_pixels=True)), pixels(ours(reduced_decoding=False))
    require_equal("onecopy's pixels and Pillow's", np.abs(reduced[0] - _by_pillow(paths[0])).max() <= 1, True)
    like_opencv = pixels(ours(interpolation="opencv"))[0]
    require_equal(
        "onecopy's pixels and OpenCV's", np.abs(like_opencv - _by_opencv(paths[0])).max() <= 1, True
    )
    errors = np.abs(reduced - full)
    results: dict[str, Any] = {
        "error": {"mean": errors.mean(), "rare": np.quantile(errors[:4], 0.999), "most": int(errors.max())}
    }
    uncached, cached = ours(), ours(20, cache_pixels=True)
    runs: dict[str, Callable[[], int]] = {
        "ours": lambda: sum(map(len, uncached)),
        "cached": lambda: sum(map(len, cached)),
        "Pillow": lambda: sum(1 for _ in map(_by_pillow, paths)),
        "OpenCV": lambda: sum(1 for _ in map(_by_opencv, paths)),
    }
    for name, run in runs.items():
        started = time.process_time()
        count = run()
        results[name] = {"cpu": 1000 * (time.process_time() - started) / count}
    return results


def measure(folder: str, scratch: str) -> list[Row]:
    write_large_photos(folder, root := Path(scratch, "large"))
    empty_the_pixel_cache()
    runs = [in_fresh_process(time_photos, str(root)) for _ in range(ROUNDS)]
    cpu = {name: median(runs, name, "cpu") for name in ("ours", "cached", "Pillow", "OpenCV")}
    best, peers = (
        min(cpu["Pillow"], cpu["OpenCV"]),
        f"Pillow {cpu['Pillow']:.1f} ms, OpenCV {cpu['OpenCV']:.1f} ms",
    )
    error = "{mean:.2f} on average, {rare:.0f} at the 99.9th percentile, {most} at most".format(
        **runs[0]["error"]
    )
    lead, cached_lead = best / cpu["ours"], best / cpu["cached"]
    return [
        Row(
            "12 megapixels to 640, CPU time",
            f"{cpu['ours']:.1f} ms",
            peers,
            f"{lead:.2f}x",
            "ahead",
            lead > 1,
        ),
        Row(
            "the same, cached", f"{cpu['cached']:.2f} ms", "", f"{cached_lead:.0f}x", "20x", cached_lead >= 20
        ),
        Row("pixel values from the full decode", error, "", "", "", True),
    ]
