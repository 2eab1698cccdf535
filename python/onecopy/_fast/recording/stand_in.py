"""Takes the place of the core in which a Pillow image keeps its pixels, and records what is asked of it.

Only some of Pillow's own methods ever see a stand-in (see pillow.py), so it answers as the core's C functions
do. Whatever it does not record goes to a real core, which also raises for bad arguments.
"""

import array
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image

from onecopy._core import Recorded
from onecopy._fast.recording.state import STATE
from onecopy._pillow import resizes_down_first

Core = Any  # Pillow's ImagingCore
Size = tuple[int, int]

CHANNELS = {"RGB": 3, "L": 1, "P": 1}
_MOST_PIXELS = 2**28
_NEAREST, _AFFINE, _PERSPECTIVE = 0, 0, 2
# For each of Pillow's seven, whether the image is mirrored across and down, and then transposed.
_TURNS = {
    0: (True, False, False),
    1: (False, True, False),
    2: (True, False, True),
    3: (True, True, False),
    4: (False, True, True),
    5: (False, False, True),
    6: (True, True, True),
}
c_module: Any = vars(Image)["core"]
new_core, filled_core = c_module.new, c_module.fill


def _mapped(memory: memoryview, mode: str, size: Size) -> Core:
    return c_module.map_buffer(memory, size, "raw", 0, (mode, 0, 1))


def _has_palette(core: Core) -> bool:
    """`point` and `merge` hand a palette on to other modes, where `getpalette` and `blend` notice it."""
    try:
        core.getpalettemode()
    except ValueError:
        return False
    return True


def recorded_from(core: Core) -> Recorded:
    """Copies a real core's pixels, which its holders may still change. Raises ValueError if it cannot."""
    mode, size = core.mode, core.size
    if mode != "P" and _has_palette(core):
        raise ValueError
    return Recorded.from_pillow(
        size, CHANNELS[mode], lambda memory: _mapped(memory, mode, size).paste(core, (0, 0, *size))
    )


def color_of(mode: str, color: object) -> tuple[Sequence[int], Core]:
    """Has Pillow read a colour in any of its forms. Returns its levels, and a core of that one pixel."""
    pixel = filled_core(mode, (1, 1), color)
    levels = pixel.getpixel((0, 0))
    return (levels if mode == "RGB" else (levels, 0, 0)), pixel


def integers(values: Any) -> tuple[int, ...]:
    if type(values) not in (tuple, list):
        raise TypeError
    return tuple(map(operator.index, values))


def size_of(values: Any) -> Size:
    width, height = integers(values)
    if width * height > _MOST_PIXELS:
        raise ValueError
    return width, height


def _table_of(levels: list[int]) -> bytes:
    """Pillow reads C's ints and clips them. The tables that equalise a small image mostly run past 255."""
    try:
        return bytes(levels)
    except ValueError:
        return bytes([255 if each > 255 else each if each > 0 else 0 for each in array.array("i", levels)])


def real_of(value: Any) -> Any:
    return value.real_core() if type(value) is StandIn else value


def recording(
    name: str, stock: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Wraps what records an operation. If that gives None or cannot read its arguments, Pillow does it."""

    def wrap(record: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(record)
        def operation(*arguments: Any) -> Any:
            if STATE.serves(name):
                try:
                    if (result := record(*arguments)) is not None:
                        STATE.gains += 1
                        if name == "arrange":
                            STATE.copies += 1
                        return result
                except (TypeError, ValueError, LookupError, OverflowError):
                    pass
            real = list(map(real_of, arguments))
            return stock(*real) if stock else getattr(real[0], record.__name__)(*real[1:])

        return operation

    return wrap


class _Access:
    """`load()` gives this in place of Pillow's access to pixels, which most callers never use."""

    __slots__ = ("_access", "_readonly", "_stand_in")

    def __init__(self, stand_in: "StandIn", readonly: object) -> None:
        self._stand_in, self._readonly, self._access = stand_in, readonly, None

    def _real(self) -> Any:
        if self._access is None:
            self._access = self._stand_in.real_core().pixel_access(self._readonly)
        return self._access

    def __getitem__(self, place: object) -> Any:
        return self._real()[place]

    def __setitem__(self, place: object, color: object) -> None:
        self._real()[place] = color


class StandIn:
    """It has either a recorded image or a real core.

    Attributes:
        palette: For the mode P, a core of one pixel that carries the palette.
    """

    __slots__ = ("__weakref__", "mode", "palette", "real", "recorded", "size")

    def __init__(
        self, mode: str, size: Size, recorded: Recorded | None, real: Core = None, palette: Core = None
    ) -> None:
        self.mode, self.size, self.recorded, self.real, self.palette = mode, size, recorded, real, palette

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real_core(), name)

    @property
    def bands(self) -> int:
        return CHANNELS[self.mode] if self.real is None else int(self.real.bands)

    @property
    def readonly(self) -> int:
        return 0 if self.real is None else int(self.real.readonly)

    def pixel_access(self, readonly: object = 0) -> object:
        return _Access(self, readonly) if self.real is None else self.real.pixel_access(readonly)

    def getpalettemode(self) -> object:
        return (self.real_core() if self.palette is None else self.palette).getpalettemode()

    def getpalette(self, *arguments: object) -> object:
        return (self.real_core() if self.palette is None else self.palette).getpalette(*arguments)

    def putpalette(self, *arguments: object) -> None:
        if self.palette is not None:
            self.palette = self.palette.copy()  # other images may have the same one
        (self.real_core() if self.palette is None else self.palette).putpalette(*arguments)

    def real_core(self, *, is_forced: bool = True) -> Core:
        """From now on it only stands for that core."""
        if (recorded := self.recorded) is not None:
            mode, size, box = self.mode, self.size, (0, 0, *self.size)
            if self.palette is None and (color := recorded.color):
                real = filled_core(mode, size, tuple(color) if mode == "RGB" else color[0])
            else:
                real = new_core(mode, size) if self.palette is None else self.palette.crop(box)
                recorded.to_pillow(lambda memory: real.paste(_mapped(memory, mode, size), box))
                if is_forced:
                    STATE.note_forced()
            if self.real is None:  # another thread may have been quicker
                self.real, self.recorded, self.palette = real, None, None
        return self.real

    def pixels(self, *modes: str, made: int = 0) -> Recorded:
        """Returns its image, to record more. `made` is how many pixels that will make.

        Raises ValueError for another mode, and for a real core that is too small to gain.
        """
        if self.mode not in modes:
            raise ValueError
        if self.recorded is not None:
            return self.recorded
        if (
            not STATE.is_large(max(self.size[0] * self.size[1], made), self.mode)
            or self.real.mode != self.mode
        ):
            raise ValueError
        return recorded_from(self.real)

    def _palette(self) -> Core:
        return self.real.crop((0, 0, 1, 1)) if self.mode == "P" and self.real is not None else self.palette

    def made(self, recorded: Recorded | None, mode: str | None = None) -> "StandIn | None":
        """Returns the result of an operation, which has this one's mode unless another is given."""
        if recorded is None:
            return None
        return StandIn(mode or self.mode, recorded.size, recorded, palette=None if mode else self._palette())

    # These four copy at the speed of memory, so a real core keeps them.

    @recording("arrange")
    def copy(self) -> "StandIn | None":
        return self.made(self.recorded)

    @recording("arrange")
    def crop(self, box: Any) -> "StandIn | None":
        left, top, right, bottom = integers(box)
        return self.made(
            self.recorded and self.recorded.cropped(left, top, size_of((right - left, bottom - top)))
        )

    @recording("arrange")
    def getband(self, number: int) -> "StandIn | None":
        if self.recorded is None or self.mode == "P":
            return None
        return self.made(Recorded.merged([(self.recorded, operator.index(number))]), "L")

    @recording("arrange")
    def split(self) -> "tuple[StandIn | None, ...] | None":
        return tuple(map(self.getband, range(3))) if self.recorded and self.mode == "RGB" else None

    @recording("arrange")
    def transpose(self, method: int) -> "StandIn | None":
        across, down, transposes = _TURNS[operator.index(method)]
        mirrored = self.pixels(*CHANNELS).mirrored(across, down)
        return self.made(mirrored.transposed() if transposes else mirrored)

    @recording("arrange")
    def paste(self, source: Any, box: Any) -> bool | None:
        left, top, right, bottom = integers(box)
        size = size_of((right - left, bottom - top))
        if self.recorded is None:
            return None
        if type(source) is not StandIn:
            piece = Recorded.filled(size, CHANNELS[self.mode], color_of(self.mode, source)[0])
        elif source.size != size or source is self:
            return None
        else:
            piece = source.pixels(self.mode, made=self.size[0] * self.size[1])
        self.recorded = self.recorded.pasted(piece, left, top)
        return True

    @recording("resize")
    def resize(self, size: Any, resample: int, box: Any) -> "StandIn | None":
        size, resample = size_of(size), operator.index(resample)
        if (self.mode == "P" and resample != _NEAREST) or type(box) not in (tuple, list):
            return None
        return self.made(
            self.pixels(*CHANNELS, made=size[0] * size[1]).resized(
                size, resample, box, resizes_down_first(self.size, size)
            )
        )

    @recording("warp")
    def transform(
        self, box: Any, source: "StandIn", method: int, numbers: Any, resample: int, clears: Any
    ) -> bool | None:
        """Warps the source onto this image, which is new and has one colour."""
        count, resample = {_AFFINE: 6, _PERSPECTIVE: 8}[operator.index(method)], operator.index(resample)
        color = self.recorded and self.recorded.color
        if (
            not color
            or integers(box) != (0, 0, *self.size)
            or type(numbers) not in (tuple, list)
            or len(numbers) != count
        ):
            return None
        pixels = source.pixels(self.mode, made=self.size[0] * self.size[1])
        outside = (0, 0, 0) if operator.index(clears) else color
        if (warped := pixels.warped(self.size, numbers, resample, outside)) is None:
            return None
        self.recorded, self.palette = warped, source._palette()
        return True

    @recording("convert")
    def convert(self, mode: str, dither: int = 0) -> "StandIn | None":
        operator.index(dither)
        if mode == "L":
            return self.made(self.pixels("RGB").grey(), mode)
        return self.made(Recorded.merged([(self.pixels("L"), 0)] * 3), mode) if mode == "RGB" else None

    @recording("look up")
    def point(self, levels: list[int], mode: str | None) -> "StandIn | None":
        if mode is not None or type(levels) is not list:
            return None
        return self.made(self.pixels("RGB", "L").looked_up(_table_of(levels)))

    @recording("look up")
    def histogram(self) -> list[int] | None:
        return None if self.recorded is None else self.recorded.histogram()

    @recording("blur")
    def gaussian_blur(self, deviations: Any) -> "StandIn | None":
        return (
            self.made(self.pixels("RGB", "L").gaussian_blurred(deviations))
            if type(deviations) is tuple
            else None
        )

    @recording("blur")
    def box_blur(self, radii: Any) -> "StandIn | None":
        return self.made(self.pixels("RGB", "L").box_blurred(radii, 1)) if type(radii) is tuple else None

    @recording("convolve")
    def filter(self, size: Any, divisor: float, offset: float, weights: Any) -> "StandIn | None":
        if integers(size) != (3, 3) or type(weights) not in (tuple, list):
            return None
        return self.made(self.pixels("RGB", "L").convolved(weights, divisor, offset))
