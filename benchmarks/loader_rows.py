"""onecopy.DataLoader beside torch's and torchdata's, with the same dataset and workers."""

import importlib
import statistics
import time
import warnings
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from harness import MIB, Row, in_fresh_process, require_equal
from onecopy._os.memory import private_memory
from onecopy._os.resources import usable_cores

_ROUNDS = 3
_LOADERS = {
    "onecopy": ("onecopy", "DataLoader"),
    "torch": ("torch.utils.data", "DataLoader"),
    "torchdata": ("torchdata.stateful_dataloader", "StatefulDataLoader"),
}


def _loader(name: str, dataset: Any, **options: Any) -> Any:
    warnings.simplefilter("ignore")
    module, class_name = _LOADERS[name]
    return getattr(importlib.import_module(module), class_name)(dataset, **options)


def _checksum(tensor: torch.Tensor) -> int:
    return zlib.crc32(tensor.contiguous().numpy().data)


def _second_epoch(loader: Any, tensor_of: Callable[[Any], torch.Tensor]) -> dict[str, Any]:
    """The first epoch is checked, and the second timed. The trainer reads every page of each batch."""
    checksums = [_checksum(tensor_of(batch)) for batch in loader]
    started = time.perf_counter()
    for batch in loader:
        tensor_of(batch).numpy().reshape(-1)[::4096].max()
    return {"figure": len(checksums) / (time.perf_counter() - started), "output": checksums}


class Cycle(torch.utils.data.Dataset[Any]):
    def __init__(self, items: Any, length: int) -> None:
        self.items, self.length = items, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.items[index % len(self.items)]


def _persistent(name: str, dataset: Any, **options: Any) -> Any:
    return _loader(name, dataset, num_workers=usable_cores(), persistent_workers=True, **options)


def large_tensors(name: str) -> dict[str, Any]:
    images = [torch.full((3, 800, 1333), value, dtype=torch.uint8) for value in range(17)]
    return _second_epoch(_persistent(name, Cycle(images, 16 * 80), batch_size=16), lambda batch: batch)


def tiny_samples(name: str) -> dict[str, Any]:
    samples = [(torch.full((8,), float(value)), value) for value in range(101)]
    return _second_epoch(_persistent(name, Cycle(samples, 8 * 3000), batch_size=8), lambda batch: batch[0])


def opencv_job(name: str, annotations: str, folder: str) -> dict[str, Any]:
    from image_jobs import Job
    from torch_peers import Photos, pad

    job = Job("detection", annotations, folder, False)
    seeding = {"seeding": "worker"} if name == "onecopy" else {}  # the same flips, to compare pixels
    generator = torch.Generator().manual_seed(0)
    loader = _persistent(
        name,
        Photos(job, "OpenCV"),
        batch_sampler=job.batches(),
        collate_fn=pad,
        generator=generator,
        **seeding,
    )
    result = _second_epoch(loader, lambda batch: batch[0])
    return {**result, "figure": result["figure"] * job.batch_size}


def first_spawned_batch(name: str) -> dict[str, Any]:
    arrays = [np.full(250_000, value, np.float32) for value in range(100)]
    loader = _loader(name, Cycle(arrays, 100), batch_size=4, num_workers=4, multiprocessing_context="spawn")
    started = time.perf_counter()
    batches = iter(loader)
    first = next(batches)
    return {"figure": time.perf_counter() - started, "output": list(map(_checksum, [first, *batches]))}


class ReadsEverything(Cycle):
    def __getitem__(self, index: int) -> tuple[int, int]:
        return sum(record["id"] for record in self.items), private_memory()


def worker_memory(name: str, count: int) -> dict[str, Any]:
    before = private_memory()
    records = [
        {"id": i, "file_name": f"{i:012d}.jpg", "bbox": [i + 0.5] * 2 + [i + 0.25, 9.0]} for i in range(count)
    ]
    size = private_memory() - before
    [(total, used)] = _loader(
        name, ReadsEverything(records, 1), batch_size=None, num_workers=1, multiprocessing_context="spawn"
    )
    return {"list": size, "used": used, "output": total}


def _compare(
    title: str, unit: str, target: float, function: Callable[..., dict[str, Any]], *arguments: str
) -> Row:
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in _LOADERS}
    for _ in range(_ROUNDS):
        for name in _LOADERS:
            runs[name].append(in_fresh_process(function, name, *arguments))
        require_equal(f"the batches of {title}", runs["onecopy"][-1]["output"], runs["torch"][-1]["output"])
    peers = {name: statistics.median(run["figure"] for run in found) for name, found in runs.items()}
    ours = peers.pop("onecopy")
    lead = min(peers.values()) / ours if unit == "s" else ours / max(peers.values())
    digits = 1 if ours < 100 else 0
    others = ", ".join(f"{name} {figure:,.{digits}f}" for name, figure in peers.items())
    return Row(title, f"{ours:,.{digits}f} {unit}", others, f"{lead:.1f}x", f"{target:g}x", lead >= target)


def _list_in_a_worker() -> Row:
    added, size = {}, 0
    for name in ("onecopy", "torch"):
        empty, full = (in_fresh_process(worker_memory, name, count) for count in (1, 2_500_000))
        require_equal(f"the records in {name}'s worker", full["output"], sum(range(2_500_000)))
        added[name], size = (full["used"] - empty["used"]) / MIB, full["list"]
    title = f"what a list of {size / MIB:,.0f} MiB adds to a spawned worker"
    return Row(
        title,
        f"{added['onecopy']:.1f} MiB",
        f"torch {added['torch']:,.0f} MiB",
        "",
        "50 MiB",
        added["onecopy"] < 50,
    )


def measure(photos: tuple[str, str] | None) -> list[Row]:
    rows = [_compare("batches of 16x3x800x1333 uint8", "batches/s", 3, large_tensors)]
    if photos:
        rows.append(_compare("the OpenCV job", "images/s", 1.6, opencv_job, *photos))
    return [
        *rows,
        _compare("tiny samples", "batches/s", 2, tiny_samples),
        _compare("first batch: spawn, 4 workers, 100 MB of arrays", "s", 1.5, first_spawned_batch),
        _list_in_a_worker(),
    ]
