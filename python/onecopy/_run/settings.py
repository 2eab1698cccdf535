"""The settings of a run. They live in the environment, which every process beneath it inherits.

`onecopy run` imports this before every command, so it imports the rest of onecopy only when it must.
"""

import os

from onecopy._environment import FAST, QUIET, RUN, is_on, run_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

RECYCLE = "ONECOPY_RECYCLE"
STALL_TIMEOUT = "ONECOPY_STALL_TIMEOUT"
ON_REPLAY_MISMATCH = "ONECOPY_ON_REPLAY_MISMATCH"
CACHE_PIXELS = "ONECOPY_CACHE_PIXELS"
REDUCED_DECODING = "ONECOPY_REDUCED_DECODING"
EXACT = "ONECOPY_EXACT"
STRICT = "ONECOPY_STRICT"
GPU = "ONECOPY_GPU"
GPU_DECODING = "ONECOPY_GPU_DECODING"
_SWITCHES = {
    "fast": FAST,
    "reduced_decoding": REDUCED_DECODING,
    "exact": EXACT,
    "strict": STRICT,
    "gpu": GPU,
    "gpu_decoding": GPU_DECODING,
}

NEVER = 2**62  # as a limit in bytes
_OF_LAUNCHER = "l"  # no hexadecimal digit


def start_run() -> None:
    """Give a new run its name."""
    from onecopy._os.launchers import launcher_of_ranks

    # Under `srun onecopy run`, the tasks of a machine must come to the same name.
    if launcher := launcher_of_ranks():
        pid, started = launcher
        os.environ[RUN] = f"{pid}-{_OF_LAUNCHER}{started % 2**28:07x}"
    else:
        os.environ[RUN] = f"{os.getpid()}-{os.urandom(4).hex()}"


def is_first_process() -> bool:
    return (run_name() or "").partition("-")[0] == str(os.getpid())


def ends_with_last_process() -> bool:
    """False where a script may start another program in this run. A launcher's next job is another run."""
    return is_first_process() or (run_name() or "").partition("-")[2].startswith(_OF_LAUNCHER)


def _bytes_in(text: str, name: str) -> int | None:
    if text == "auto":
        return None
    if text == "never":
        return NEVER
    from onecopy._errors import InputError, checked_size

    name = f"{name}, unless it is auto or never,"
    if (size := checked_size(name, text)) < 2**20:  # no worker is that small: the unit was forgotten
        raise InputError(f"{name} must be at least 1M, not {text!r}. Give a unit, as in 2G.")
    return size


def _seconds_in(text: str, name: str) -> float:
    try:
        if 0 < float(text) < 2**31:
            return float(text)
    except ValueError:
        pass
    from onecopy._errors import InputError

    raise InputError(f"{name} must be a positive number of seconds, not {text!r}.")


def choose(
    quiet: bool | None, recycle: str | int | None, stall_timeout: str | float | None, names: tuple[str, str]
) -> None:
    """None keeps a setting as it is. `names` are what the caller knows the last two as."""
    chosen = {}
    if quiet is not None:
        chosen[QUIET] = "1" if quiet else "0"
    if recycle is not None:
        chosen[RECYCLE] = str(recycle)
        _bytes_in(str(recycle), names[0])
    if stall_timeout is not None:
        chosen[STALL_TIMEOUT] = str(_seconds_in(str(stall_timeout), names[1]))
    os.environ.update(chosen)


def _replay_choice_in(text: str, name: str) -> str:
    from onecopy._errors import checked_choice

    return checked_choice(name, text, "raise", "continue")


def choose_on_replay_mismatch(choice: str | None, name: str) -> None:
    """None keeps the setting as it is. `name` is what the caller knows it as."""
    if choice is not None:
        os.environ[ON_REPLAY_MISMATCH] = _replay_choice_in(choice, name)


def _cache_size(text: str, name: str) -> bool | int:
    from onecopy._errors import checked_size

    return text == "auto" or checked_size(f"{name}, unless it is auto,", text)


def _conflict(spelled: "Callable[[str], str]", wanted: list[str], on: set[str]) -> str | None:
    """`wanted` are the options that the caller turns on, and `on` has the inherited switches too."""
    if wanted and "fast" not in on:
        return f"{spelled(wanted[0])} needs {spelled('fast')}. Give that too."
    if "gpu_decoding" in wanted and "gpu" not in on:
        return f"{spelled('gpu_decoding')} needs {spelled('gpu')}. Give that too."
    if "exact" in wanted and "reduced_decoding" in wanted:
        return (
            f"{spelled('reduced_decoding')} changes pixels, and {spelled('exact')} keeps them. Give only one."
        )
    if "exact" in wanted and "gpu" in wanted:
        return f"{spelled('gpu')} serves only the tables, and {spelled('exact')} uses none. Give only one."
    return None


def choose_fast(
    spelled: "Callable[[str], str]",
    fast: bool | None,
    cache_pixels: bool | int | str | None,
    **switches: bool | None,
) -> None:
    """None keeps a setting as it is. `spelled` gives the caller's name for each argument."""
    chosen = {
        _SWITCHES[name]: str(int(bool(on)))
        for name, on in {"fast": fast, **switches}.items()
        if on is not None
    }
    if cache_pixels is not None:
        chosen[CACHE_PIXELS] = "auto" if cache_pixels is True else str(cache_pixels or 0)
        _cache_size(chosen[CACHE_PIXELS], spelled("cache_pixels"))
    wanted = [name for name, on in {"cache_pixels": cache_pixels, **switches}.items() if on]
    on = {
        name for name, variable in _SWITCHES.items() if chosen.get(variable, str(int(is_on(variable)))) == "1"
    }
    if conflict := _conflict(spelled, wanted, on):
        from onecopy._errors import InputError

        raise InputError(conflict)
    os.environ.update(chosen)


def pixel_cache() -> bool | int | None:
    """As `Pipeline` takes it. None if the user has not said."""
    try:
        return _cache_size(text, CACHE_PIXELS) if (text := os.environ.get(CACHE_PIXELS)) else None
    except ValueError as error:
        _ignore(error)
        return None


def reduces_decoding() -> bool:
    return is_on(REDUCED_DECODING)


def is_exact() -> bool:
    return is_on(EXACT)


def is_strict() -> bool:
    return is_on(STRICT)


def renders_on_gpu() -> bool:
    return is_on(GPU)


def decodes_on_gpu() -> bool:
    return is_on(GPU_DECODING)


def check_inherited() -> None:
    _bytes_in(os.environ.get(RECYCLE) or "auto", RECYCLE)
    if text := os.environ.get(STALL_TIMEOUT):
        _seconds_in(text, STALL_TIMEOUT)
    if text := os.environ.get(ON_REPLAY_MISMATCH):
        _replay_choice_in(text, ON_REPLAY_MISMATCH)


def _ignore(error: ValueError) -> None:
    """A job that is under way must not fail over a variable of ours."""
    from onecopy._errors import warn

    warn(f"{error} It is ignored.")


def max_worker_memory() -> int | None:
    """Bytes past which a worker is recycled. None leaves that to the memory that is left."""
    try:
        return _bytes_in(os.environ.get(RECYCLE) or "auto", RECYCLE)
    except ValueError as error:
        _ignore(error)
        return None


def stall_timeout() -> float | None:
    text = os.environ.get(STALL_TIMEOUT)
    try:
        return _seconds_in(text, STALL_TIMEOUT) if text else None
    except ValueError as error:
        _ignore(error)
        return None


def goes_on_after_replay_mismatch(option: str | None = None) -> bool:
    """Whether a stream goes on although its replay differs. A loader's own option comes first."""
    try:
        text = option or os.environ.get(ON_REPLAY_MISMATCH) or "raise"
        return _replay_choice_in(text, ON_REPLAY_MISMATCH) == "continue"
    except ValueError as error:
        _ignore(error)
        return False
