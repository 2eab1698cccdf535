"""The images and label files of one split: listed, checked for changes and read in native threads."""

import os
import re
from dataclasses import dataclass

from onecopy import _core
from onecopy._cache import Scan
from onecopy._errors import InputError
from onecopy._formats.contents import OTHER_FORMATS
from onecopy._formats.folders import extension_of, files_under, left_out_note, without_extension
from onecopy._formats.image_sets import ImageSet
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
# How a scan's note starts if it tells of images without labels.
UNLABELLED = "No image"


def _threads() -> int:
    """More than the cores, since they mostly wait when the files are not in memory."""
    return min(2 * usable_cores(), 16)


@dataclass(frozen=True, kw_only=True)
class SplitFiles:
    entries: list[str]  # absolute: folders, lists of images, or images
    roots: list[str]  # where to look for what a list names
    mirror: tuple[str, str] | None
    image_set: ImageSet | None  # which chooses from the only entry

    def scan(self) -> Scan:
        listing = self._list()
        digest, last_change = listing.fingerprint(_threads())
        unpaired = [
            os.fsdecode(path)
            for path in listing.unpaired_labels()
            if not _NOT_LABELS.fullmatch(os.path.basename(path))
        ]
        self._refuse_misnamed(unpaired)
        notes = left_out_note(unpaired, "label file", "want of an image")
        # Where a list names the images, "" stands for all of them.
        for folder in list(filter(os.path.isdir, self.entries)) or [""]:
            if listing.has_labels_under(os.fsencode(folder)):
                continue
            where = f" in {folder}" if folder else ""
            notes.append(
                f"{UNLABELLED}{where} has a label file. The labels of images/a.jpg belong in labels/a.txt, "
                f"or beside it. If all are backgrounds, give one an empty file. {OTHER_FORMATS}"
            )
        return Scan(digest.hex(), last_change, notes)

    def _refuse_misnamed(self, unpaired: list[str]) -> None:
        """With its labels in A.txt or a.jpg.txt, a.jpg would pass for a background."""
        if not unpaired:
            return
        meant = {without_extension(path).lower().rstrip(): path for path in unpaired}
        for folder in filter(os.path.isdir, self.entries):
            labels = label_folder_of(folder, self.mirror)
            for name in files_under(folder, SUFFIXES):
                stem = f"{labels}/{without_extension(name)}"
                label = meant.get(stem.lower()) or meant.get(f"{labels}/{name}".lower())
                if label and not os.path.exists(f"{stem}.txt"):
                    raise InputError(
                        f"{label}: it is named almost as the labels of {name}, which has none. Rename it to "
                        f"{os.path.basename(stem)}.txt."
                    )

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
        folders: list[str] = []
        images: list[str] = []
        for entry in self.entries:
            if self.image_set:
                by_stem = {without_extension(name): name for name in files_under(entry, SUFFIXES)}
                stems = self.image_set.stems(by_stem) if by_stem else []
                images += (f"{entry}/{by_stem.get(stem, stem)}" for stem in stems)
            elif os.path.isdir(entry):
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
