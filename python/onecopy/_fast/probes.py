"""Small made-up images with labels, on which a framework's steps are tried beside ours."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

KEYPOINTS = 17
CLASSES = 3
_SIDE = 72
_ORIENTATION = 0x0112
_XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'

Box = tuple[float, float, float, float]


class _Layout(NamedTuple):
    height: float  # against the shortest side of all
    width: float
    form: str
    boxes: tuple[Box, ...]  # as shares of the sides


_EDGES = (0, 0, 0.43, 0.37), (0.52, 0.46, 1, 1), (0.13, 0.55, 0.41, 0.87)
_SPREAD = (0.07, 0.11, 0.38, 0.52), (0.3, 0.35, 0.82, 0.77), (0.66, 0.06, 0.93, 0.29), (0.1, 0.8, 0.16, 0.85)
_THIN = (0.06, 0.21, 0.94, 0.27), (0.71, 0.33, 0.76, 0.96), (0.2, 0.45, 0.55, 0.9)
_LAYOUTS = (
    _Layout(1.02, 1.38, "jpeg", _EDGES),
    _Layout(1.57, 1.01, "png", _SPREAD),
    _Layout(1.21, 1.21, "jpeg", ((0, 0, 1, 1), (0.31, 0.27, 0.64, 0.58))),
    _Layout(1.13, 1.49, "turned", _THIN),
    _Layout(1.0, 2.63, "alpha", _SPREAD[::-1]),
    _Layout(1.43, 1.09, "grey", ()),
    _Layout(1.11, 1.33, "xmp", _EDGES[::-1]),
    _Layout(2.19, 1.27, "png", _SPREAD[1:2]),
)


@dataclass(frozen=True, kw_only=True)
class ProbeInstance:
    """Its coordinates are in pixels of the upright image. Its polygon touches every side of its box."""

    box: Box  # left, top, right and bottom
    label: int
    polygon: NDArray[np.float64]  # (points, 2)
    keypoints: NDArray[np.float64]  # (KEYPOINTS, 3), with COCO's visibility
    is_crowd: bool
    has_empty_mask: bool  # its polygon covers no pixel, for a table that wants one such


@dataclass(frozen=True, kw_only=True)
class Probe:
    """This is one image. Its sides are those of the image once it is turned as its EXIF data says."""

    path: str
    height: int
    width: int
    instances: tuple[ProbeInstance, ...]
    is_disputed: bool = False  # libraries turn it differently, so the threads may leave it to the framework

    def label_map(self) -> NDArray[np.uint8]:
        """Returns a semantic mask, with 0 around the boxes and 255 in the crowds."""
        labels = np.zeros((self.height, self.width), np.uint8)
        for each in self.instances:
            left, top, right, bottom = map(round, each.box)
            labels[top:bottom, left:right] = 255 if each.is_crowd else each.label + 1
        return labels


def _pixels(height: int, width: int, generator: np.random.Generator) -> NDArray[np.uint8]:
    """Returns waves of every hue and level, with some edges, so that any shift or change of colour shows."""
    y, x = np.mgrid[:height, :width].astype(np.float32)
    planes = []
    for _ in range(3):
        down, across, phase, fine = generator.uniform([-6, -6, 0, 0.3], [6, 6, 6, 0.7])
        wave = 105 * np.sin(down * y / height + across * x / width + phase)
        planes.append(
            128 + wave + 16 * np.sin(fine * x) * np.cos(0.8 * fine * y) + 14 * ((x // 11 + y // 13) % 2)
        )
    gain, offset = generator.uniform([0.7, 0], [1.05, 25])
    return np.array(np.clip(np.stack(planes, -1) * gain + offset, 0, 255), np.uint8)


def _write(path: str, form: str, pixels: NDArray[np.uint8]) -> None:
    from PIL import Image

    image = Image.fromarray(pixels)
    if form == "turned":
        exif = Image.Exif()
        exif[_ORIENTATION] = 6
        image.rotate(90, expand=True).save(path, quality=95, exif=exif)
    elif form == "xmp":
        image.save(path, quality=95, xmp=_XMP)
    elif form == "alpha":
        Image.fromarray(np.dstack([pixels, pixels[::-1, :, 0]])).save(path, compress_level=0)
    else:
        (image.convert("L") if form == "grey" else image).save(path, quality=95, compress_level=0)


def _instance(box: NDArray[np.float64], number: int, generator: np.random.Generator) -> ProbeInstance:
    a, b, c, d = generator.uniform(0.2, 0.8, 4)
    outline = np.array([(a, 0), (1, b), (0.7, 0.7), (c, 1), (0, d)])
    corner, sides = box[:2], box[2:] - box[:2]
    visibility = np.arange(number, number + KEYPOINTS) % 3
    points = (corner + generator.uniform(0.02, 0.98, (KEYPOINTS, 2)) * sides) * (visibility[:, None] > 0)
    left, top, right, bottom = box.tolist()
    return ProbeInstance(
        box=(left, top, right, bottom),
        label=number % CLASSES,
        polygon=corner + outline * sides,
        keypoints=np.column_stack([points, visibility]),
        is_crowd=number % 7 == 5,
        has_empty_mask=number % 11 == 6,
    )


class Probes(Sequence[Probe]):
    """They have odd sizes, boxes at the edges, thin boxes and none, and files with an orientation."""

    def __init__(
        self, folder: str, side: int = _SIDE, made: "dict[int, Probes] | None" = None, first_label: int = 0
    ) -> None:
        """With a `first_label`, each instance that every table takes has a class of its own, from that on."""
        self._first_label, self.label_count = first_label, 0
        self.folder, self._side, self._made = folder, side, {} if made is None else made
        self._made[side] = self
        generator, number = np.random.default_rng(0), 0
        self._probes = []
        for at, layout in enumerate(_LAYOUTS):
            height, width = round(layout.height * side), round(layout.width * side)
            ending = "png" if layout.form in ("png", "alpha") else "jpg"
            path = os.path.join(folder, f"{side}-{at}.{ending}")
            _write(path, layout.form, _pixels(height, width, generator))
            boxes = (np.array(box) * [width, height, width, height] for box in layout.boxes)
            instances = tuple(_instance(box, each, generator) for each, box in enumerate(boxes, number))
            number += len(instances)
            if layout.form != "xmp":
                instances = tuple(map(self._labelled, instances))
            self._probes.append(
                Probe(
                    path=path,
                    height=height,
                    width=width,
                    instances=instances,
                    is_disputed=layout.form == "xmp",
                )
            )

    def _labelled(self, instance: ProbeInstance) -> ProbeInstance:
        if instance.is_crowd or instance.has_empty_mask:
            return instance
        self.label_count += 1
        return (
            replace(instance, label=self._first_label + self.label_count - 1)
            if self._first_label
            else instance
        )

    def at_least(self, side: int) -> "Probes":
        """Returns the same images, with no side shorter than that."""
        side = max(side, self._side)
        return self._made.get(side) or Probes(self.folder, side, self._made, self._first_label)

    def __len__(self) -> int:
        return len(self._probes)

    @overload
    def __getitem__(self, at: int) -> Probe: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Probe]: ...
    def __getitem__(self, at: int | slice) -> Probe | Sequence[Probe]:
        return self._probes[at]
