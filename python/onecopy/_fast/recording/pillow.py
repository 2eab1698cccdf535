"""Meets Pillow at its narrow waist: the property `im`, through which every method reaches the pixels.

The methods listed here get a stand-in from it. Any other caller gets a real core, so NumPy, drawing,
pickling and C extensions never see a stand-in. Pillow's own Python still checks every argument.
"""

import functools
import gc
import io
import sys
import weakref
from collections.abc import Container, Iterator
from threading import get_ident
from typing import Any

from PIL import Image, ImageFile, ImageOps, JpegImagePlugin

from onecopy._core import Recorded
from onecopy._fast.recording.bypassed import Bypassed
from onecopy._fast.recording.cache import place_of_jpeg
from onecopy._fast.recording.patches import Patch, is_of
from onecopy._fast.recording.stand_in import (
    CHANNELS,
    StandIn,
    c_module,
    color_of,
    filled_core,
    new_core,
    recorded_from,
    recording,
    size_of,
)
from onecopy._fast.recording.state import STATE
from onecopy._pillow import blend_rounds, is_whole

_REAL = type(new_core("L", (1, 1)))
_load_file = ImageFile.ImageFile.load
_DECODING = Bypassed(
    (JpegImagePlugin.JpegImageFile, "load_read load_prepare load_end"),
    (ImageFile.ImageFile, "load"),
    (Image.Image, "load"),
    (Image, "_getdecoder"),
)
# An image may be given its own of these, which a shortcut would not call.
_OVERRIDES = frozenset({"load", "load_read", "load_prepare", "load_end", "tobytes", "convert"})

# What a method does with a real core: leave it, record on it if it is large, or always wrap it. A method that
# takes several images must always wrap, since a real core refuses a stand-in for an argument.
_LEAVES, _RESUMES, _WRAPS, _FILTERS = range(1, 5)
_METHODS = {
    **dict.fromkeys(
        ("load", "copy", "_copy", "crop", "split", "getchannel", "thumbnail", "getpalette"), _LEAVES
    ),
    **dict.fromkeys(("convert", "point", "transpose"), _RESUMES),
    **dict.fromkeys(("resize", "paste", "_Image__transformer", "histogram"), _WRAPS),
    "filter": _FILTERS,
}


def _waist() -> dict[int, int]:
    """Returns, by the id of its code, each function that may be given a stand-in."""
    found = {vars(Image.Image).get(name): manner for name, manner in _METHODS.items()}
    found |= {Image.blend: _WRAPS, Image.merge: _WRAPS, ImageOps.exif_transpose: _LEAVES}
    own = {each.__code__: manner for each, manner in found.items() if each and is_of(each, "PIL")}
    _kept.extend(own)
    manners = {id(code): manner for code, manner in own.items()}
    if is_of(Image.merge, "PIL"):  # before Python 3.12 a comprehension has a frame of its own
        manners |= {id(each): _WRAPS for each in Image.merge.__code__.co_consts if hasattr(each, "co_code")}
    return manners


_kept: list[object] = []  # so that no id is used again
# One that the program has patched is not recorded, and so not checked either.
Bypassed((Image.Image, " ".join(_METHODS.keys() - {"_Image__transformer"})), (Image, "blend merge new"))


def _has_own_filter(frame: Any) -> bool:
    """The program's own filter would get the stand-in, and might give it to a C function."""
    given = frame.f_locals.get("filter")
    return not is_of(getattr(type(given), "filter", None), "PIL") or "filter" in getattr(
        given, "__dict__", ()
    )


def _im_property(stock: property) -> property:
    manners, get_stock, frame_at = _waist(), stock.fget, sys._getframe
    assert get_stock is not None

    def get(image: Any) -> Any:
        core = image._im
        kind = type(core)
        if kind is not StandIn and kind is not _REAL:
            return get_stock(image)
        manner = manners.get(id(frame_at(1).f_code))
        if manner and (STATE.thread != get_ident() or (manner == _FILTERS and _has_own_filter(frame_at(1)))):
            manner = None
        if kind is StandIn:
            if manner and core.real is None:
                return core
            core = image._im = core.real_core()
        if not manner or manner == _LEAVES:
            return core
        size = core.size
        return (
            StandIn(core.mode, size, None, core)
            if manner == _WRAPS or STATE.is_large(size[0] * size[1], core.mode)
            else core
        )

    def put(image: Any, core: Any) -> None:
        if type(core) is StandIn:
            STATE.holders += weakref.ref(image), weakref.ref(core)
        image._im = core

    return property(get, put)


def _settle(attributes: dict[str, Any]) -> None:
    if type(core := attributes.get("_im")) is StandIn:
        attributes["_im"] = core.real_core(is_forced=False)


def settle() -> None:
    """Gives real pixels to the images that outlive their batch."""
    holders, STATE.holders = STATE.holders, []
    for holder in holders:
        if isinstance(image := holder(), Image.Image):
            _settle(vars(image))
    # An image that has copied another's attributes holds a stand-in that was never assigned to it.
    if strays := [core for holder in holders if type(core := holder()) is StandIn]:
        for each in gc.get_referrers(*strays):
            if type(each) is dict or issubclass(type(each), Image.Image):
                _settle(each if type(each) is dict else vars(each))


def _is_pillows(image: Any) -> bool:
    """Tells whether it is an image with no method of the program's."""
    kind = type(image)
    return (
        issubclass(kind, Image.Image)
        and kind.__module__.startswith("PIL.")
        and _OVERRIDES.isdisjoint(vars(image))
    )


@functools.cache
def _reading(kind: type) -> Bypassed:
    methods = "load tobytes __array_interface__ convert"
    return Bypassed((kind, methods), (Image.Image, "load"), (Image, "_getencoder"))


_reading(Image.Image)  # so that the self-check's verdict depends on these


def _loaded_core(image: Any, modes: Container[str]) -> Any:
    """Loads an image to read its pixels. Returns None for one that Pillow must read, or raise for."""
    if not _is_pillows(image) or image.mode not in modes or _reading(image.__class__).patched():
        return None
    if "raw" in Image.ENCODERS or "raw" in Image.DECODERS:
        return None
    if getattr(image, "tile", None) and image.fp is None:  # NumPy hides what some releases raise for this
        return None
    image.load()
    core = image._im
    if type(core) is StandIn and core.real is not None:
        core = core.real
    return core if core.mode in modes and (core.mode, core.size) == (image.mode, image.size) else None


def recorded_of(image: object, *modes: str) -> Recorded | None:
    """Returns the pixels of one of Pillow's own images, if it has one of these modes. It loads the image."""
    if (core := _loaded_core(image, modes)) is None or type(core) is StandIn:
        return None if core is None else core.recorded
    try:
        return recorded_from(core)
    except ValueError:
        return None


def image_of(recorded: Recorded, mode: str) -> Image.Image:
    """Returns a new image, with nothing in its `info`."""
    return Image.Image()._new(StandIn(mode, recorded.size, recorded))  # type: ignore[arg-type]


def _canvas(mode: str, size: Any, color: object) -> StandIn | None:
    """Only `Image.new` gets a stand-in. A decoder asks for a core to write into."""
    size = size_of(size)
    if sys._getframe(3).f_code is not _NEW or not STATE.is_large(size[0] * size[1], mode):
        return None
    channels, (levels, pixel) = CHANNELS[mode], color_of(mode, color)
    return StandIn(
        mode, size, Recorded.filled(size, channels, levels), palette=pixel if mode == "P" else None
    )


_NEW = getattr(Image.new, "__code__", None) if is_of(Image.new, "PIL") else None


@recording("arrange", filled_core)
def _fill(mode: str, size: Any, color: object) -> StandIn | None:
    return _canvas(mode, size, color)


@recording("arrange", new_core)
def _new(mode: str, size: Any) -> StandIn | None:
    return _canvas(mode, size, 0)


@recording("blend", c_module.blend)
def _blend(first: Any, second: Any, share: float) -> StandIn | None:
    if type(first) is not StandIn or type(second) is not StandIn or first.mode == "P":
        return None
    return first.made(first.pixels("RGB", "L").blended(second.pixels(first.mode), share, blend_rounds()))


@recording("arrange", c_module.merge)
def _merge(mode: str, *bands: Any) -> StandIn | None:
    if mode != "RGB" or len(bands) != 3 or any(type(each) is not StandIn for each in bands):
        return None
    made: StandIn | None = bands[0].made(Recorded.merged([(each.pixels("L"), 0) for each in bands]), mode)
    return made


def _decoded_by_pillow(file: bytes) -> Recorded:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(file))
    _load_file(image)
    return recorded_from(image.im)


def _deferred(image: Any) -> Recorded | None:
    """Takes the file's bytes now, since the program may close it."""
    mode, size = image.mode, image.size
    tiles = [(codec, is_whole(box, size), *rest) for codec, box, *rest in image.tile]
    is_plain = tiles == [("jpeg", True, 0, (mode, ""))]
    if not is_plain or image.decoderconfig or image._im is not None or mode not in ("RGB", "L"):
        return None
    if not STATE.is_large(size[0] * size[1], mode) or not isinstance(image.fp, io.BufferedIOBase):
        return None
    if not _is_pillows(image) or "jpeg" in Image.DECODERS or _DECODING.patched():
        return None
    try:
        image.fp.seek(0)
        file = image.fp.read()
        return Recorded.jpeg(file, size, CHANNELS[mode], _decoded_by_pillow, place_of_jpeg(file, size))
    except (OSError, ValueError, TypeError):  # Pillow will meet the same
        return None


@functools.wraps(_load_file)
def _load_jpeg(image: Any) -> Any:
    is_ours = image.tile and type(image) is JpegImagePlugin.JpegImageFile and STATE.serves("decode")
    if is_ours and (recorded := _deferred(image)) is not None:
        STATE.gains += 1
        image.im = StandIn(image.mode, image.size, recorded)
        image.tile, image.readonly, image.map = [], 0, None
        if image._exclusive_fp:
            image.fp.close()
        image.fp = None
    return ImageFile.ImageFile.load(image)  # which may be the pixel cache's


def _to_bytes(stock: Any) -> Any:
    @functools.wraps(stock)
    def tobytes(image: Any, *arguments: Any, **named: Any) -> Any:
        """NumPy reads an image this way, and needs no core for it."""
        if not arguments and not named and STATE.serves("bytes"):
            core = _loaded_core(image, CHANNELS)
            if type(core) is StandIn and (recorded := core.recorded):
                STATE.note_forced()
                return recorded.to_bytes()
        return stock(image, *arguments, **named)

    return tobytes


def patches() -> Iterator[Patch]:
    """Yields none for a Pillow whose `im` is not its own property."""
    stock = vars(Image.Image).get("im")
    if not isinstance(stock, property) or not is_of(stock.fget, "PIL"):
        return
    yield Patch(Image.Image, "im", stock, _im_property(stock))
    for name, ours in {"fill": _fill, "new": _new, "blend": _blend, "merge": _merge}.items():
        yield Patch(c_module, name, getattr(c_module, name), ours)
    if is_of(_load_file, "PIL"):
        yield Patch(JpegImagePlugin.JpegImageFile, "load", _load_file, _load_jpeg)
    if is_of(Image.Image.tobytes, "PIL"):
        yield Patch(Image.Image, "tobytes", Image.Image.tobytes, _to_bytes(Image.Image.tobytes))
