"""Makes the copies of RF-DETR's dataset on which its steps are tried."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rfdetr.datasets import _torchvision as library

from onecopy._fast import OF_ALL_STEPS, Probe, Probes, Tolerance, Trial
from onecopy._integrations.snapshots import with_attributes
from onecopy._integrations.torchvision.trials import OF_A_RESIZE

_CATEGORIES = {4: 2, 7: 0, 9: 1}
_SIZE = 56, 64
# Between them, these have RF-DETR decode the probes at each of its four sizes.
_DRAFTS = 10, 38
_BUT_FOR_PIXELS = Tolerance(mean=math.inf, bias=math.inf, odd_share=1)  # which a smaller decoding blurs


def _annotations(probe: Probe) -> list[dict[str, Any]]:
    width, height, categories = probe.width, probe.height, list(_CATEGORIES)
    boxes = [
        (*each.box[:2], each.box[2] - each.box[0], each.box[3] - each.box[1]) for each in probe.instances
    ]
    if boxes:
        boxes += [(-7.3, -4.1, 30.2, 25.7), (width - 20.6, height - 11.2, 33, 40), (20.3, 30.1, 0.4, 0.3)]
        boxes += [(9, 9, 0, 8), (9, 9, 8, 0), (30, 30, -5, 8), (width + 2, 5, 9, 9), (5, -12, 9, 9)]
    listed: list[dict[str, Any]] = [
        {"bbox": list(box), "area": 11.3 + 97.1 * at, "category_id": categories[at % len(categories)]}
        for at, box in enumerate(boxes)
    ]
    for annotation, instance in zip(listed, probe.instances, strict=False):
        annotation["iscrowd"] = int(instance.is_crowd)
    return listed


def _copy(dataset: Any, probes: Probes, steps: Any, *, remaps: bool = True, draft: int | None = None) -> Any:
    by_id = {3 * at + 5: probe for at, probe in enumerate(probes)}
    return with_attributes(
        dataset,
        ids=list(by_id),
        _image_path={number: Path(probe.path) for number, probe in by_id.items()}.__getitem__,
        _load_target={number: _annotations(probe) for number, probe in by_id.items()}.__getitem__,
        prepare=with_attributes(dataset.prepare, cat2label=_CATEGORIES if remaps else None),
        _transforms=steps,
        _draft_size=draft,
        _warned_stored_frame_labels=True,
    )


def _resizes(count: int) -> list[Any]:
    return [library.Resize((40 + at, 60 - at % 7)) for at in range(count)]


def _shrunk(step: Any) -> Any:
    """Returns the step with sizes near the probes', so that many samples cost little."""
    kind = type(step).__name__
    if kind == "Resize":
        return with_attributes(step, size=_SIZE)
    if kind == "RandomResize":
        return with_attributes(step, sizes=[50, 73, 90][: len(step.sizes)], max_size=step.max_size and 120)
    if kind == "RandomSizedCrop":
        return with_attributes(step, min_max_height=(74, 79), size=_SIZE)
    if kind == "RandomChoice":
        return with_attributes(step, transforms=_resizes(len(step.transforms)))
    if kind == "RandomSelect":
        first, second = _resizes(2)
        return with_attributes(step, transform1=first, transform2=second)
    return step


def trials_of(dataset: Any, steps: list[Any], conversions: list[Any], probes: Probes) -> Iterator[Trial]:
    """`steps` work on Pillow's images, and `conversions` then make the tensor."""

    def finished(*before: Any) -> Any:
        return library.Compose([*before, *conversions])

    for remaps in True, False:
        yield Trial(dataset=_copy(dataset, probes, finished(), remaps=remaps))
    for step in map(_shrunk, {type(each): each for each in steps}.values()):
        yield Trial(dataset=_copy(dataset, probes, finished(step)), step=step, tolerance=OF_A_RESIZE)
        if type(step) is library.RandomSizedCrop:  # a small crop cuts off whole boxes
            step = with_attributes(step, min_max_height=(20, 50))
            yield Trial(dataset=_copy(dataset, probes, finished(step)), step=step, tolerance=OF_A_RESIZE)
    for draft in () if dataset._draft_size is None else _DRAFTS:
        drafted = finished(library.Resize(_SIZE), library.RandomHorizontalFlip())
        yield Trial(
            dataset=_copy(dataset, probes, drafted, draft=draft), tolerance=_BUT_FOR_PIXELS, least_samples=1
        )
    yield Trial(dataset=_copy(dataset, probes, dataset._transforms), tolerance=OF_ALL_STEPS)
