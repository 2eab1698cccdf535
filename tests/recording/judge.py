"""Runs a program plainly and recorded, and compares all that it could see after each line."""

import contextlib
import functools
import random
import re
import warnings
import zlib
from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image, ImageFile

from onecopy._fast.recording import RECORDER
from onecopy._fast.recording.state import LEAST_PIXELS, STATE
from recording import own_code
from recording.lines import PRELUDE, Writer

NEXT_BATCH = "# the batch ends here"
_LOOK = "v = [contents(each) for each in ({})]"


def _digest(content):
    return len(content), zlib.crc32(content)


def _outside(value):
    """Describes a value without asking for an image's pixels, which would end their recording."""
    if isinstance(value, Image.Image):
        palette = value.palette and (value.palette.mode, _digest(bytes(value.palette.palette)))
        file = [bool(getattr(value, name, None)) for name in ("fp", "tile")]
        return type(value), value.mode, value.size, dict(value.info), value.format, palette, file
    if isinstance(value, torch.Tensor):
        facts = type(value), value.dtype, value.shape, value.stride(), value.storage_offset(), value.device
        is_resizable = getattr(value.untyped_storage(), "resizable", bool)()
        traits = value.requires_grad, value.is_inference(), is_resizable
        # A copy is read, since NumPy's view would change the storage's traits.
        return facts, traits, value.is_meta or _outside(value.detach().clone().double().numpy())
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _outside(value.tolist())
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.flags.writeable, _digest(value.tobytes())
    if isinstance(value, list | tuple):
        return type(value), list(map(_outside, value))
    return _digest(value) if isinstance(value, bytes) else repr(value)


def _error(error):
    return type(error), re.sub(r"0x[0-9a-fA-F]+", "", str(error))


def contents(image):
    try:
        return image and (image.tobytes(), image.getpalette(), image.readonly, image.im.mode, image.im.size)
    except Exception as error:
        return _error(error)


@functools.cache
def _imports():
    exec(PRELUDE, variables := {"contents": contents})
    return variables


@dataclass
class Run:
    """It is one run of a program.

    Attributes:
        seen: What the program could see after each line.
        gains: How many operations were recorded.
    """

    folder: object
    lines: list = field(default_factory=list)
    seen: list = field(default_factory=list)
    gains: int = 0

    def __post_init__(self):
        self.variables = {**_imports(), **dict.fromkeys(("a", "b", "c", "t", "v")), "path_of": self._path_of}
        self._files = 0

    def _path_of(self, content):
        """Writes a new file or, with no content, empties the last one."""
        self._files += bool(content)
        (path := self.folder / f"{self._files}.jpg").write_bytes(content)
        return path

    def execute(self, line):
        torch.default_generator.manual_seed(len(self.lines))
        own_code.calls.clear()
        self.lines.append(line)
        error = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.simplefilter("ignore", ResourceWarning)  # these come whenever garbage is collected
            try:
                exec(line, self.variables)
            except Exception as raised:
                error = _error(raised)
        self.seen.append(
            {
                "error": error,
                "warnings": [(each.category, str(each.message)) for each in caught],
                "calls": list(own_code.calls),
                **{name: _outside(self.variables[name]) for name in "abctv"},
            }
        )


@contextlib.contextmanager
def _running(folder):
    before, run = ImageFile.LOAD_TRUNCATED_IMAGES, Run(folder)
    try:
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.simplefilter("ignore", ResourceWarning)
            yield run
            run.variables.clear()
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = before


def plain(lines, folder):
    with _running(folder) as run:
        for line in lines:
            run.execute(line)
    return run


def generated(seed, folder):
    """Writes a program while it runs it plainly."""
    rng = random.Random(seed)
    with _running(folder) as run:
        writer = Writer(rng, run.variables)
        run.execute(f"ImageFile.LOAD_TRUNCATED_IMAGES = {rng.random() < 0.3}")
        for _ in range(rng.randint(3, 14)):
            run.execute(writer.line() if rng.random() < 0.96 else NEXT_BATCH)
        # One image is looked at in the batch. The others are kept, and looked at outside of any.
        for line in (_LOOK.format(rng.choice("abc") + ","), NEXT_BATCH, _LOOK.format("a, b, c")):
            run.execute(line)
    return run


def recorded(lines, folder, least_pixels=LEAST_PIXELS):
    """The lines after the last end of a batch are not in any, unless the program has no such end."""

    def batch():
        STATE.least_pixels = least_pixels
        for line in remaining:
            run.execute(line)
            if line == NEXT_BATCH:
                break
        run.gains += STATE.gains

    remaining = iter(lines)
    with _running(folder) as run:
        for _ in range(max(lines.count(NEXT_BATCH), 1)):
            RECORDER.start_anew()
            RECORDER.run(batch)
        for line in remaining:
            run.execute(line)
    return run


def difference(expected, found):
    """Returns the program up to the first line that differs, and how it does. None if no line does."""
    for at, (one, other) in enumerate(zip(expected.seen, found.seen, strict=True)):
        if names := [name for name in one if one[name] != other[name]]:
            told = [
                f"{name}: plain {one[name]!s:.600}\n{name}: recorded {other[name]!s:.600}" for name in names
            ]
            return "\n".join([*expected.lines[: at + 1], *told])
    return None
