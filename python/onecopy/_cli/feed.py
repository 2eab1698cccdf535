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


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("feed", help="run an epoch of the image pipeline, and report its speed")
    add_dataset_arguments(parser)
    parser.add_argument("--batch-size", type=int, default=16, metavar="N", help="(default: 16)")
    parser.add_argument("--size", type=int, default=800, metavar="PIXELS", help="shorter side (default: 800)")
    parser.add_argument(
        "--max-size", type=int, default=1333, metavar="PIXELS", help="longer side (default: 1333)"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="(default: one for each core, up to 16)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    parser.add_argument("--on-error", choices=["raise", "skip"], default="raise", help="(default: raise)")
    parser.add_argument(
        "--preview", metavar="OUT.png", help="draw the first batch, with its boxes or semantic masks"
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from onecopy import vision
    from onecopy._cli.preview import save_preview

    started = time.perf_counter()
    contents = detect(request_of(options, needs_images=True)).read()
    dataset = vision._Source(contents)
    opening = time.perf_counter() - started
    if not dataset:
        raise InputError(f"{options.annotations}: it has no images, so there is nothing to load.")
    pipeline = vision.Pipeline(
        dataset,
        [vision.ResizeShortestEdge(options.size, max_size=options.max_size), vision.RandomFlip()],
        batch_size=options.batch_size,
        shuffle=True,
        seed=options.seed,
        world_size=1,
        threads=options.threads,
        output="numpy",
        on_error=options.on_error,
    )
    print(
        f"Dataset   {len(dataset):,} images, {len(dataset.categories)} categories, opened in {opening:.3f} s"
    )
    if options.preview:
        # A batch of its own, so that a bad path fails now and the drawing is not timed.
        save_preview(next(iter(pipeline)), contents, options.preview)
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
    skipped = len(dataset) - images
    print(f"Epoch     {images:,} images and {boxes:,} boxes in {seconds:.2f} s; {skipped} skipped")
    setting = f"threads: {pipeline._capacity.threads}, {_core.simd_level()}"
    print(f"Speed     {images / seconds:,.0f} images/s ({setting})")
    print(f"CPU time  {1000 * cpu_seconds / images:.2f} ms per image")
    print(
        f"Memory    {private} private, {peak} resident at peak; "
        f"annotations {format_size(dataset._store.size)}, once per machine"
    )
