"""Each recorded operation beside Pillow's and torchvision's own, through their usual calls, on one thread.

A recorded operation starts from pixels that are already made, and leaves its own in planes, as it does in a
chain of them. Its time includes the library's Python and the recording.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision import transforms
from torchvision.transforms import functional, v2

from harness import Row, in_fresh_process, print_table, require_equal
from onecopy import vision
from onecopy._fast import RECORDER
from onecopy._fast.recording.pillow import image_of, recorded_of

_SIZES = ((224, 224), (1024, 768))
_ROUNDS = 5
_PIXELS_A_TURN = 2_000_000
_COMPUTES, _COPIES = 3, 1  # the targets, which are for the larger size
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_INVERSE = list(range(255, -1, -1))
_Filter = Image.Resampling


class Operation(NamedTuple):
    call: Callable[[Image.Image], object]
    target: int = _COMPUTES
    mode: str = "RGB"


def _resized(image: Image.Image, by: float, resample: _Filter) -> Image.Image:
    return image.resize((round(by * image.width), round(by * image.height)), resample)


def _slanted(image: Image.Image, resample: _Filter) -> Image.Image:
    numbers = (1.1, 0.05, -8, 0.04, 1.1, -6, 0.1 / image.width, 0.05 / image.height)
    return image.transform(image.size, Image.Transform.PERSPECTIVE, numbers, resample)


def _operations() -> dict[str, Operation]:
    partial, turns = functools.partial, Image.Transpose
    found = {
        "crop": Operation(lambda image: image.crop((9, 9, image.width - 9, image.height - 9)), _COPIES),
        "pad": Operation(lambda image: ImageOps.expand(image, 16, (124, 116, 104)), _COPIES),
        "flip across": Operation(ImageOps.mirror, _COPIES),
        "flip down": Operation(ImageOps.flip, _COPIES),
        "quarter turn": Operation(lambda image: image.transpose(turns.ROTATE_90), _COPIES),
        "grey to RGB": Operation(lambda image: image.convert("RGB"), _COPIES, "L"),
        "resize, nearest": Operation(partial(_resized, by=1.3, resample=_Filter.NEAREST), _COPIES),
        "resize a mask": Operation(partial(_resized, by=1.3, resample=_Filter.NEAREST), _COPIES, "L"),
    }
    for each in (_Filter.BILINEAR, _Filter.BICUBIC, _Filter.LANCZOS, _Filter.BOX, _Filter.HAMMING):
        found[f"shrink, {each.name.lower()}"] = Operation(partial(_resized, by=0.45, resample=each))
        found[f"enlarge, {each.name.lower()}"] = Operation(partial(_resized, by=1.6, resample=each))
    for each in (_Filter.NEAREST, _Filter.BILINEAR, _Filter.BICUBIC):
        found[f"rotate, {each.name.lower()}"] = Operation(
            partial(Image.Image.rotate, angle=20, resample=each)
        )
        found[f"perspective, {each.name.lower()}"] = Operation(partial(_slanted, resample=each))
    # A jitter draws factors like this one. RandAugment's are round, and take a slower way.
    factor = 0.7873411
    return found | {
        "rotate a mask": Operation(lambda image: image.rotate(20, fillcolor=255), mode="L"),
        "brightness": Operation(lambda image: ImageEnhance.Brightness(image).enhance(factor)),
        "brightness, by a round factor": Operation(lambda image: ImageEnhance.Brightness(image).enhance(0.7)),
        "contrast": Operation(lambda image: ImageEnhance.Contrast(image).enhance(factor)),
        "saturation": Operation(lambda image: ImageEnhance.Color(image).enhance(factor)),
        "sharpness": Operation(lambda image: ImageEnhance.Sharpness(image).enhance(factor)),
        "hue": Operation(lambda image: functional.adjust_hue(image, 0.1)),
        "grey": Operation(ImageOps.grayscale),
        "lookup table": Operation(lambda image: image.point(3 * _INVERSE)),
        "histogram": Operation(lambda image: image.histogram()),
        "equalise": Operation(ImageOps.equalize),
        "autocontrast": Operation(ImageOps.autocontrast),
        "Gaussian blur": Operation(lambda image: image.filter(ImageFilter.GaussianBlur(1.5))),
        "box blur": Operation(lambda image: image.filter(ImageFilter.BoxBlur(2))),
        "3 x 3 filter": Operation(lambda image: image.filter(ImageFilter.SMOOTH)),
        "ToTensor, Normalize": Operation(
            transforms.Compose([transforms.ToTensor(), transforms.Normalize(_MEAN, _DEVIATION)])
        ),
        "ToImage, ToDtype, Normalize": Operation(
            v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(_MEAN, _DEVIATION)])
        ),
    }


def _contents(result: object) -> object:
    if isinstance(result, Image.Image):
        return result.mode, result.size, result.tobytes()
    if isinstance(result, torch.Tensor):
        return type(result), result.stride(), result.numpy().tobytes()
    return result


def _make(result: object) -> None:
    """Has the pixels of a recorded image made. Pillow has made its own already."""
    if isinstance(result, Image.Image) and (recorded := getattr(result._im, "recorded", None)):
        recorded.make()


def _turn(operation: Operation, image: Image.Image, is_recorded: bool) -> tuple[float, object]:
    """Returns the CPU seconds of one call, and what it gives."""
    if is_recorded:
        recorded = recorded_of(image, image.mode)
        assert recorded is not None
        image = image_of(recorded, image.mode)
    contents = _contents(operation.call(image))
    calls = _PIXELS_A_TURN // (image.width * image.height)
    started = time.process_time()
    for _ in range(calls):
        _make(operation.call(image))
    return (time.process_time() - started) / calls, contents


def time_operations(path: str, size: list[int]) -> dict[str, Any]:
    """Returns the microseconds of each operation, plain and recorded."""
    torch.set_num_threads(1)
    with Image.open(path) as file:
        photo = file.convert("RGB").resize((size[0], size[1]))
    found = {}
    for name, operation in _operations().items():
        image, turns = photo.convert(operation.mode), []
        for _ in range(_ROUNDS):
            plain, wanted = _turn(operation, image, False)
            RECORDER.start_anew()
            recorded, contents = RECORDER.run(_turn, operation, image, True)
            require_equal(f"the results of {name}", contents, wanted)
            turns.append((plain, recorded))
        found[name] = [1e6 * statistics.median(side) for side in zip(*turns, strict=True)]
    return found


def _rows(path: str) -> list[Row]:
    by_size = [in_fresh_process(time_operations, path, size) for size in _SIZES]
    sizes = ", ".join(f"{width} x {height}" for width, height in _SIZES)
    rows = [Row("pixels", sizes, "", "", "", True)]
    for name, operation in _operations().items():
        pairs = [times[name] for times in by_size]
        leads = [plain / recorded for plain, recorded in pairs]
        rows.append(
            Row(
                name,
                ", ".join(f"{recorded:.0f}" for _, recorded in pairs) + " µs",
                ", ".join(f"{plain:.0f}" for plain, _ in pairs) + " µs",
                ", ".join(f"{lead:.1f}x" for lead in leads),
                f"{operation.target}x",
                leads[-1] >= operation.target,
            )
        )
    return rows


def measure(annotations: str, folder: str) -> list[Row]:
    return _rows(str(Path(folder, vision.Detection(annotations, folder)[0]["file_name"])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    print_table(_rows(str(parser.parse_args().photo.resolve())))
