"""The faults that `onecopy check` knows, and a tally of them."""

from collections.abc import Callable, Sequence
from typing import Any

from onecopy._diagnose.findings import Finding

_MAX_PLACES = 1000
_FIX_BOX = "Write each box as [x, y, width, height] in pixels, not as corners or fractions."
_FIX_MASK = "Export those masks again, or remove their annotations."
_FIX_FILE = "Download or copy those files again, or remove their images from the annotations."
_FIX_SIZE = "Correct the width and height, and check that the boxes were drawn on the image as it is now."
# Errors stop or spoil training. Warnings are what frameworks drop or mend in silence.
KINDS = {
    "malformed-record": (
        "error",
        "a record lacks a field, or has one of the wrong type",
        "Correct those records.",
    ),
    "duplicate-id": ("error", "an id repeats an earlier one", "Give each record its own id."),
    "dangling-id": (
        "error",
        "an id refers to no record",
        'Add what is missing, or remove what refers to it. 7 and "7" differ.',
    ),
    "malformed-box": ("error", "a box is not 4 finite numbers", _FIX_BOX),
    "negative-box": ("error", "a box has a negative side", _FIX_BOX),
    "box-outside-image": ("error", "a box lies wholly outside its image", _FIX_BOX),
    "empty-box": ("warning", "a box has no area", "Remove the annotations with empty boxes."),
    "box-past-edge": ("warning", "a box reaches past its image's edge", "Clip the boxes to their images."),
    "no-box": ("warning", "an annotation has no box, where others have", _FIX_BOX),
    "malformed-polygon": (
        "error",
        "a segmentation is not lists of x, y pairs",
        "Write polygons as [[x1, y1, x2, y2, ...]].",
    ),
    "degenerate-polygon": ("warning", "a polygon has fewer than 3 corners, or no area", _FIX_MASK),
    "no-segmentation": ("warning", "an annotation has no mask, where others have", _FIX_MASK),
    "bad-rle": ("error", "an RLE mask's counts or size do not fit its image", _FIX_MASK),
    "missing-file": (
        "error",
        "a file is missing",
        "Check that the folder is the one that the names are relative to.",
    ),
    "damaged-file": ("error", "a file is cut short, damaged or no image", _FIX_FILE),
    "misnamed-file": (
        "warning",
        "a file's name and its format disagree",
        "Convert misnamed files, if a tool goes by their names.",
    ),
    "unsupported-file": (
        "warning",
        "Pillow reads an image that vision.Pipeline refuses",
        "For the pipeline, save those as still JPEG or PNG images.",
    ),
    "wrong-size": ("error", "an image's size is not the annotations'", _FIX_SIZE),
    "exif-rotation": (
        "warning",
        "an image has an EXIF rotation, which detectron2 and mmdetection apply and torchvision does not",
        "Save rotated images upright, without the tag, so that every loader sees the same pixels.",
    ),
}


class Tally:
    def __init__(self) -> None:
        self._findings: dict[str, Finding] = {}

    def add_rows(self, kind: str, rows: Sequence[int], describe: Callable[[int], dict[str, Any]]) -> None:
        """All are counted, and the first thousand are described."""
        if len(rows):
            severity, message, fix = KINDS[kind]
            finding = self._findings.setdefault(kind, Finding(severity, kind, message, fix, 0))
            finding.count += len(rows)
            finding.places += map(describe, rows[: _MAX_PLACES - len(finding.places)])

    def add(self, kind: str, place: dict[str, Any]) -> None:
        self.add_rows(kind, [0], lambda _: place)

    def findings(self) -> list[Finding]:
        return [self._findings[kind] for kind in KINDS if kind in self._findings]
