"""`onecopy feed`: runs an epoch with no model, and says how fast the data can come."""

import argparse
import time
from typing import Any

from onecopy import _core
from onecopy._cli.dataset_options import add_dataset_arguments, request_of
from onecopy._errors import InputError
from onecopy._formats import detect
from onecopy._os.memory import own_memory
from onecopy._progress import progress_bar
from onecopy._sizes import format_size
from onecopy._terminal import printable

# Those that take single images.
_RECIPES = [
    "detr",
    "imagenet",
    "mask_rcnn",
    "rf_detr",
    "rt_detr",
    "rtmdet",
    "semantic",
    "timm",
    "ultralytics",
    "yolov3",
    "yolox",
]


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("feed", help="run an epoch of the image pipeline, and report its speed")
    add_dataset_arguments(parser)
    parser.add_argument("--batch-size", type=int, default=16, metavar="N", help="(default: 16)")
    parser.add_argument(
        "--recipe", choices=_RECIPES, metavar="NAME", help=f"a trainer's augmentations: {', '.join(_RECIPES)}"
    )
    parser.add_argument(
        "--task", choices=["detect", "segment", "pose", "obb"], help="for ultralytics (default: detect)"
    )
    parser.add_argument(
        "--size", type=int, metavar="PIXELS", help="shorter side, with no recipe (default: 800)"
    )
    parser.add_argument(
        "--max-size", type=int, metavar="PIXELS", help="longer side, with no recipe (default: 1333)"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="(default: one for each core, up to 16)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    parser.add_argument("--on-error", choices=["raise", "skip"], default="raise", help="(default: raise)")
    parser.add_argument(
        "--cache-pixels", nargs="?", const=True, default=False, metavar="SIZE", help="decode once a machine"
    )
    parser.add_argument("--reduced-decoding", action="store_true", help="decode large JPEGs smaller")
    parser.add_argument("--preview", metavar="OUT.png", help="draw the first batch, with its labels")
    parser.set_defaults(run=_run)


def _pipeline(dataset: Any, options: argparse.Namespace) -> Any:
    from onecopy import vision

    given = {name: getattr(options, name) for name in ("batch_size", "seed", "threads", "on_error")}
    given |= {name: on for name in ("cache_pixels", "reduced_decoding") if (on := getattr(options, name))}
    given |= {"world_size": 1, "output": "numpy", "drop_last": False}
    if options.recipe:
        task = {"task": options.task} if options.task else {}
        return getattr(vision.recipes, options.recipe)(dataset, **task, **given)
    size = 800 if options.size is None else options.size
    resize = vision.ResizeShortestEdge(size, max_size=1333 if options.max_size is None else options.max_size)
    return vision.Pipeline(dataset, [resize, vision.RandomFlip()], shuffle=True, **given)


def _run(options: argparse.Namespace) -> None:
    from onecopy import vision
    from onecopy._cli.preview import save_preview

    if options.recipe and (options.size, options.max_size) != (None, None):
        raise InputError("a recipe has sizes of its own. Leave out --size and --max-size, or --recipe.")
    if options.task and options.recipe != "ultralytics":
        raise InputError("--task belongs to --recipe ultralytics. Give that too, or leave it out.")
    started = time.perf_counter()
    contents = detect(request_of(options, needs_images=True)).read()
    dataset = vision._Source(contents)
    opening = time.perf_counter() - started
    if not dataset:
        raise InputError(f"{contents.name}: it has no images, so there is nothing to load.")
    pipeline = _pipeline(dataset, options)
    if not pipeline:
        raise InputError(f"{contents.name}: none of its images is left to load. Try `onecopy check`.")
    print(
        f"Dataset   {len(dataset):,} images, {len(dataset.categories)} categories, opened in {opening:.3f} s"
    )
    split = f" (the split {contents.split})" if contents.split else ""
    print(printable(f"Images    {contents.image_folder}{split}"))
    if options.preview:
        # A batch of its own, so that a bad path fails now and the drawing is not timed.
        save_preview(next(iter(pipeline)), pipeline._schedule(0).recipe, contents, options.preview)
        print(f"Preview   {printable(options.preview)}")
        pipeline.set_epoch(0)

    images = boxes = 0
    started, cpu_started = time.perf_counter(), time.process_time()
    with progress_bar("Feeding", len(pipeline)) as show:
        for step, batch in enumerate(pipeline, 1):
            images += len(batch)
            boxes += sum(map(len, batch.boxes))
            show(step)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started

    memory = own_memory()
    private, peak = format_size(memory.anonymous), format_size(memory.peak)
    skipped = len(dataset) - images  # a recipe may also leave out images with no annotation
    print(f"Epoch     {images:,} images and {boxes:,} boxes in {seconds:.2f} s; {skipped} skipped")
    setting = f"threads: {pipeline._share.drivers.threads}, {_core.simd_level()}"
    print(f"Speed     {images / seconds:,.0f} images/s ({setting})")
    print(f"CPU time  {1000 * cpu_seconds / images:.2f} ms per image")
    if cache := pipeline.stats().get("pixel_cache"):
        used = f"{format_size(cache['bytes'])} of {format_size(cache['budget'])}"
        print(f"Pixels    {cache['hit_rate']:.0%} came from the cache, which has {used}")
    print(
        f"Memory    {private} private, {peak} resident at peak; "
        f"annotations {format_size(dataset._store.size)}, once per machine"
    )
