"""Records the images beneath a loader's own code, for one batch at a time."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from onecopy import _core
from onecopy._cache import cache_folder, read_json, write_json
from onecopy._fast.recording.cache import caching
from onecopy._fast.recording.patches import Applied, Patch
from onecopy._fast.recording.state import LEAST_PIXELS, STATE
from onecopy._fast.trial import digest_of, installation
from onecopy._os.processes import call_in_forked_child
from onecopy._run import notices

_Result = TypeVar("_Result")
_OLDEST_PILLOW = 11
# The patches and the verdict depend on which of these the program has imported, and in which release.
_LIBRARIES = ("PIL.Image", "torchvision.transforms", "torchvision.transforms.v2")
_LONGEST_REST = 64  # batches


@dataclass(frozen=True)
class Setup:
    """It says what can be recorded with the libraries that the program has imported."""

    patches: tuple[Patch, ...] = ()
    operations: frozenset[str] = frozenset()
    settle: Callable[[], None] = lambda: None
    problem: str | None = None  # why some or all of Pillow is left alone


@contextlib.contextmanager
def _recording(setup: Setup, operations: frozenset[str], least_pixels: int) -> Iterator[None]:
    applied = Applied(setup.patches)
    STATE.thread, STATE.operations, STATE.least_pixels = threading.get_ident(), operations, least_pixels
    STATE.gains = STATE.copies = 0
    try:
        yield
    finally:
        try:
            setup.settle()
        finally:
            STATE.thread = None
            applied.undo()


def _verdict(setup: Setup) -> tuple[list[str], list[str]]:
    from PIL import features

    from onecopy._fast.recording.bypassed import hindrances
    from onecopy._fast.recording.self_check import sound_operations

    def run_recorded(operations: frozenset[str], work: Callable[[], object]) -> object:
        with _recording(setup, operations, 0):
            return work()

    modules = [
        sys.modules.get(name) for name in (*_LIBRARIES, "PIL._imaging", "torchvision", "torch", "numpy")
    ]
    releases = [(getattr(each, "__file__", None), getattr(each, "__version__", None)) for each in modules]
    patched = [(str(each.name), getattr(each.stock, "__module__", None)) for each in setup.patches]
    key = digest_of(
        [
            "recording",
            installation(),
            _core.simd_level(),
            releases,
            features.version("jpg"),
            patched,
            hindrances(),
        ]
    )
    folder = cache_folder()
    match folder and read_json(folder.verdicts(key)):
        case [list(sound), list(unsound)]:
            return sound, unsound
    found = sound_operations(run_recorded)
    STATE.forced.clear()  # those calls were not the program's
    if folder:
        write_json(folder.verdicts(key), found)
    return found


@functools.cache
def _setup_for(imported: tuple[bool, ...]) -> Setup:
    if not imported[0]:
        return Setup()
    version = sys.modules["PIL"].__version__
    if int(version.partition(".")[0]) < _OLDEST_PILLOW:
        return Setup(problem=f"Pillow {version} cannot be recorded. Install Pillow {_OLDEST_PILLOW} or later")
    from onecopy._fast.recording import pillow, torchvision

    if not (patches := tuple(pillow.patches())):
        return Setup(problem=f"Pillow {version} keeps its pixels in a way that onecopy does not know")
    setup = Setup((*patches, *torchvision.patches()), settle=pillow.settle)
    sound, unsound = _verdict(setup)
    problem = (
        f"onecopy does not give the installed libraries' bytes for: {', '.join(unsound)}" if unsound else None
    )
    return Setup(setup.patches, frozenset(sound), setup.settle, problem)


def current_setup() -> Setup:
    """The first call for these libraries on a machine checks every operation against them."""
    return _setup_for(tuple(name in sys.modules for name in _LIBRARIES))


class Recorder:
    """There is one for the process. It rests for ever longer while the batches give it nothing to save."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rest, self._resting, self._batches = 0, 0, 0
        self.has_gained = False

    def _count(self) -> None:
        self._rest = 0 if STATE.gains > STATE.copies else min(2 * self._rest + 1, _LONGEST_REST)
        self._resting = self._rest // 2
        if STATE.gains and not self.has_gained:
            self.has_gained = True
            notices.recorded()
        self._batches += 1
        # A worker may be killed at any time, so it tells after 1, 2, 4... batches.
        if STATE.forced and self._batches.bit_count() == 1:
            notices.forced_pixels(STATE.forced)
            STATE.forced.clear()

    def run(self, make_batch: Callable[..., _Result], *arguments: Any) -> _Result:
        """Within another batch, or beside another thread's, this only calls the function."""
        if self._resting:
            self._resting -= 1
        elif self._lock.acquire(blocking=False):
            try:
                setup = current_setup()
                with _recording(setup, setup.operations, LEAST_PIXELS), caching():
                    batch = make_batch(*arguments)
                self._count()
                return batch
            finally:
                self._lock.release()
        return make_batch(*arguments)

    def gains_in(self, fetch: Callable[[Any], object], request: object) -> bool:
        """Tells whether anything is recorded in one batch. `fetch` calls `run`."""
        self.start_anew()
        fetch(request)
        return STATE.gains > 0

    def start_anew(self) -> None:
        """Ends any rest, since a new loader may have other images."""
        self._rest = self._resting = 0

    def forget_parent(self) -> None:
        self._lock, self._batches, self._rest, self._resting = threading.Lock(), 0, 0, 0
        STATE.forced.clear()


RECORDER = Recorder()
call_in_forked_child(RECORDER.forget_parent)
