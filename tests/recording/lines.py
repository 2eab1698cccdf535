"""Writes the lines of a program, one at a time, to suit the images that it has so far.

A line is a template whose fields are filled by the methods of `Writer` with those names. The variables a, b
and c hold images, t a tensor, px an access to pixels, f a file, and v anything else.
"""

import re

from PIL import Image

from recording.inputs import DAMAGES, JPEG_KINDS, OTHER_KINDS

PRELUDE = """
import copy, io, pickle
from math import inf, nan
import numpy as np, torch
import torchvision.transforms as T, torchvision.transforms.functional as F, torchvision.transforms.v2 as V
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps, ImageStat
from PIL.JpegImagePlugin import JpegImageFile
from torchvision import tv_tensors
from torchvision.transforms import _functional_pil, _functional_tensor
from recording.inputs import encoded, picture, tensor
from recording.own_code import *
"""

_OPENING = """
9 {y} = Image.open(io.BytesIO({file}))
5 {y} = Image.open(path_of({file})).convert("RGB")
2 {y} = Image.open(path_of({file}))
2 with open(path_of({file}), "rb") as f: {y} = Image.open(f).convert("RGB")
2 f = io.BytesIO({file}); {y} = Image.open(f); {y}.load(); v = f.tell(), f.closed; f.close()
1 f = open(path_of({file}), "rb", buffering=0); {y} = Image.open(f)
1 with Image.open(path_of({file})) as {y}: v = {y}.size
1 {y} = Image.open(io.BytesIO({file})); v = {y}.draft({draft_mode}, {size})
1 {y} = Image.open(path_of(encoded("420", {new_size}, {seed}))); {y}.load(); path_of(b"")
6 {y} = picture({mode}, {new_size}, {seed})
2 {y} = Image.new({mode}, {size}, {color})
1 {y} = Image.frombuffer("L", (52, 60), bytearray(range(240)) * 13, "raw", "L", 0, 1)
"""

_PILLOW = """
8 {y} = {x}.crop({box})
10 {y} = {x}.resize({size}, {filter})
6 {y} = {x}.resize({size}, {filter}, {inner_box})
1 {y} = {x}.resize({size}, {filter}, reducing_gap={factor} + 1)
1 {x}.thumbnail({size}, {filter})
5 {y} = {x}.transpose({turn})
4 {y} = {x}.rotate({angle}, {sampling}, expand={flag}, fillcolor={color})
4 {y} = {x}.transform({size}, Image.AFFINE, {affine}, {sampling}, fillcolor={color})
3 {y} = {x}.transform({size}, Image.PERSPECTIVE, {perspective}, {sampling}, fillcolor={color})
1 {y} = {x}.transform({size}, Image.EXTENT, {box}, {sampling})
1 {y} = {x}.transform({size}, Image.MESH, [({box}, (0, 0, 2, 30, 40, 35, 30, 1))], {sampling})
5 {y} = {x}.convert({mode})
1 {y} = {x}.convert("L", (0.3, 0.5, 0.2, 0))
1 {y} = {x}.quantize(17, {one_of_three})
2 {y} = {x}.copy()
2 {y} = {x}.getchannel({channel})
2 {y} = Image.merge({mode}, ({x}.split() * 3)[2::-1])
1 {y} = Image.merge("RGB", [{x}.convert("L"), {other}.convert("L").resize({x}.size), {x}.getchannel(0)])
3 {y} = {x}.point({table})
1 {y} = {x}.convert({one_band}).point(list(range(255, -1, -1)), {one_band})
2 {y} = Image.blend({x}, {other}.resize({x}.size), {factor})
1 {y} = Image.blend({x}, {other}, {factor})
1 {y} = Image.composite({x}, {other}.resize({x}.size), {x}.convert("L"))
5 {y} = ImageEnhance.{enhancer}({x}).enhance({factor})
6 {y} = {x}.filter({image_filter})
4 {y} = ImageOps.expand({x}, {border}, {color})
4 {y} = ImageOps.{image_op}
1 {y} = ImageChops.{chop}({x}, {other})
2 {y} = ImageOps.exif_transpose({x})
1 ImageOps.exif_transpose({x}, in_place=True)
5 {x}.paste({other}, {place})
2 {x}.paste({color}, {box})
1 {x}.paste({other}.resize({size}), {box})
1 {x}.paste({other}, {place}, {other}.convert("L"))
2 {y} = Image.new({x}.mode, {size}, {color}); {y}.paste({other}, {place})
1 for v in range(70): {x}.paste({other}.crop((v, v, v + 9, v + 7)), (2 * v, v))
2 v = {x}.histogram()
1 v = {x}.histogram({other}.convert("L"))
2 v = {x}.{question}
"""

_ELSEWHERE = """
2 {y} = {x}
1 {y} = {x}._new({x}.im)
2 {y} = twin({x})
1 {y} = Counting({x})
2 px = {x}.load()
2 v = px[{place}]
2 px[{place}] = {color}
1 {x}.putpixel({place}, {color})
2 {x}.putpalette(bytes(range(256)) * 3)
1 {x}.putalpha(99)
1 {x}.info["transparency"] = {transparency}
1 {x}.readonly = 1
1 {x}.frombytes({x}.transpose(0).tobytes())
2 ImageDraw.Draw({x}).ellipse({box}, {color})
1 pen = ImageDraw.Draw({x}); {y} = {x}.transpose(1); {x}.paste({other}); pen.line({box}, {color})
2 v = np.array({x})
1 {y} = Image.fromarray(np.asarray({x})[::-1])
1 {y} = pickle.loads(pickle.dumps({x}))
1 {y} = copy.{copier}({x})
1 v = [type(each) for each in {x}.copy().__arrow_c_array__()]
1 {y} = Image.fromarrow({x}.copy(), {x}.mode, {x}.size).copy()
1 f = io.BytesIO(); {x}.save(f, {format}); v = f.getvalue()
1 v = {x} == {other}
1 v = ImageStat.Stat({x}).mean
1 {x}.close()
1 f.close()
1 {x}.seek(1)
1 ImageFile.LOAD_TRUNCATED_IMAGES = {flag}
1 {y} = in_thread(lambda: {x}.resize({size}).transpose(0))
1 in_thread(lambda: {x}.paste({other}, {place}))
1 {x}.load(); v = in_threads({x}.transpose(0).tobytes, {x}.transpose(1).tobytes, {x}.copy().tobytes)
"""

_TORCHVISION = """
14 {y} = {api}.{step}({x})
2 {y} = V.{v2_step}({x})
3 {y} = {api}.functional.adjust_hue({x}, {hue})
2 {y} = V.functional.permute_channels({x}, {permutation})
2 t = {api}.{leaving}({x})
6 t = {api}.Compose({steps})({x})
1 v = V.Compose({steps})({x}, {other})
1 v = V.Compose({steps})(({x}, 3))
1 v = V.Compose([lambda image: (image, 3), *{steps}])({x})
2 t = {tensor}
2 v = {tensor}; t = {finish}(v)
3 v = t; t = {finish}(t)
1 t = V.ToImage()({tensor}); v = {finish}(t)
1 t = F.normalize(tensor={tensor}, mean={mean}, std={mean})
1 t = torch.vmap({finish})({tensor}[None])
1 {y} = F.to_pil_image(t)
4 with {context}: v = {shortcut}
"""

# These are functions that a program may patch, and that a shortcut of ours would not call.
WATCHED = (
    *(f"Image.Image, '{each}'" for each in ("convert", "split", "tobytes", "__array_interface__", "load")),
    *(f"Image, '{each}'" for each in ("merge", "fromarray", "frombuffer", "_getdecoder", "_getencoder")),
    *(f"JpegImageFile, '{each}'" for each in ("load_read", "load_prepare", "load_end", "tobytes", "convert")),
    "ImageFile.ImageFile, 'load'",
    *(f"F, '{each}'" for each in ("to_tensor", "pil_to_tensor", "normalize", "convert_image_dtype")),
    *(f"_functional_tensor, '{each}'" for each in ("normalize", "convert_image_dtype")),
    "_functional_pil, 'get_image_num_channels'",
    *(f"V.functional, '{each}'" for each in ("normalize", "to_dtype", "pil_to_tensor")),
    *(
        f"V.functional._color, '{each}'"
        for each in ("pil_to_tensor", "to_pil_image", "permute_channels_image")
    ),
    *(f"{each}, '__call__'" for each in ("T.ToTensor", "T.Normalize", "V.ToDtype", "torch.nn.Module")),
    *(f"{each}, 'forward'" for each in ("T.Normalize", "V.Normalize", "V.Transform")),
    *(f"V.Transform, '{each}'" for each in ("_call_kernel", "_needs_transform_list")),
)
CONTEXTS = (
    *(f"watching({each})" for each in WATCHED),
    *("Functions()", "Operators()", "hooking_all()", "default_dtype(torch.float64)", "torch.device('meta')"),
    *("torch.inference_mode()", "torch.autocast('cpu')"),
)
_NORMALIZE = "Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.25])"
SHORTCUTS = (
    "{x}.transpose(0).tobytes()",
    "F.adjust_hue({x}, 0.2)",
    "V.functional.adjust_hue({x}, -0.2)",
    "T.Grayscale(3)({x})",
    "V.functional.permute_channels({x}, [2, 0, 1])",
    "V.ToImage()({x})",
    f"T.Compose([T.ToTensor(), T.{_NORMALIZE}])({{x}})",
    f"T.Compose([T.PILToTensor(), T.ConvertImageDtype(torch.float32), T.{_NORMALIZE}])({{x}})",
    f"V.Compose([V.PILToTensor(), V.ToDtype(torch.float32, scale=True), V.{_NORMALIZE}])({{x}})",
    f"V.Compose([V.ToImage(), V.ToDtype(torch.float32, scale=True), V.{_NORMALIZE}])({{x}})",
)

# A field without a method takes one of these.
_CHOICES = {
    "api": ("T", "V"),
    "flag": ("True", "False"),
    "one_of_three": ("0", "1", "2"),
    "mode": (
        *["'RGB'"] * 9,
        *["'L'"] * 5,
        *["'P'"] * 3,
        *map(repr, ["1", "LA", "RGBA", "CMYK", "HSV", "YCbCr", "I", "F", "I;16"]),
    ),
    "one_band": ("'L'", "'P'"),
    "draft_mode": ("None", "'L'", "'RGB'", "'YCbCr'"),
    "filter": (*"01234522332", "Image.Resampling.BICUBIC", "None", "6"),
    "sampling": (*"023023023", "1"),
    "turn": tuple("0001123456"),
    "channel": ("0", "1", "2", "'G'", "-1", "3"),
    "angle": ("{number} * 90", "{number} * 9", "45", "90", "180", "1e-9"),
    "factor": ("abs({number})", "abs({number})", "{number} * 2", "0", "1", "0.5", "np.float32(0.3)"),
    "hue": (
        "{number} / 3",
        "{number} / 3",
        "0.5",
        "-0.5",
        "0.0",
        "0",
        "np.float64(0.1)",
        "torch.tensor(0.2)",
    ),
    "radius": (
        "abs({number})",
        "abs({number}) * 3",
        "(abs({number}), {small})",
        "[1, 2]",
        "0",
        "60",
        "130",
        "None",
    ),
    "border": (
        "{small}",
        "({small}, {small})",
        "({small}, {small}, {small}, {small})",
        "(90, 0, 7, 140)",
        "-3",
    ),
    "transparency": ("3", "(1, 2, 3)", "b'ab'"),
    "copier": ("copy", "deepcopy"),
    "format": ("'PNG'", "'JPEG'", "'BMP'", "'GIF'"),
    "enhancer": ("Brightness", "Contrast", "Color", "Sharpness"),
    "chop": ("difference", "multiply", "add"),
    "context": CONTEXTS,
    "shortcut": SHORTCUTS,
    "table": (
        *(
            "lambda v: 255 - v",
            "lambda v: v * {factor}",
            "lambda v: v * 37 % 256",
            "lambda v: v - 9",
            "lambda v: (v - 99) << {small}",
        ),
        *("list(range(256))[::-1] * len({x}.getbands())", "np.arange(768) % 251", "bytes(256)"),
    ),
    "question": (
        *("getbbox()", "getextrema()", "getcolors(9999)", "entropy()", "getpixel({place})", "getpalette()"),
        *("tobytes()", "tobytes('raw', 'BGR')", "getprojection()", "reduce(2)", "getexif().get(274)"),
    ),
    "image_filter": (
        *["ImageFilter.GaussianBlur({radius})", "ImageFilter.BoxBlur({radius})"] * 4,
        *(
            f"ImageFilter.{each}"
            for each in ["SMOOTH", "SHARPEN", "EMBOSS", "FIND_EDGES", "BLUR", "DETAIL", "CONTOUR"]
        ),
        "ImageFilter.Kernel((3, 3), [{number}, 1, {number}, 0, 2, {number}, -1, 0, 1], {factor}, {small})",
        "ImageFilter.Kernel((3, 3), [1, 2, {number}, 4, 5, 6, 7, 8, 9])",
        *("ImageFilter.MedianFilter(3)", "ImageFilter.UnsharpMask()", "ImageFilter.ModeFilter"),
        *("Negative()", "Widening(1)", "negative_blur()"),
    ),
    "image_op": (
        *(f"{each}({{x}})" for each in ("autocontrast", "equalize", "invert", "mirror", "flip", "grayscale")),
        *("solarize({x}, {small} * 8)", "posterize({x}, 3)", "autocontrast({x}, 5, preserve_tone=True)"),
        *("fit({x}, {size})", "pad({x}, {size}, color={color})", "colorize({x}, 'red', 'blue')"),
    ),
    "interpolation": tuple(f"T.InterpolationMode.{each}" for each in ("NEAREST", "BILINEAR", "BICUBIC")),
    "step": (
        *("RandomResizedCrop({size}, interpolation={interpolation})", "Resize({size}, {interpolation})"),
        *(
            "Resize({small} + 30)",
            "CenterCrop({size})",
            "RandomCrop({size}, 4, True)",
            "Pad({border}, {small})",
        ),
        *("Pad({small}, padding_mode='reflect')", "RandomHorizontalFlip(0.9)", "RandomVerticalFlip(0.9)"),
        *(
            "ColorJitter(0.4, 0.4, 0.4, 0.1)",
            "RandomGrayscale(0.9)",
            "Grayscale(3)",
            "Grayscale({small} % 4)",
        ),
        *("RandomRotation(40, {interpolation}, {flag})", "RandomPerspective(0.5, 1, {interpolation})"),
        *("RandomAffine(20, (0.1, 0.2), (0.7, 1.3), 9, {interpolation}, {small})", "GaussianBlur(3)"),
        *("RandAugment(3, interpolation={interpolation})", "TrivialAugmentWide()", "AutoAugment()"),
        *(
            "RandomSolarize(99, 1)",
            "RandomAdjustSharpness(2, 1)",
            "RandomEqualize(1)",
            "RandomAutocontrast(1)",
        ),
    ),
    "v2_step": (
        *("RandomPhotometricDistort(p=0.8)", "RandomZoomOut({small}, (1, 2.5), 1)"),
        *("RandomChannelPermutation()", "ScaleJitter((70, 60))"),
    ),
    "permutation": (
        *("[2, 0, 1]", "[1, 1, 0]", "(2, 1, 0)", "[0, 1]", "[-1, 0, 1]", "[0, 1, 3]", "[True, False, True]"),
        *("torch.tensor([1, 2, 0])", "torch.tensor([1, 0, 1], dtype=torch.uint8)", "[np.int64(2), 0, 1]"),
    ),
    "mean": (
        *["[0.485, 0.456, 0.406]", "({number}, {number}, {number})"] * 5,
        *("[0.5]", "0.5", "[1, 2, 255]", "[0.2, 0, 1]", "[1e-46, 1, 1]", "[1e-20, 1e20, 1]", "[nan, 1, inf]"),
        *(
            "torch.tensor([0.1, 0.2, 0.3])",
            "torch.tensor([0.1, 0.2, 0.3]).double()",
            "np.array([0.3, 0.2, 0.1])",
        ),
    ),
    "normalize": (
        *["{api}.Normalize({mean}, {mean})"] * 5,
        *("{api}.Normalize({mean}, {mean}, inplace=True)", "hooked({api}.Normalize({mean}, {mean}))"),
        "with_attribute({api}.Normalize({mean}, {mean}), 'forward', torch.neg)",
    ),
    "to_floats": (
        *["{api}.ConvertImageDtype(torch.float32)", "V.ToDtype(torch.float32, scale=True)"] * 3,
        *("V.ToDtype(torch.float32)", "V.ToDtype(torch.float16, True)", "T.ConvertImageDtype(torch.float64)"),
        "V.ToDtype({tv_tensors.Image: torch.float32, 'others': None}, True)",
    ),
    "finish": ("{normalize}", "{to_floats}"),
    "leaving": ("ToTensor()", "PILToTensor()"),
    "steps": (
        *("[{api}.{step}, {api}.ToTensor(), {normalize}]", "[T.ToTensor(), {normalize}, {api}.{step}]"),
        *("[{api}.{step}, {api}.PILToTensor(), {to_floats}, {normalize}]", "({api}.ToTensor(), {normalize})"),
        *("[{api}.{step}, V.ToImage(), {to_floats}, {normalize}]", "[{api}.{step}, {api}.{leaving}]"),
    ),
    "tensor": ("tensor({new_size}, {seed}, torch.{dtype}, '{layout}')",),
    "dtype": ("uint8", "uint8", "float32", "float32", "float32", "float64"),
    "layout": (
        *["interleaved", "planar"] * 4,
        *["part", "offset", "batch", "grey", "repeated", "negated", "gradient"],
    ),
}
# These may be given a bad value. A radius is not, since Pillow crashes on some before release 13.
_ARGUMENTS = [
    "size",
    "box",
    "inner_box",
    "place",
    "filter",
    "sampling",
    "turn",
    "factor",
    "color",
    "mode",
    "affine",
    "hue",
    "table",
    "mean",
]
_BAD = (
    *(
        "None",
        "'x'",
        "-1",
        "1.5",
        "nan",
        "inf",
        "True",
        "()",
        "(1,)",
        "(0, 0)",
        "(-2, 5)",
        "(3.5, 4)",
        "[7, 9]",
    ),
    *(
        "(2**31, 1)",
        "(1, 2, 3)",
        "(9, 9, 2, 2)",
        "(0, 0, nan, 5)",
        "(2**31, 0, 2**31 + 5, 5)",
        "np.array([5, 6])",
    ),
    *(
        "(0, 0, 0, 0)",
        "[1, 2, 30, 40]",
        "(np.int64(8), True)",
        "(nan, 0, 0, 0, 1, 0)",
        "('1', 0, 0, 0, 1, 0)",
    ),
)


def _weighted(*tables):
    rows = [row.split(" ", 1) for table in tables for row in table.strip().splitlines()]
    return [template for weight, template in rows for _ in range(int(weight))]


_FIRST, _LATER = _weighted(_OPENING), _weighted(_OPENING, _PILLOW, _PILLOW, _ELSEWHERE, _TORCHVISION)
_MOST_PIXELS = 500_000


class Writer:
    def __init__(self, rng, variables):
        self._rng, self._variables = rng, variables
        self._name, self._sides, self._mode = "a", (60, 50), "RGB"

    def line(self):
        """It looks at no pixels, so writing changes nothing."""
        images = {
            name: image
            for name in "abc"
            if isinstance(image := self._variables.get(name), Image.Image)
            and image.width * image.height < _MOST_PIXELS
        }
        if not images:
            return self._filled(self._rng.choice(_FIRST), {"y": self._name})
        names = [*images, *[self._name] * 2 * (self._name in images)]
        x = self._rng.choice(names)
        self._name, self._sides, self._mode = self._rng.choice([x, x, *"abc"]), images[x].size, images[x].mode
        line = self._filled(
            self._rng.choice(_LATER), {"x": x, "y": self._name, "other": self._rng.choice(names)}
        )
        # Before release 13, Pillow crashes in these if the image is empty.
        return self.line() if not all(self._sides) and re.search("arrow|Median", line) else line

    def _filled(self, template, names):
        def field(match):
            if (name := match[1]) in names:
                return names[name]
            if name in _ARGUMENTS and self._rng.random() < 0.025:
                return self._rng.choice(_BAD)
            if name in _CHOICES:
                return self._filled(self._rng.choice(_CHOICES[name]), names)
            return repr(value) if not isinstance(value := getattr(self, name)(), str) else value

        return re.sub(r"{(\w+)}", field, template)

    def seed(self):
        return self._rng.randrange(10**6)

    def small(self):
        return self._rng.randrange(30)

    def number(self):
        return round(self._rng.uniform(-1.5, 1.5), self._rng.choice([1, 3, 17]))

    def new_size(self):
        rng = self._rng
        if rng.random() < 0.04:
            return tuple(rng.sample([rng.randint(1, 9), rng.randint(300, 2500)], 2))
        ranges = [(48, 140)] * 12 + [(1, 4), (5, 47), (63, 65), (127, 129), (140, 400)]
        return tuple(rng.randint(*rng.choice(ranges)) for _ in range(2))

    def size(self):
        rng = self._rng
        return tuple(
            rng.choices([fresh, own, own // 2, min(own * 2, 600), own + 1, 0], [30, 4, 2, 2, 1, 0.4])[0]
            for fresh, own in zip(self.new_size(), self._sides, strict=True)
        )

    def place(self):
        return tuple(self._rng.randint(-side // 4, side) for side in self._sides)

    def _box(self, margin, draw):
        (left, right), (top, bottom) = (
            (draw(-margin, side // 2), draw(side // 2, side + margin))
            if self._rng.random() < 0.9
            else (0, side)
            for side in self._sides
        )
        return left, top, right, bottom

    def box(self):
        draw = self._rng.choice([self._rng.randint] * 7 + [self._rng.uniform])
        return self._box(self._rng.choice([0, 0, 20, 90]), draw)

    def inner_box(self):
        return self._box(
            self._rng.choice([0] * 20 + [2]), self._rng.choice([self._rng.randint, self._rng.uniform])
        )

    def color(self):
        rng = self._rng
        level, levels = rng.randrange(256), tuple(rng.randbytes(3))
        usual = levels if self._mode == "RGB" else level
        return repr(
            rng.choice(
                [*[usual] * 8, None, None, level, levels, "teal", (*levels, 7), (300, -4, 9), 0x1234567]
            )
        )

    def affine(self):
        rng = self._rng
        steps = [rng.choice([1, 1, -1, 0.5, 0, 1 / 3, 700, *[1 + self.number() / 2] * 8]) for _ in range(2)]
        shears = rng.choice([(0, 0), (self.number(), 0), (self.number() / 3, self.number() / 3)])
        left, top = (rng.choice([0, 0.5, 7, 40000, *[self.number() * 20] * 9]) for _ in range(2))
        return steps[0], shears[0], left, shears[1], steps[1], top

    def perspective(self):
        return *self.affine(), *(self.number() / self._rng.choice([50, 500, 500, 5000]) for _ in range(2))

    def file(self):
        rng = self._rng
        kind = rng.choice(JPEG_KINDS * 3 + OTHER_KINDS)
        damage = rng.choice(DAMAGES) if kind in (*JPEG_KINDS, "progressive") and rng.random() < 0.25 else None
        return f"encoded({kind!r}, {self.new_size()}, {self.seed()}, {damage!r})"
