"""Measures onecopy beside its peers, and prints each figure with its target."""

import argparse
import os
import tempfile
from pathlib import Path

import annotations_rows
import augment_rows
import cache_rows
import coco_rows
import diagnose_rows
import fast_rows
import framework_rows
import gpu_host_rows
import image_rows
import inherited_rows
import large_photo_rows
import learning_rows
import lidar_rows
import loader_rows
import mask_rows
import nuscenes_rows
import profile_rows
import recorded_kernels
import resize_rows
import startup_rows
import step_rows
import stock_rows
import storage_rows
import tenfold_rows
import training_rows
import video_rows
import yolo_rows
from harness import print_table
from photo_sets import repeat_photos, write_sets

_IMAGES_PER_EPOCH = 800
_DISTINCT_FILES = 5000


def _measure_on_distinct_files(options: argparse.Namespace, photos: tuple[str, str], scratch: str) -> None:
    """There are so many that no processor's cache holds them, and that a mosaic's start counts for little."""
    longer = repeat_photos(Path(options.photos[0]), Path(scratch, "longer.json"), _DISTINCT_FILES)
    files = cache_rows.write_distinct_files(longer, photos[1], Path(scratch, "distinct"))
    write_sets(*files, trainer_sets := Path(scratch, "trainers"))
    if options.recipes:
        print_table(augment_rows.measure(trainer_sets))
        print_table(step_rows.measure(*photos))
    if options.pixels:
        rows = [*cache_rows.detection_rows(files, photos), cache_rows.memory_row(files)]
        print_table(
            [*rows, cache_rows.ultralytics_row(trainer_sets), *large_photo_rows.measure(photos[1], scratch)]
        )
    if options.fast:
        print_table(fast_rows.measure(trainer_sets))
    if options.storage:
        print_table([*storage_rows.archive_rows(files, scratch), storage_rows.s3_row(files, scratch)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--annotations", type=os.path.abspath, help="a COCO file the size of train2017")
    parser.add_argument("--coco", type=os.path.abspath, help="such a file, to measure onecopy.COCO on")
    parser.add_argument("--tenfold", type=os.path.abspath, help="another, ten times that size")
    parser.add_argument("--video", type=os.path.abspath, help="a CocoVID file the size of ImageNet VID")
    parser.add_argument("--nuscenes", type=os.path.abspath, help="a folder with v1.0-trainval in it")
    parser.add_argument(
        "--photos", type=os.path.abspath, nargs=2, metavar=("JSON", "FOLDER"), help="real photos"
    )
    parser.add_argument("--frameworks", type=os.path.abspath, help="a COCO file a quarter of that size")
    parser.add_argument(
        "--diagnostics",
        type=os.path.abspath,
        nargs=2,
        metavar=("FULL", "QUARTER"),
        help="two COCO files; needs --photos",
    )
    parser.add_argument("--yolo", type=os.path.abspath, help="a COCO file to rewrite as YOLO; needs --photos")
    parser.add_argument("--pipeline", action="store_true", help="measure the image pipeline; needs --photos")
    parser.add_argument("--recipes", action="store_true", help="beside the trainers' loaders; needs --photos")
    parser.add_argument(
        "--pixels", action="store_true", help="the pixel cache and large photos; needs --photos"
    )
    parser.add_argument("--storage", action="store_true", help="archives and S3; needs --photos")
    parser.add_argument("--fast", action="store_true", help="`onecopy run --fast`; needs --photos")
    parser.add_argument(
        "--lidar", type=os.path.abspath, metavar="FOLDER", help="`--fast` on mmdetection3d, from real frames"
    )
    parser.add_argument("--kernels", action="store_true", help="each recorded operation; needs --photos")
    parser.add_argument("--training", action="store_true", help="whole training steps; needs --photos")
    parser.add_argument("--gpu", action="store_true", help="what `--gpu` costs the host; needs --photos")
    parser.add_argument("--beside", type=os.path.abspath, metavar="CHECKOUT", help="another, for --training")
    parser.add_argument("--learning", action="store_true", help="train small models, plain and with --fast")
    parser.add_argument("--loader", action="store_true", help="measure onecopy.DataLoader too")
    parser.add_argument("--stock", action="store_true", help="the frameworks' own loaders; needs --photos")
    parser.add_argument(
        "--run",
        action="store_true",
        help="start-up under `onecopy run`, inherited lists, and `onecopy profile`",
    )
    options = parser.parse_args()
    if not any(vars(options).values()):
        parser.error("give one or more of the options")
    for name in (
        "diagnostics",
        "fast",
        "gpu",
        "kernels",
        "pipeline",
        "pixels",
        "recipes",
        "stock",
        "storage",
        "training",
        "yolo",
    ):
        if getattr(options, name) and not options.photos:
            parser.error(f"--{name} needs --photos")
    if options.tenfold and not options.annotations:
        parser.error("--tenfold needs --annotations")
    if options.beside and not options.training:
        parser.error("--beside needs --training")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONECOPY_CACHE"] = scratch
        photos = None
        if options.annotations:
            print_table(annotations_rows.measure(options.annotations))
        if options.tenfold:
            print_table(tenfold_rows.measure(options.annotations, options.tenfold))
        if options.coco:
            print_table(coco_rows.measure(options.coco, scratch))
        if options.video:
            print_table(video_rows.measure(options.video))
        if options.nuscenes:
            print_table(nuscenes_rows.measure(options.nuscenes))
        if options.frameworks:
            print_table(framework_rows.measure(options.frameworks, scratch))
        if options.photos:
            photos = (
                repeat_photos(Path(options.photos[0]), Path(scratch, "photos.json"), _IMAGES_PER_EPOCH),
                options.photos[1],
            )
            if options.pipeline:
                print_table(image_rows.measure(*photos, scratch))
                print_table(
                    [
                        *mask_rows.measure(*photos),
                        *resize_rows.measure(*photos),
                        *image_rows.measure_memory(*photos),
                    ]
                )
            if options.recipes or options.pixels or options.fast or options.storage:
                _measure_on_distinct_files(options, photos, scratch)
            if options.kernels:
                print_table(recorded_kernels.measure(*photos))
            if options.training:
                training_rows.print_tables(options.photos, Path(scratch, "training"), options.beside)
            if options.gpu:
                print_table(gpu_host_rows.measure(options.photos, Path(scratch, "gpu")))
            if options.yolo:
                print_table(yolo_rows.measure(options.yolo, options.photos[1], scratch))
            if options.stock:
                print_table(stock_rows.measure(photos))
            if options.diagnostics:
                print_table(diagnose_rows.measure(options.diagnostics[0], options.diagnostics[1], photos))
        if options.lidar:
            print_table(lidar_rows.measure(Path(options.lidar), Path(scratch, "lidar")))
        if options.learning:
            print_table(learning_rows.measure(scratch))
        if options.run:
            print_table([*startup_rows.measure(), *inherited_rows.measure(), *profile_rows.measure()])
        if options.loader:
            print_table(loader_rows.measure(photos))


if __name__ == "__main__":
    main()
