"""The pixel cache: warm, while it fills, and over eight ranks."""

import json
import os
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import xxhash

from harness import MIB, Row, anonymous_memory, framework_python, in_fresh_process, lead_row, require_equal
from image_jobs import BATCH_SIZES, MAX_SIZE, SIZE
from image_rows import THREADED, run_peer, time_decoding
from onecopy import vision
from onecopy._cache import cache_folder, entry_sets
from torch_peers import LIBRARIES
from trainer_loaders import time_loader

ROUNDS = 3
_RANKS = 8


def write_distinct_files(annotations: str, folder: str, root: Path) -> tuple[str, str]:
    """A file of its own for each image of a set that repeats its photos."""
    coco = json.loads(Path(annotations).read_bytes())
    (root / "images").mkdir(parents=True)
    for image in coco["images"]:
        shutil.copyfile(Path(folder, image["file_name"]), root / f"images/{image['id']}.jpg")
        image["file_name"] = f"{image['id']}.jpg"
    (root / "coco.json").write_text(json.dumps(coco))
    return str(root / "coco.json"), str(root / "images")


def _detection(annotations: str, images: str, **options: Any) -> vision.Pipeline:
    steps = [vision.ResizeShortestEdge(SIZE, max_size=MAX_SIZE), vision.RandomFlip()]
    dataset = vision.Detection(annotations, images)
    return vision.Pipeline(
        dataset, steps, batch_size=BATCH_SIZES["detection"], shuffle=True, output="numpy", **options
    )


def time_epoch(annotations: str, images: str, options: dict[str, Any]) -> dict[str, Any]:
    """Of the detection job. `digest` is of a part of every batch."""
    pipeline, digest = _detection(annotations, images, **options), xxhash.xxh3_64()
    started, cpu_started = time.time(), time.process_time()
    for batch in pipeline:
        digest.update(batch.images[:, :, 400].tobytes())
    ended, stats = time.time(), pipeline.stats()
    return {
        "rate": stats["images"] / (ended - started),
        "cpu": 1000 * (time.process_time() - cpu_started) / stats["images"],
        "span": [started, ended],
        "digest": digest.hexdigest(),
        "hit_rate": stats.get("pixel_cache", {}).get("hit_rate"),
    }


def run_rank(annotations: str, images: str, rank: int, caches: bool) -> dict[str, Any]:
    pipeline = _detection(annotations, images, rank=rank, world_size=_RANKS, threads=1, cache_pixels=caches)
    return {"private": statistics.median(anonymous_memory() for _ in range(2) for _ in pipeline)}


def empty_the_pixel_cache() -> None:
    if folder := cache_folder():
        entry_sets.evict(folder, "pixels", 0)
    os.sync()


def median(runs: list[dict[str, Any]], name: str, figure: str = "rate") -> float:
    return float(statistics.median(each[name][figure] for each in runs))


def share_row(name: str, rate: float, other: str, other_rate: float, target: float) -> Row:
    share = rate / other_rate
    return Row(
        name, f"{rate:,.0f}", f"{other} {other_rate:,.0f}", f"{share:.0%}", f"{target:.0%}", share >= target
    )


def _detection_round(files: tuple[str, str], few: tuple[str, str]) -> dict[str, Any]:
    empty_the_pixel_cache()
    runs = {"plain": in_fresh_process(time_epoch, *files, {})}
    for name in ("first", "warm"):
        runs[name] = in_fresh_process(time_epoch, *files, {"cache_pixels": True})
        require_equal(
            f"the batches of the {name} epoch and the uncached ones",
            runs[name]["digest"],
            runs["plain"]["digest"],
        )
        os.sync()
    require_equal("the hit rates", [runs["first"]["hit_rate"], runs["warm"]["hit_rate"]], [0, 1])
    # The same photos, in shorter epochs. That can only flatter the peers.
    job = ["detection", *few, False]
    peers = {name: run_peer(name, job) for name in [*LIBRARIES, *THREADED]}
    return {**runs, **peers, "decoding": in_fresh_process(time_decoding, job)}


def detection_rows(files: tuple[str, str], few: tuple[str, str]) -> list[Row]:
    runs = [_detection_round(files, few) for _ in range(ROUNDS)]
    cpu, alone, warm = median(runs, "warm", "cpu"), median(runs, "decoding", "cpu"), median(runs, "warm")
    figures = f"{cpu:.2f} ms", f"decoding alone {alone:.2f} ms", f"{cpu / alone:.2f}x"
    return [
        Row("detection, warm: CPU time per image", *figures, "0.45x", cpu / alone <= 0.45),
        lead_row(
            "the same, images/s",
            warm,
            {f"DataLoader with {each}": median(runs, each) for each in LIBRARIES},
            13,
        ),
        lead_row("the same", warm, {each: median(runs, each) for each in THREADED}, 8),
        share_row("the first epoch, images/s", median(runs, "first"), "uncached", median(runs, "plain"), 0.8),
    ]


def memory_row(files: tuple[str, str]) -> Row:
    def private_bytes(caches: bool) -> float:
        with ThreadPoolExecutor(_RANKS) as pool:
            ranks = pool.map(lambda rank: in_fresh_process(run_rank, *files, rank, caches), range(_RANKS))
            return float(sum(each["private"] for each in ranks))

    empty_the_pixel_cache()
    added = max(private_bytes(True) - private_bytes(False), 0)
    folder = cache_folder()
    assert folder
    cached = sum(path.stat().st_blocks * 512 for path in folder.root.glob("pixels/*/*"))
    raw = sum(3 * record["width"] * record["height"] for record in vision.Detection(*files))
    copies = (cached + added) / raw
    ours = f"{cached / MIB:,.0f} MiB of files, and {added / MIB:,.0f} more in the ranks"
    return Row(
        "memory, 8 ranks",
        ours,
        f"one copy {raw / MIB:,.0f} MiB",
        f"{copies:.2f} copies",
        "1.05",
        copies <= 1.05,
    )


def ultralytics_row(trainer_sets: Path) -> Row:
    empty_the_pixel_cache()
    python = framework_python("libraries")
    runs = [
        {
            name: in_fresh_process(
                time_loader, "cached ultralytics", "detect", str(trainer_sets), name == "ours", python=python
            )
            for name in ("ours", "theirs")
        }
        for _ in range(ROUNDS)
    ]
    require_equal(
        "the mean pixel values",
        abs(median(runs, "ours", "level") / median(runs, "theirs", "level") - 1) < 0.15,
        True,
    )
    row = lead_row(
        "the ultralytics recipe, warm", median(runs, "ours"), {"its cache=ram": median(runs, "theirs")}, 7
    )
    row.ours += f" ({median(runs, 'ours', 'cpu'):.2f} ms)"
    row.peers += f" ({median(runs, 'theirs', 'cpu'):.1f} ms)"
    return row
