"""The faults that `onecopy check` knows, and a tally of them."""

import itertools
from collections.abc import Iterable
from typing import Any

from onecopy._diagnose.findings import Finding

MAX_PLACES = 1000
_FIX_BOX = (
    "In COCO, write each box as [x, y, width, height] in pixels. In other formats, correct those boxes."
)
_FIX_MASK = "Export those masks again, or remove their annotations."
_FIX_FILE = "Download or copy those files again, or remove them from the data set."
_FIX_SIZE = "Correct the width and height, and check that the labels were drawn on the image as it is now."

# Each kind has what it means, and its fix. Errors stop or spoil training.
_ERRORS = {
    "malformed-record": ("a record or a line cannot be read", "Correct those records."),
    "duplicate-id": ("an id repeats an earlier one", "Give each record its own id."),
    "dangling-id": (
        "an id refers to no record or class",
        "Add what is missing, or remove what refers to it.",
    ),
    "malformed-box": ("a box is not 4 finite numbers", _FIX_BOX),
    "negative-box": ("a box has a negative side", _FIX_BOX),
    "box-outside-image": ("a box lies wholly outside its image", _FIX_BOX),
    "fractional-boxes": ("no box reaches past the first pixel, as if they were fractions", _FIX_BOX),
    "bad-3d-box": (
        "a 3-D box has a number that is not finite, or a side of 0 or less",
        "Correct or remove those boxes in their frames' labels.",
    ),
    "mostly-crowds": (
        "most annotations are crowds or marked difficult, which training leaves out",
        "If they are single objects, set iscrowd to 0: CVAT marks every brush mask as a crowd.",
    ),
    "malformed-polygon": (
        "a segmentation is not lists of x, y pairs",
        "Write polygons as [[x1, y1, x2, y2, ...]].",
    ),
    "bad-rle": ("an RLE mask's counts or size do not fit its image", _FIX_MASK),
    "malformed-keypoints": (
        "keypoints do not fit their category",
        "Give x, y and a visibility for each keypoint that the category names.",
    ),
    "missing-file": ("a file is missing", "Check that the folder is the one that the names are relative to."),
    "damaged-file": ("a file is cut short, damaged or of another kind", _FIX_FILE),
    "wrong-size": ("an image's size is not that of its annotations or its mask", _FIX_SIZE),
    "left-out": (
        "some images or labels would go unused",
        "Correct what is named, or pass on_error='skip' to train without them.",
    ),
    "broken-split": ("a split cannot be read, and was not checked", "Correct what is named."),
    "split-overlap": (
        "an image for training is also in a split for validation or testing",
        "List each image in one split.",
    ),
}
# What the pipeline or a framework drops or mends.
_WARNINGS = {
    "mixed-ids": (
        'an id is a number in one place and text in another. onecopy.vision takes 7 and "7" for the same, '
        "but pycocotools does not, and loses those records",
        "Write each id the same way everywhere.",
    ),
    "nonstandard-value": (
        "a number is in quotes, a size is negative or a polygon is one flat list. onecopy.vision reads it, "
        "but other libraries may not",
        "Write numbers without quotes, true sizes, and polygons as [[x1, y1, x2, y2, ...]].",
    ),
    "empty-box": ("a box has no area", "Remove the annotations with empty boxes."),
    "box-past-edge": ("a box reaches past its image's edge", "Clip the boxes to their images."),
    "no-box": ("an annotation has no box, where others have", _FIX_BOX),
    "degenerate-polygon": ("a polygon has fewer than 3 corners, or no area", _FIX_MASK),
    "empty-mask": ("a mask covers no pixel of its image", _FIX_MASK),
    "no-segmentation": ("an annotation has no mask, where others have", _FIX_MASK),
    "unknown-label": (
        "a semantic mask has a value that is no class",
        "Complete the list of classes, or write 255 for pixels to ignore.",
    ),
    "damaged-pixels": ("an image loads, but some of its pixels may be wrong", _FIX_FILE),
    "misnamed-file": (
        "a file's name and its format disagree",
        "Convert misnamed files, if a tool goes by their names.",
    ),
    "exif-rotation": (
        "an image has an EXIF rotation, which detectron2 and mmdetection apply and torchvision does not",
        "Save rotated images upright, without the tag, so that every loader sees the same pixels.",
    ),
    "empty-point-file": ("a point file has no points", "Download or copy those point files again."),
    "no-point-files": (
        "all point files of a sensor are missing, which training on the other sensors does not mind",
        "To train on points, extract them, or give the data set's root after the annotations.",
    ),
    "unreadable-split": (
        "a split's files are not there, and it was not checked",
        "Put its files there, or stop listing it.",
    ),
    "note": ("the data set is not read quite as it is written", "See that each note is what you meant."),
}
KINDS = {
    **{kind: ("error", *texts) for kind, texts in _ERRORS.items()},
    **{kind: ("warning", *texts) for kind, texts in _WARNINGS.items()},
}


class Tally:
    def __init__(self) -> None:
        self._findings: dict[str, Finding] = {}
        self.has_seen_images = False

    def add_many(self, kind: str, count: int, places: Iterable[dict[str, Any]]) -> None:
        """All are counted, and the first thousand places are kept."""
        if count:
            severity, message, fix = KINDS[kind]
            finding = self._findings.setdefault(kind, Finding(severity, kind, message, fix, 0))
            finding.count += count
            finding.places += itertools.islice(places, MAX_PLACES - len(finding.places))

    def add(self, kind: str, place: dict[str, Any]) -> None:
        self.add_many(kind, 1, [place])

    def findings(self) -> list[Finding]:
        return [self._findings[kind] for kind in KINDS if kind in self._findings]
