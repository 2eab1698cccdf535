"""Does each operation both ways, once for the installed libraries, and leaves to them whatever differs."""

import io
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

# It takes an image, and gives what is compared.
Check = Callable[[Any], object]

_MAPS = (
    (0.93, 0.31, -9.7, -0.27, 1.08, 11.3),
    (1.21, 0, -6.4, 0, 0.77, 3.1),
    (1, 0.3, 0, 0, 1, 0),
    (1, 0, 7, 0, 1, 0),
)
_PERSPECTIVE = 1.1, 0.12, -5.5, 0.07, 0.94, 2.2, 0.0011, -0.0017
_MEAN, _DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def _noise() -> Image.Image:
    """Noise with every level, above a smooth ramp, on which roundings tie."""
    pixels = np.random.default_rng(0).integers(0, 256, (75, 101, 3), np.uint8)
    pixels[50:] = np.arange(101)[:, None] * [1, 2, 0] + np.arange(25)[:, None, None]
    return Image.fromarray(pixels)


def _decoded(image: Image.Image) -> object:
    found = []
    for options in ({"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2, "quality": 93}):
        image.save(file := io.BytesIO(), "JPEG", **options)
        found += [Image.open(file).crop(box).tobytes() for box in ((37, 21, 80, 58), (0, 0, 101, 75))]
    return found


def _arranged(image: Image.Image) -> object:
    canvas = ImageOps.expand(image, (3, 9, 14, 1), 77)
    canvas.paste(image.crop((-4, 30, 60, 90)), (70, -11))
    canvas.paste(201, (5, 6, 40, 17))
    turned = [image.transpose(method) for method in Image.Transpose]
    return canvas, turned, Image.merge("RGB", (image.split() * 3)[2::-1]) if image.mode != "P" else None


def _resized(image: Image.Image) -> object:
    ways = ((37, 29), None), ((160, 75), None), ((64, 131), (3.3, 7.9, 88.1, 70.2))
    zoomed_out = ImageOps.expand(image, (90, 5, 20, 70), 114)
    resized = [image.resize(size, each, box) for each in range(6) for size, box in ways]
    return (
        resized,
        zoomed_out.resize((50, 60), Image.Resampling.BICUBIC),
        image.mode == "L" and _resized_at_many_sizes(),
    )


def _sizes(count: int, longest: int) -> list[tuple[int, int]]:
    sides = np.exp(np.random.default_rng(longest).uniform(1, np.log(longest), (count, 2))).astype(int)
    return [(width, height) for width, height in sides.tolist()]


def _resized_at_many_sizes() -> object:
    """A release may choose its way by the sizes, as Pillow 13 chooses which axis comes first."""
    noise = Image.fromarray(np.random.default_rng(1).integers(0, 256, (1500, 1500), np.uint8))
    pairs = [
        *zip(_sizes(150, 300), _sizes(150, 301), strict=True),
        *zip(_sizes(40, 1500), _sizes(40, 1499), strict=True),
    ]
    pairs += [((60, 90), (60 - fewer, 90 - 2 * fewer + by)) for fewer in (-3, 0, 1, 20) for by in (-1, 0, 1)]
    pairs += [((1500, 1400), (224, 224)), ((640, 480), (1066, 800))]
    pairs += [(thin, (7, 11)) for thin in ((2, 1500), (1500, 2), (13, 1400), (1400, 13))]
    return [noise.crop((0, 0, *before)).resize(after, at % 6) for at, (before, after) in enumerate(pairs)]


def _warped(image: Image.Image) -> object:
    methods = [(Image.Transform.AFFINE, each) for each in _MAPS] + [
        (Image.Transform.PERSPECTIVE, _PERSPECTIVE)
    ]
    return [
        image.transform((110, 70), method, numbers, Image.Resampling(each), fillcolor=(each and 99) or None)
        for method, numbers in methods
        for each in (0, 2, 3)
    ]


def _blurred(image: Image.Image) -> object:
    filters = [*map(ImageFilter.GaussianBlur, (0.1, 0.73, 1.9, 5.2)), *map(ImageFilter.BoxBlur, (1, 2.6))]
    return list(map(image.filter, filters))


_ALL_MODES, _LEVELS = ("RGB", "L", "P"), ("RGB", "L")
_OF_PILLOW: dict[str, tuple[tuple[str, ...], Check]] = {
    "arrange": (_ALL_MODES, _arranged),
    "bytes": (_ALL_MODES, lambda image: image.transpose(0).tobytes()),
    "decode": (_LEVELS, _decoded),
    "resize": (_ALL_MODES, _resized),
    "warp": (_ALL_MODES, _warped),
    "convert": (_LEVELS, lambda image: [image.convert(mode) for mode in _LEVELS]),
    "look up": (_LEVELS, lambda image: [ImageOps.equalize(image.transpose(0)), ImageOps.invert(image)]),
    "blend": (
        _LEVELS,
        lambda image: [Image.blend(image, image.transpose(1), each) for each in (-0.4, 0.3, 0.61, 1.7)],
    ),
    "blur": (_LEVELS, _blurred),
    "convolve": (
        _LEVELS,
        lambda image: [ImageEnhance.Sharpness(image).degenerate, image.filter(ImageFilter.EMBOSS)],
    ),
}


def _of_torchvision() -> Iterator[tuple[str, Check]]:
    v1: Any = sys.modules.get("torchvision.transforms")
    v2: Any = sys.modules.get("torchvision.transforms.v2")
    if v1 is None:
        return
    apis = [v1, *([v2] if hasattr(v2, "ToImage") else [])]

    def tensors(image: Image.Image, dtype: torch.dtype) -> list[Any]:
        interleaved = torch.from_numpy(np.array(image)).permute(2, 0, 1).to(dtype)
        return [interleaved, interleaved.contiguous()]

    def wrapped(image: Image.Image, dtype: torch.dtype) -> list[Any]:
        return [*tensors(image, dtype), *map(v2.ToImage(), tensors(image, dtype))]

    def normalized(image: Image.Image) -> object:
        inputs = zip(apis, (tensors, wrapped), strict=False)
        return [
            api.Normalize(_MEAN, _DEVIATION)(each)
            for api, made in inputs
            for each in made(image, torch.float32)
        ]

    def composed(image: Image.Image) -> object:
        conversions = [(v1, [v1.ToTensor()]), (v1, [v1.PILToTensor(), v1.ConvertImageDtype(torch.float32)])]
        conversions += [
            (api, [first, api.ToDtype(torch.float32, scale=True)])
            for api in apis[1:]
            for first in (api.PILToTensor(), api.ToImage())
        ]
        return [
            api.Compose([api.CenterCrop(50), *steps, api.Normalize(_MEAN, _DEVIATION)])(image)
            for api, steps in conversions
        ]

    yield "to_tensor", lambda image: v1.ToTensor()(image)
    yield "pil_to_tensor", lambda image: [api.PILToTensor()(image) for api in apis]
    yield (
        "convert_image_dtype",
        lambda image: list(map(v1.ConvertImageDtype(torch.float32), tensors(image, torch.uint8))),
    )
    yield "normalize", normalized
    yield "compose", composed
    yield (
        "hue",
        lambda image: [
            api.functional.adjust_hue(image, each) for api in apis for each in (-0.31, -0.002, 0.17)
        ],
    )
    yield "grey", lambda image: [api.Grayscale(3)(image) for api in apis]
    if len(apis) > 1:
        yield (
            "to_dtype",
            lambda image: list(map(v2.ToDtype(torch.float32, scale=True), wrapped(image, torch.uint8))),
        )
        yield (
            "permute_channels",
            lambda image: [
                v2.functional.permute_channels(image, each) for each in ([2, 0, 1], torch.tensor([1, 0, 2]))
            ],
        )


def _described(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, torch.Tensor):
        return type(value), value.dtype, value.shape, value.stride(), value.numpy().tobytes()
    if isinstance(value, Image.Image):
        return value.mode, value.size, value.info, value.getpalette(), value.tobytes("raw", value.mode)
    return value


# It runs a function while only those operations are recorded, on images of any size.
RunRecorded = Callable[[frozenset[str], Callable[[], object]], object]


def sound_operations(run_recorded: RunRecorded) -> tuple[list[str], list[str]]:
    """Returns the operations that give the libraries' own bytes, and those that do not."""
    noise = _noise()
    noise.info["dpi"] = 300, 300
    images = {"RGB": noise, "L": noise.convert("L"), "P": noise.quantize(40)}
    checks = _OF_PILLOW | {name: (("RGB",), check) for name, check in _of_torchvision()}
    sound: list[str] = []
    for name, (modes, check) in checks.items():

        def outcome(modes: tuple[str, ...] = modes, check: Check = check) -> object:
            return _described([check(images[mode].copy()) for mode in modes])

        # Each may lean on those before it: a warp needs a recorded canvas.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                if outcome() == run_recorded(frozenset([*sound, name]), outcome):
                    sound.append(name)
            except Exception:  # as for a Pillow without JPEG, or a release whose insides are others
                continue
    return sound, [name for name in checks if name not in sound]
