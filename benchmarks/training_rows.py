"""Measures a stand-in trainer against its ceiling, and what a loader costs in Python time and memory."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import MIB, Row, print_table
from photo_sets import repeat_photos, shrink_photos, write_sets
from stock_rows import job_memory
from training_program import Settings
from training_turns import CACHED, FAST, MODES, PLAIN, Mode, median_of, share_rows, started, take_turns

_FILES = 512
_BESIDE = "`--fast` of the other checkout"
# With a sixteenth of the pixels to decode, one core keeps ahead as sixteen do beside a GPU.
_SHRINKING = 4
# The loader, its batch and image sizes, and the launches and seconds of sleep in a step.
_STAND_INS = {
    "64 mosaics": ("mosaics", 64, 320, 10_000, 0.008),
    "256 crops": ("crops", 256, 224, 25_000, 0.025),
}
_SHARE_TARGET = 0.98
_STEP_TURNS, _STRETCH_SECONDS = 5, 0.6
# The loader, and its batch and image sizes.
_BATCHES = {"64 mosaics": ("mosaics", 64, 640), "256 crops": ("crops", 256, 224)}
_BATCH_TARGETS = {"in_next": 0.3, "python": 1.0}  # ms
_FIGURES = {"in_next": "the trainer's thread in `next()`", "python": "all Python threads"}
# The loader and its batch size, which is its config's.
_SAMPLES = {
    "mmdetection's Faster R-CNN": ("Faster R-CNN", 2),
    "mmdetection's Mask R-CNN": ("Mask R-CNN", 2),
    "mmdetection's YOLOX": ("YOLOX", 8),
    "detectron2's Mask R-CNN": ("detectron2", 2),
}
_SAMPLE_TARGET = 0.5  # of the other checkout's time
_PROBE_TURNS = 3
_MEMORY_TARGET = 1.5


def _framework_of(loader: str) -> str | None:
    if "crops" in loader:
        return None
    return {"mosaics": "libraries", "detectron2": "detectron2"}.get(loader, "mmdet")


def _cores() -> list[int]:
    if len(cores := sorted(os.sched_getaffinity(0))[:2]) < 2:
        raise SystemExit("--training needs two cores: one for the trainer, and one for its loader.")
    return cores


def step_rows(root: str, beside: Mapping[str, Mode]) -> list[Row]:
    rows = []
    for title, (loader, batch_size, size, launches, sleep) in _STAND_INS.items():
        settings = Settings(
            trainer="stand-in",
            loader=loader,
            root=root,
            batch_size=batch_size,
            size=size,
            cores=_cores(),
            skipped=_FILES,
            seconds=_STRETCH_SECONDS,
            launches=launches,
            sleep=sleep,
        )
        results = take_turns(_framework_of(loader), {**MODES, **beside}, settings, _STEP_TURNS)
        rows += share_rows(f"the stand-in, {title}", results, dict.fromkeys((FAST, CACHED), _SHARE_TARGET))
    return rows


def _python_times(
    root: str, beside: Mapping[str, Mode], loader: str, batch_size: int, size: int = 0
) -> dict[str, dict[str, float]]:
    """Returns the milliseconds of a batch, by figure and mode."""
    settings = Settings(
        trainer="python time", loader=loader, root=root, batch_size=batch_size, size=size, cores=_cores()
    )
    results = take_turns(_framework_of(loader), {FAST: MODES[FAST], **beside}, settings, _PROBE_TURNS)
    return {
        figure: {mode: median_of(turns, figure) for mode, turns in results.items()} for figure in _FIGURES
    }


def _time_row(name: str, times: Mapping[str, float], target: str, is_met: bool) -> Row:
    ours, other = times[FAST], times.get(_BESIDE)
    peer, result = (f"the other checkout {other:.3f} ms", f"{ours / other:.2f}x") if other else ("", "")
    return Row(name, f"{ours:.3f} ms", peer, result, target, is_met)


def batch_rows(root: str, beside: Mapping[str, Mode]) -> list[Row]:
    rows = []
    for title, job in _BATCHES.items():
        for figure, times in _python_times(root, beside, *job).items():
            name, target = f"{title}, pinned: {_FIGURES[figure]}", _BATCH_TARGETS[figure]
            rows.append(_time_row(name, times, f"{target} ms", times[FAST] <= target))
    return rows


def sample_rows(root: str, beside: Mapping[str, Mode]) -> list[Row]:
    rows = []
    for title, (loader, batch_size) in _SAMPLES.items():
        for figure, of_batch in _python_times(root, beside, loader, batch_size).items():
            times = {mode: each / batch_size for mode, each in of_batch.items()}
            is_met = not beside or times[FAST] <= _SAMPLE_TARGET * times[_BESIDE]
            target = f"{_SAMPLE_TARGET}x" if beside else ""
            rows.append(_time_row(f"a sample of {title}: {_FIGURES[figure]}", times, target, is_met))
    return rows


def _added_memory(mode: Mode, settings: Settings) -> float:
    with started(_framework_of(settings.loader), mode, settings) as program:
        before = job_memory(program.process.pid)
        program.turn()
        return (job_memory(program.process.pid) - before) / MIB


def memory_rows(root: str, beside: Mapping[str, Mode]) -> list[Row]:
    rows, modes = [], {PLAIN: MODES[PLAIN], FAST: MODES[FAST], **beside}
    jobs = {
        **_BATCHES,
        "256 crops of a `ConcatDataset`": ("concatenated crops", 256, 224),
        "128 crops of 64 pixels of a `ConcatDataset`": ("concatenated crops", 128, 64),
    }
    for title, (loader, batch_size, size) in jobs.items():
        settings = Settings(
            trainer="memory", loader=loader, root=root, batch_size=batch_size, size=size, cores=_cores()
        )
        added = {name: _added_memory(mode, settings) for name, mode in modes.items()}
        ratio = added[FAST] / added[PLAIN]
        peers = ", ".join(f"{name} {each:,.0f} MiB" for name, each in added.items() if name != FAST)
        name, ours = f"{title}, pinned: the loader's memory", f"{added[FAST]:,.0f} MiB"
        rows.append(
            Row(name, ours, peers, f"{ratio:.2f}x plain", f"{_MEMORY_TARGET}x", ratio <= _MEMORY_TARGET)
        )
    return rows


def write_inputs(photos: Sequence[str], scratch: Path) -> tuple[str, str]:
    """Returns the roots of the photos as they are, and of the shrunk ones."""
    small = shrink_photos(Path(photos[0]), Path(photos[1]), scratch / "shrunk", _SHRINKING)
    for name, annotations, folder in (
        ("whole", Path(photos[0]), photos[1]),
        ("small", small, str(small.parent)),
    ):
        write_sets(repeat_photos(annotations, scratch / f"{name}.json", _FILES), folder, scratch / name)
    return str(scratch / "whole"), str(scratch / "small")


def print_tables(photos: Sequence[str], scratch: Path, checkout: str | None) -> None:
    whole, small = write_inputs(photos, scratch)
    beside = {_BESIDE: Mode(MODES[FAST].flags, checkout)} if checkout else {}
    print_table(step_rows(small, beside))
    print_table([*batch_rows(whole, beside), *sample_rows(whole, beside), *memory_rows(whole, beside)])
