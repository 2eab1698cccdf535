"""How every command is told of a data set."""

import argparse

from onecopy._formats import Request

PATH_HELP = "an annotation file, a data.yaml or a data set's folder, in any format that onecopy reads"


def add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("annotations", metavar="ANNOTATIONS", help=PATH_HELP)
    parser.add_argument(
        "images",
        nargs="?",
        metavar="IMAGES",
        help="the folder, URL or archives that file names are relative to, if the format does not say",
    )
    add_dataset_options(parser)


def add_dataset_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to read the data set")
    group.add_argument("--split", metavar="NAME", help="such as train or val")
    group.add_argument(
        "--masks", metavar="FOLDER", help="of semantic masks, if the path is that of their images"
    )
    group.add_argument(
        "--binary",
        action=argparse.BooleanOptionalAction,
        help="whether black and white masks have the object in white, or their values are the labels",
    )
    group.add_argument(
        "--classes", metavar="FILE", help="that lists the classes of YOLO, Pascal VOC or masks"
    )
    group.add_argument(
        "--exif",
        choices=["apply", "ignore"],
        default="apply",
        help="whether to turn images upright (default: apply)",
    )
    group.add_argument(
        "--allow-pickle", action="store_true", help="load an OpenMMLab pickle, which can run any code"
    )


def request_of(options: argparse.Namespace, *, needs_images: bool) -> Request:
    return Request(
        path=options.annotations,
        images=getattr(options, "images", None),
        format_name=None if options.masks is None else "semantic",
        split=options.split,
        masks=options.masks,
        classes=options.classes,
        label_rule=None if options.binary is None else "binary" if options.binary else "as_stored",
        applies_exif=options.exif == "apply",
        allows_pickle=options.allow_pickle,
        needs_images=needs_images,
    )
