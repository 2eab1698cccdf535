"""Generated programs must see the same plain and recorded. RECORDED_PROGRAMS=20000 makes a long run."""

import itertools
import os
import random

import pytest

from onecopy import _core
from onecopy._fast.recording import current_setup
from onecopy._fast.recording.stand_in import StandIn
from onecopy._fast.recording.state import LEAST_PIXELS
from recording import judge
from recording.inputs import DAMAGES, JPEG_KINDS
from recording.lines import CONTEXTS, SHORTCUTS, Writer

PROGRAMS = int(os.environ.get("RECORDED_PROGRAMS", "200"))
pytestmark = pytest.mark.timeout(180 + PROGRAMS // 10)
_OPEN = "a = Image.open(io.BytesIO(encoded('420', (70, 50), 1)))"


@pytest.fixture
def simd_levels():
    """Gives the rank of each that this processor has."""
    yield list(itertools.takewhile(_core.use_simd_level, itertools.count()))
    _core.use_simd_level(0)


def _recorded_alike(expected, least_pixels=LEAST_PIXELS):
    found = judge.recorded(expected.lines, expected.folder, least_pixels)
    if told := judge.difference(expected, found):
        pytest.fail(f"At {_core.simd_level()}, recording from {least_pixels} pixels:\n{told}", pytrace=False)
    return found


def test_every_operation_gives_the_installed_libraries_bytes(tmp_path):
    judge.plain([], tmp_path)  # imports them
    assert current_setup().problem is None
    assert {"decode", "resize", "warp", "compose", "to_dtype"} <= current_setup().operations


def test_generated_programs_see_the_same_at_every_simd_level(tmp_path, simd_levels):
    gains, lines, errors = [], 0, 0
    for seed in range(PROGRAMS):
        expected = judge.generated(seed, tmp_path)
        for rank in simd_levels:
            _core.use_simd_level(rank)
            gains.append(_recorded_alike(expected, LEAST_PIXELS * ((seed + rank) % 2)).gains)
        lines += len(expected.lines)
        errors += sum(each["error"] is not None for each in expected.seen)
    assert sum(map(bool, gains)) > 0.85 * len(gains)
    assert sum(gains) > 5 * len(gains)
    assert 0.03 * lines < errors < 0.2 * lines


def test_a_damaged_jpeg_raises_at_the_same_call_or_has_the_same_pixels(tmp_path):
    cases = itertools.cycle(itertools.product(JPEG_KINDS, (None, *DAMAGES), (False, True)))
    deferred, refused = dict.fromkeys((None, *DAMAGES), 0), 0
    for seed, (kind, damage, loads_truncated) in zip(range(2 * PROGRAMS), cases, strict=False):
        writer = Writer(random.Random(seed), {})
        lines = [
            f"ImageFile.LOAD_TRUNCATED_IMAGES = {loads_truncated}",
            f"a = Image.open(io.BytesIO(encoded({kind!r}, {writer.new_size()}, {seed}, {damage!r})))",
            f"b = a.crop({writer.box()})",
            f"ImageFile.LOAD_TRUNCATED_IMAGES = {not loads_truncated}",
            "v = contents(b), contents(a)",
        ]
        expected = judge.plain(lines, tmp_path)
        deferred[damage] += _recorded_alike(expected, 0).gains > 0
        refused += expected.seen[2]["error"] is not None
    assert min(deferred[each] for each in (None, "header", "scan", "gap")) > PROGRAMS // 20
    assert refused > PROGRAMS // 10


@pytest.mark.parametrize("shortcut", SHORTCUTS)
def test_a_shortcut_is_not_taken_where_the_program_would_notice(tmp_path, shortcut):
    call = f"v = {shortcut.format(x='a')}"
    assert _recorded_alike(judge.plain([_OPEN, call], tmp_path)).gains > 1
    lines = [line for context in CONTEXTS for line in (_OPEN, f"with {context}: {call}")]
    _recorded_alike(judge.plain(lines, tmp_path))


_STEPS = "[V.PILToTensor(), V.ToDtype(torch.float32, True), V.Normalize([0.5] * 3, [0.3] * 3)]"
_FLOATS = "t = tensor((9, 8), 2, torch.float32, 'planar'); step = T.Normalize([0.5] * 3, [0.3] * 3)"
_RARE = {
    "a grey image with a palette": """
        a = picture('P', (60, 50), 1).point(range(256), 'L').transpose(0)
        v = a.getpalette()""",
    "a transparent colour that Pillow warns of": """
        a.info['transparency'] = b'ab'
        b = T.Grayscale(3)(a)""",
    "an image wider than a recorded one can be": """
        a = picture('RGB', (70000, 2), 1)
        v = T.ToTensor()(a), F.adjust_hue(a, 0.1).tobytes(), a.resize((99, 2)).tobytes()""",
    "an encoder of the program's": """
        raw = noting(Image.core.raw_encoder, 'encoder')
        with mock.patch.dict(Image.ENCODERS, raw=raw): v = a.copy().tobytes(), T.ToTensor()(a)""",
    "an image's own method": """
        a.convert = noting(a.convert, 'convert')
        v = F.adjust_hue(a, 0.1).tobytes()""",
    "a copy of an image's attributes that is kept": f"""
        a = twin(a.transpose(0))
        {judge.NEXT_BATCH}
        v = a.tobytes()""",
    "an access to pixels that is kept": f"""
        px = a.load(); b = a.copy(); a.paste(9, (0, 0, 5, 5))
        {judge.NEXT_BATCH}
        px[7, 7] = px[1, 1]; v = a.tobytes(), b.tobytes()""",
    "threads that ask for the same damaged file": """
        a = Image.open(io.BytesIO(encoded('420', (600, 500), 4, 'gap'))).transpose(0)
        a = Image.blend(a, a.transpose(1), 0.4)
        v = in_threads(*[a.transpose(each).tobytes for each in range(4)])""",
    "a kernel of the program's under Compose": f"""
        kernels = V.functional._utils._KERNEL_REGISTRY[V.functional.normalize]
        own = {{torch.Tensor: lambda image, **_: -image}}
        with mock.patch.dict(kernels, own): t = V.Compose({_STEPS})(a)""",
    "one of torchvision's functions in another's place": """
        swapped = mock.patch.object(F, 'to_tensor', F.pil_to_tensor)
        with swapped, contextlib.suppress(TypeError): t = T.Compose([T.ToTensor(), step])(a)""",
    "steps that are drawn for each call": """
        drawn = property(noting(lambda _: [T.ToTensor()], 'steps'))
        kind = type('Drawing', (T.Compose,), {'transforms': drawn, '__init__': lambda _: None})
        v = kind()(np.array(a))""",
    "normalising in place": """
        step.inplace = True
        v = step(t) is t, V.Normalize([0.1] * 3, [2.0] * 3, True)(t) is t""",
    "a script": "v = torch.jit.script(step)(t), torch.jit.script(F.normalize)(t, [1.0] * 3, [2.0] * 3)",
    "a trace": "v = torch.jit.trace(step, t)(-t)",
    "a dual tensor": """
        ad = torch.autograd.forward_ad
        with ad.dual_level(): v = ad.unpack_dual(step(ad.make_dual(t, t))).tangent""",
}


@pytest.mark.parametrize("name", _RARE)
def test_a_rare_program_sees_the_same(tmp_path, name):
    lines = [
        "import contextlib; from unittest import mock",
        _OPEN,
        _FLOATS,
        *map(str.strip, _RARE[name].strip().splitlines()),
    ]
    judge.plain(lines, tmp_path)  # torch gives some warnings only once
    expected = judge.plain(lines, tmp_path)
    assert not any(each["error"] for each in expected.seen)
    _recorded_alike(expected)


def test_the_judge_notices_one_wrong_level(tmp_path, monkeypatch):
    expected = judge.plain([_OPEN, "a = a.point(lambda v: v)", "v = contents(a)"], tmp_path)
    assert _recorded_alike(expected).gains
    point = StandIn.point
    monkeypatch.setattr(StandIn, "point", lambda self, levels, mode: point(self, [1, *levels[1:]], mode))
    assert "v: recorded" in judge.difference(expected, judge.recorded(expected.lines, tmp_path))
