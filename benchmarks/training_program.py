"""A training program with no onecopy in it, which measures itself. Run as: SETTINGS, in JSON.

It prints a line once it is ready. Then it takes one turn for each line that it reads, and prints the figures.
So several such programs can take turns, and a slow spell of the machine falls on all alike.
"""

import contextlib
import itertools
import json
import os
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.utils.data import ConcatDataset, DataLoader, RandomSampler

from accelerator import ensure_accelerator
from stock_loader import MMDET, detectron2_loader, drop_albumentations, imagenet_dataset, mmdet_loader

_READY_BATCHES = 3
_PROBED_BATCHES = 6


@dataclass(frozen=True, kw_only=True)
class Settings:
    # "stand-in", "yolo11n" or one of torchvision's models; or a probe: "rate", "python time" or "memory"
    trainer: str
    loader: str  # "mosaics", "crops", "concatenated crops", "detectron2" or a key of MMDET
    root: str  # what photo_sets.write_sets has written
    batch_size: int
    size: int = 0  # of an image's side
    cores: list[int]
    device: str = "cpu"
    skipped: int = 0  # samples, which fill the pixel cache
    seconds: float = 0  # of each timed stretch
    launches: int = 0  # in a step of the stand-in
    sleep: float = 0  # in such a step, in seconds
    watches_gpu: bool = False  # under `--gpu`. On the device "cpu", the tests' stand-in then plays the GPU

    @property
    def has_own_core(self) -> bool:
        """Whether the trainer's thread has the first core to itself. Real models share theirs, as they do."""
        return self.trainer in ("stand-in", "python time")

    @property
    def loader_cores(self) -> list[int]:
        return self.cores[1:] if self.has_own_core else self.cores


def _report(**figures: float) -> None:
    """Prints a turn's figures, and waits for the next turn."""
    if watch := sys.modules.get("gpu_watch"):
        figures |= watch.checked_counts()
    print("\nRESULT", json.dumps(figures), flush=True)
    input()


def _other_threads() -> Iterator[tuple[int, int]]:
    """Yields the process and the id of every thread of this job, but for the one that asks."""
    me = psutil.Process()
    for process in (me, *me.children(recursive=True)):
        with contextlib.suppress(OSError):  # it has ended
            for thread in map(int, os.listdir(f"/proc/{process.pid}/task")):
                if thread != threading.get_native_id():
                    yield process.pid, thread


def _is_running(process: int, thread: int) -> bool:
    try:
        return Path(f"/proc/{process}/task/{thread}/stat").read_text().rpartition(") ")[2][0] in "RD"
    except OSError:
        return False


def wait_until_ahead() -> None:
    """Returns once the loader has made all that it makes ahead."""
    deadline, idle = time.monotonic() + 120, 0
    while idle < 3:
        if time.monotonic() > deadline:
            raise SystemExit("The loader is still busy after two minutes without a request.")
        time.sleep(0.004)
        idle = 0 if any(itertools.starmap(_is_running, _other_threads())) else idle + 1


def _divide_cores(settings: Settings) -> None:
    if settings.has_own_core:
        for _, thread in _other_threads():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread, settings.loader_cores)
        os.sched_setaffinity(0, settings.cores[:1])


def _for_ever(loader: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def _mosaics(settings: Settings) -> Any:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    data, cfg = (
        {"names": {label: str(label) for label in range(91)}},
        get_cfg(overrides={"imgsz": settings.size}),
    )
    dataset = build_yolo_dataset(cfg, f"{settings.root}/detect/images", settings.batch_size, data)
    drop_albumentations(dataset)
    return dataset


def loader_of(settings: Settings) -> Any:
    coco, workers = (f"{settings.root}/photos.json", f"{settings.root}/photos"), len(settings.loader_cores)
    if settings.loader in MMDET:
        return mmdet_loader(MMDET[settings.loader], *coco, workers)
    if settings.loader == "detectron2":
        return detectron2_loader(*coco, workers)
    if settings.loader == "mosaics":
        dataset = _mosaics(settings)
    else:
        dataset = imagenet_dataset(f"{settings.root}/classes", settings.size)
    if settings.loader == "concatenated crops":
        dataset = ConcatDataset([dataset, imagenet_dataset(f"{settings.root}/classes", settings.size)])
    ensure_accelerator()
    return DataLoader(
        dataset,
        settings.batch_size,
        sampler=RandomSampler(dataset, num_samples=10_000 * len(dataset)),
        num_workers=workers,
        collate_fn=getattr(dataset, "collate_fn", None),
        pin_memory=True,
    )


def _timed(batches: Iterator[Any], settings: Settings, unit: int) -> Generator[Any, None, float]:
    """Passes on a multiple of `unit` batches, since workers deliver in rounds. Returns samples a second."""

    def now() -> float:
        if settings.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    started, count = now(), 0
    while count % unit or not count or time.perf_counter() - started < settings.seconds:
        yield next(batches)
        count += 1
    return count * settings.batch_size / (now() - started)


def in_turns(loader: Any, settings: Settings, make_ready: Callable[[Any], Any] = lambda batch: batch) -> Any:
    """Yields batches for ever. Each turn times the trainer on the loader's, and then on ready ones."""
    batches = _for_ever(loader)
    for _ in range(settings.skipped // settings.batch_size):
        next(batches)
    # Ultralytics replaces a batch's items, so each step gets a container of its own.
    kept = [make_ready(next(batches)) for _ in range(_READY_BATCHES)]
    ready = (type(batch)(batch) for batch in itertools.cycle(kept))
    wait_until_ahead()
    os.sync()
    _report()
    # The programs start side by side, and the GPU might not hold a step of each. So they warm up in turn.
    yield from itertools.islice(ready, 12 if settings.device == "cuda" else 1)
    figures: dict[str, float] = {}
    while True:
        _divide_cores(settings)
        # What was made ahead during the pause would count as speed.
        yield from itertools.islice(batches, loader.prefetch_factor * loader.num_workers + 4)
        figures["rate"] = yield from _timed(batches, settings, loader.num_workers)
        wait_until_ahead()
        yield from itertools.islice(ready, 2)
        figures["ceiling"] = yield from _timed(ready, settings, 1)
        torch.cuda.empty_cache()  # the other programs need the room
        _report(**figures)


def _train_stand_in(settings: Settings) -> None:
    """Each tiny call lets go of the GIL, as a launch does. The sleep is the wait for the GPU's loss."""
    weight = torch.ones(4)
    for _ in in_turns(loader_of(settings), settings):
        for _ in range(settings.launches):
            weight.mul_(1)
        time.sleep(settings.sleep)


def _train_classifier(settings: Settings) -> None:
    import torchvision

    device = settings.device
    model = getattr(torchvision.models, settings.trainer)().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    for batch in in_turns(loader_of(settings), settings, lambda batch: [each.to(device) for each in batch]):
        images, labels = (each.to(device, non_blocking=True) for each in batch)
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            scores = model(images.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()  # as the meters of most scripts do


def _with_pinned_images(batch: dict[str, Any]) -> dict[str, Any]:
    """Brings images back from the GPU, so that `--gpu` has the ceiling of every other mode."""
    return {**batch, "img": batch["img"].cpu().pin_memory()} if batch["img"].is_cuda else batch


class _LoaderInTurns:
    """Takes the place of Ultralytics' loader, with an epoch that never ends."""

    def __init__(self, loader: Any, settings: Settings) -> None:
        self._loader, self._settings = loader, settings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __iter__(self) -> Any:
        batches = in_turns(self._loader, self._settings, _with_pinned_images)
        # A model on the CPU cannot take the images of the GPU's stand-in.
        return map(_with_pinned_images, batches) if self._settings.device == "cpu" else batches


def _train_yolo(settings: Settings) -> None:
    import matplotlib
    from ultralytics import YOLO
    from ultralytics.engine import trainer
    from ultralytics.utils import USER_CONFIG_DIR

    # Ultralytics would download a font, and a model with which to check mixed precision.
    shutil.copyfile(
        Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / "Arial.ttf"
    )
    vars(trainer)["check_amp"] = lambda model: settings.device == "cuda"

    def set_workers(own: Any) -> None:
        own.args.workers = len(settings.cores)  # on the CPU it would have none

    def replace_loader(own: Any) -> None:
        own.train_loader = _LoaderInTurns(own.train_loader, settings)

    model = YOLO(f"{settings.trainer}.yaml")
    model.add_callback("on_pretrain_routine_start", set_workers)
    model.add_callback("on_train_start", replace_loader)
    model.train(
        data=f"{settings.root}/detect/data.yaml",
        imgsz=settings.size,
        batch=settings.batch_size,
        device=0 if settings.device == "cuda" else "cpu",
        optimizer="SGD",
        warmup_epochs=0,
        project=str(USER_CONFIG_DIR / "runs"),
        **dict.fromkeys(("val", "save", "plots", "pretrained"), False),
    )


def _probe_rate(settings: Settings) -> None:
    """Only takes the batches to the device."""
    for batch in in_turns(loader_of(settings), settings):
        for each in batch:
            each.to(settings.device, non_blocking=True)


def _seconds_of_other_python_threads() -> float:
    """A native thread that has called Python may be listed too, as a dummy. It is left out."""
    others = [each for each in threading.enumerate() if each is not threading.current_thread()]
    started = [each.ident for each in others if each.ident and not isinstance(each, threading._DummyThread)]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(each)) for each in started)


def _probe_python_time(settings: Settings) -> None:
    """Reports the milliseconds that it costs to take a batch and drop the last, with the loader ahead."""
    batches, held = _for_ever(loader_of(settings)), [None]
    for _ in range(_PROBED_BATCHES):
        held[0] = next(batches)
    wait_until_ahead()
    _report()
    while True:
        _divide_cores(settings)
        # A batch of a few samples is quick, and varies with their instances.
        count = max(_PROBED_BATCHES, 48 // settings.batch_size)
        waits, own, others = [], 0.0, _seconds_of_other_python_threads()
        for _ in range(count):
            started, cpu_started = time.perf_counter(), time.thread_time()
            held[0] = next(batches)
            waits.append(time.perf_counter() - started)
            own += time.thread_time() - cpu_started
            wait_until_ahead()
        python = own + _seconds_of_other_python_threads() - others
        _report(in_next=1000 * statistics.median(waits), python=1000 * python / count)


def _probe_memory(settings: Settings) -> None:
    """Pauses before the loader starts, and again once it has run and is ahead, for memory to be read."""
    loader = loader_of(settings)
    _report()
    batches = iter(loader)
    for _ in itertools.islice(batches, _PROBED_BATCHES):
        wait_until_ahead()
    _report()


def main() -> None:
    settings = Settings(**json.loads(sys.argv[1]))
    if settings.watches_gpu:
        import gpu_watch

        gpu_watch.start(settings.device)
    programs = {
        "stand-in": _train_stand_in,
        "yolo11n": _train_yolo,
        "rate": _probe_rate,
        "python time": _probe_python_time,
        "memory": _probe_memory,
    }
    programs.get(settings.trainer, _train_classifier)(settings)


if __name__ == "__main__":
    main()
