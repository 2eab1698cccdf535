"""The images and label files of one split: listed, checked for changes and read in native threads."""

import os
import re
from dataclasses import dataclass

from onecopy import _core
from onecopy._cache import Scan
from onecopy._errors import InputError
from onecopy._formats.folders import extension_of, left_out_note
from onecopy._formats.yolo.description import KeypointShape
from onecopy._formats.yolo.paths import label_folder_of, listed_images
from onecopy._images import SUFFIXES
from onecopy._os.resources import usable_cores
from onecopy._progress import progress_bar

# Ultralytics also takes these. As faults they are reported, where otherwise they would go unseen.
_EXTENSIONS = sorted(map(os.fsencode, SUFFIXES | {".dng", ".heic", ".heif"}))
# Text files that lie among labels and are none.
_NOT_LABELS = re.compile(
    rb"(readme.*|licen[sc]e|.*classes|class_names|labels|train|val|valid|test)\.txt", re.I
)


def _threads() -> int:
    """More than the cores, since they mostly wait when the files are not in memory."""
    return min(2 * usable_cores(), 16)


@dataclass(frozen=True, kw_only=True)
class SplitFiles:
    entries: list[str]  # absolute: folders, lists of images, or images
    roots: list[str]  # where to look for what a list names
    mirror: tuple[str, str] | None

    def scan(self) -> Scan:
        listing = self._list()
        digest, last_change = listing.fingerprint(_threads())
        unpaired = [
            os.fsdecode(path)
            for path in listing.unpaired_labels()
            if not _NOT_LABELS.fullmatch(os.path.basename(path))
        ]
        notes = left_out_note(unpaired, "label file", "want of an image")
        # Where a list names the images, "" stands for all of them.
        for folder in list(filter(os.path.isdir, self.entries)) or [""]:
            if listing.has_labels_under(os.fsencode(folder)):
                continue
            where = f" in {folder}" if folder else ""
            notes.append(
                f"No image{where} has a label file, so all count as backgrounds. The labels of "
                "images/a.jpg belong in labels/a.txt, or beside it."
            )
        return Scan(digest.hex(), last_change, notes)

    def write_store(
        self, descriptor: int, name: bytes, *, image_folder: str, keypoints: KeypointShape, applies_exif: bool
    ) -> None:
        listing = self._list()
        title = f"Reading the labels of {os.path.basename(self.entries[0])}"
        with progress_bar(title, len(listing), delay=0.5) as show:
            listing.write_store(
                descriptor,
                name,
                image_folder=os.fsencode(image_folder),
                keypoints=keypoints.points,
                has_visibility=keypoints.has_visibility,
                applies_exif=applies_exif,
                threads=_threads(),
                on_progress=show,
            )

    def _list(self) -> _core.YoloListing:
        folders, images = [], []
        for entry in self.entries:
            if os.path.isdir(entry):
                folders.append(entry)
            elif extension_of(entry) in SUFFIXES:
                images.append(entry)
            else:
                images += listed_images(entry, self.roots)
        listing = _core.list_yolo_samples(
            folders=map(os.fsencode, folders),
            files=map(os.fsencode, images),
            extensions=_EXTENSIONS,
            label_folder_of=lambda folder: os.fsencode(label_folder_of(os.fsdecode(folder), self.mirror)),
            threads=_threads(),
        )
        if not len(listing):
            raise InputError(
                f"{self.entries[0]}: expected images, found none. Put them there, or name the folder that "
                "has them."
            )
        return listing
