"""Datasets of images with instances: `Detection`, and `Video` for CocoVID."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Literal, Protocol

from onecopy._datasets.reference_frames import ReferenceSampler
from onecopy._errors import ArgumentTypeError, InputError, checked_choice, checked_integer
from onecopy._formats import Contents, Request, Task, coco, detect, read_coco_object
from onecopy._storage import Location, shown
from onecopy.vision._arguments import applies_exif
from onecopy.vision._source import Classes, Path, Source, checked_classes, folder_or_storage


class CocoObject(Protocol):
    """A `COCO`, `LVIS` or `CocoVID`, ours or the library's own."""

    @property
    def dataset(self) -> Mapping[str, Any]: ...


class Detection(Source):
    """Images with boxes, and perhaps masks, keypoints or oriented boxes, with one copy per machine.

    The format is detected: COCO, LVIS, CocoVID, YOLO, Pascal VOC or KITTI. `dataset[i]` is a fresh copy of
    the i-th image's record, with its instances under "annotations".

    Args:
        annotations: A JSON file or its URL, a `data.yaml` or `obj.data`, or a data set's folder. Or a `COCO`,
            `LVIS` or `CocoVID` object, which is read with the edits made to it so far.
        images: The folder that file names are relative to. Leave it out where the format says where the
            images are, or where they lie beside a JSON file, as in COCO's own layout. With a JSON file or an
            object it may also be a URL, a zip, a tar, or a list or pattern of shards.
        split: Such as "val", where the data set has splits. The default is the one for training.
        classes: For YOLO and Pascal VOC, in place of the data set's own list: the names in the order of
            their labels, or a file with one on each line.
        exif: "apply" turns each image upright by its EXIF orientation, as viewers and most labelling tools
            show it. Pass "ignore" if the boxes were drawn on the pixels as stored.

    Raises:
        onecopy.Error: If the format is unknown, a file cannot be read, or the images cannot be found.

    Examples:
        >>> train = vision.Detection("coco8/data.yaml", split="train")
        >>> val = vision.Detection("annotations/instances_val2017.json", "val2017")
    """

    _is_of_a_file = True

    def __init__(
        self,
        annotations: Path | CocoObject,
        images: Location | None = None,
        *,
        split: str | None = None,
        classes: Classes | None = None,
        exif: Literal["apply", "ignore"] = "apply",
    ) -> None:
        is_upright = applies_exif(exif)
        fix = "Give the annotation file first, and then the folder that its file names are relative to."
        folder, storage = (None, None) if images is None else folder_or_storage(images, fix)
        if isinstance(annotations, str | bytes | os.PathLike):
            request = Request(
                path=os.fsdecode(annotations),
                images=folder,
                storage=storage,
                split=split,
                classes=checked_classes(classes),
                applies_exif=is_upright,
            )
            contents = self._read(request)
        elif images is None or split is not None or classes is not None:
            raise ArgumentTypeError(
                f"annotations is a {type(annotations).__name__} and no path, so give images, and neither "
                "split nor classes. For a list of records, use vision.Records."
            )
        else:
            self._is_of_a_file = False
            contents = read_coco_object(annotations, folder or "/").with_storage(storage)
            contents = dataclasses.replace(contents, applies_exif=is_upright)
        super().__init__(contents)

    def _read(self, request: Request) -> Contents:
        found = detect(request)
        if found.format.name == "packed_classes":
            raise InputError(
                f"{shown(request.path)}: expected annotations, found an archive or a folder in a bucket. "
                "Give a COCO file first and this after it, or unpack it."
            )
        if found.format.task is not Task.DETECTION:
            raise InputError(
                f"{shown(request.path)}: this is {found.format.description}, with no 2-D boxes. Read it with "
                f"vision.{found.format.task.value}."
            )
        return found.read()

    def _has_categories_in_its_store(self) -> bool:
        return self._is_of_a_file and self._store.root.is_dict

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._has_categories_in_its_store():  # LVIS's would make the pickle large
            state["_contents"] = dataclasses.replace(self._contents, categories=[])
        return state

    def _attach(self) -> None:
        if self._has_categories_in_its_store() and not self._categories:
            categories = coco.in_label_order(coco.listed_categories(self._store, self._name))
            self._contents = dataclasses.replace(self._contents, categories=categories)
        super()._attach()

    def _contents_of_first_release(self, state: dict[str, Any]) -> Contents:
        old = super()._contents_of_first_release(state)
        tables = coco.contents_of(old.store, old.name, None).coco_tables if old.store.root.is_dict else None
        return dataclasses.replace(
            old, coco_tables=tables, ids_are_labels=False, keypoint_shift=coco.KEYPOINT_SHIFT
        )


class Video(Detection):
    """CocoVID annotations. A sample is a key frame and then its reference frames, under one transform.

    The references come in frame order, and the key frame is repeated where there are too few. A frame whose
    `is_vid_train_frame` is false is never a key frame.

    Args:
        annotations: A CocoVID file, or a `CocoVID` object, which is read with the edits made to it so far.
        images: The folder, URL or archives with the images. Leave it out if they lie beside the file.
        references: How many reference frames a sample has.
        frame_range: How far from the key frame they may be: one number for both sides, or a pair such as
            (-9, 0).
        method: With "bilateral_uniform" half come from each side, and with "uniform" any from either.
        key_as_reference: Whether the key frame may be drawn as a reference.
        exif: "apply" turns each image upright by its EXIF orientation, and "ignore" leaves it as stored.

    Raises:
        onecopy.Error: If an argument is out of range, or the file cannot be read as CocoVID.
    """

    def __init__(
        self,
        annotations: Path | CocoObject,
        images: Location | None = None,
        *,
        references: int = 2,
        frame_range: int | tuple[int, int] = 9,
        method: Literal["uniform", "bilateral_uniform"] = "bilateral_uniform",
        key_as_reference: bool = False,
        exif: Literal["apply", "ignore"] = "apply",
    ) -> None:
        is_bilateral = checked_choice("method", method, "uniform", "bilateral_uniform") != "uniform"
        count = checked_integer("references", references, 0, 1024)
        if is_bilateral and count % 2:
            raise InputError(
                f"references must be even for bilateral_uniform, not {count}. Or pass method='uniform'."
            )
        window = ReferenceSampler.checked(frame_range, 1, count, False, method)
        before, leaves_key_out = min(window.before, 2**31 - 1), not key_as_reference
        self._references = (count, before, window.after, is_bilateral, leaves_key_out)
        self._views = 1 + count
        super().__init__(annotations, images, exif=exif)

    def _read(self, request: Request) -> Contents:
        found = detect(request)
        if found.format.name != "coco":
            raise InputError(
                f"{shown(request.path)}: this is {found.format.description}, with no videos. Give a CocoVID "
                "file."
            )
        return found.read()

    def _attach(self) -> None:
        super()._attach()
        self._native.set_references(*self._references)
