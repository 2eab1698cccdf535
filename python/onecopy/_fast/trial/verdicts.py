"""Keeps each trial's verdict for the machine, for as long as the code and the settings stay the same."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from onecopy._cache import Inputs, cache_folder, noting_variables, read_json, write_json
from onecopy._errors import failure_text
from onecopy._fast.declarations import require_defaults
from onecopy._fast.draws import Rearrangement
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.reach import Reach
from onecopy._fast.trial.child import in_child
from onecopy._fast.trial.fingerprint import digest_of, fingerprint_of, installation, settings_of
from onecopy._fast.trial.judging import judge_own_samples, judge_steps
from onecopy._fast.trial.tape import EndlessDraws
from onecopy._fast.trial.tracing import ForeignCode
from onecopy._fast.unsupported import Unsupported

_SECONDS = 120  # for a machine on which every rank tries at once
_KEPT = 4  # under one key, for a program that sometimes patches a library and sometimes does not


@dataclass
class Verdict:
    """It says why a trial failed, if it did, and for which code that holds."""

    problem: str | None
    reach: Reach
    rearranged: dict[str, Rearrangement]
    is_lasting: bool = True  # the fingerprint covers the cause
    fingerprint: str = ""

    def as_json(self) -> dict[str, Any]:
        reach = self.reach
        modules = {name: sorted(names) for name, names in reach.modules.items()}
        return {
            **vars(self),
            "reach": [modules, sorted(reach.classes), sorted(reach.mentioned), sorted(reach.variables)],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Verdict":
        modules, classes, mentioned, variables = saved["reach"]
        reach = Reach(
            {name: set(names) for name, names in modules.items()},
            set(map(tuple, classes)),
            set(mentioned),
            set(variables),
        )
        rearranged = {name: Rearrangement(*each) for name, each in saved["rearranged"].items()}
        return cls(saved["problem"], reach, rearranged, saved["is_lasting"], saved["fingerprint"])


# It takes the reach to fill, and a folder. It raises Unsupported, or says which steps draw otherwise.
_Judge = Callable[[Reach, str], dict[str, Rearrangement] | None]
_in_process: dict[str, list[Verdict]] = {}


def _judged(judge: _Judge, folder: str) -> dict[str, Any]:
    verdict = Verdict(None, Reach(), {})
    read: Inputs = {}
    with noting_variables(read):
        try:
            verdict.rearranged = judge(verdict.reach, folder) or {}
        except Unsupported as reason:
            verdict.problem = str(reason)
        except EndlessDraws:
            verdict.problem = "one of its steps never stops drawing"
        except ForeignCode as reason:
            verdict.problem, verdict.is_lasting = str(reason), False
        except Exception as error:  # as for a full disk
            verdict.problem, verdict.is_lasting = f"trying its steps failed ({failure_text(error)})", False
    verdict.reach.variables = set(read)
    return verdict.as_json()


def _saved(key: str) -> list[Verdict]:
    folder = cache_folder()
    listed: Any = folder and read_json(folder.verdicts(key))
    try:
        return list(map(Verdict.from_json, listed or ()))
    except (KeyError, TypeError, ValueError, AttributeError):
        return []


def _verdict(
    key: str, native: NativeLoader, judge: _Judge, seconds: float, *, keeps_failure: bool
) -> Verdict:
    def holding(verdicts: list[Verdict]) -> Verdict | None:
        return next(
            (
                each
                for each in verdicts
                if each.fingerprint == fingerprint_of(each.reach, native.declarations)
            ),
            None,
        )

    if found := holding(_in_process.get(key, [])):
        return found
    if not (found := holding(saved := _saved(key))):
        found = Verdict.from_json(in_child(functools.partial(_judged, judge), seconds))
        found = dataclasses.replace(found, fingerprint=fingerprint_of(found.reach, native.declarations))
        is_kept = found.is_lasting and (keeps_failure or not found.problem)
        if is_kept and (folder := cache_folder()):
            write_json(folder.verdicts(key), [each.as_json() for each in [found, *saved][:_KEPT]])
    if found.is_lasting:
        _in_process[key] = [found, *_in_process.get(key, [])][:_KEPT]
    return found


def verdict_on_steps(native: NativeLoader) -> Verdict:
    """Tries the loader's steps on probes, unless this machine has, for the same code and settings."""
    collate_fn = native.collate_fn if native.batch_makers else None
    identities = [(part.translation.identity, part.translation.class_count) for part in native.parts]
    key = digest_of(
        [installation(), native.default_dtype, identities, settings_of(native.declarations, collate_fn)]
    )
    return _verdict(key, native, functools.partial(judge_steps, native), _SECONDS, keeps_failure=True)


def require_alike(native: NativeLoader, timeout: float | None) -> Reach:
    """Raises Unsupported unless the threads would make the framework's samples. Returns the code that ran."""
    steps = verdict_on_steps(native)
    if steps.problem:
        raise Unsupported(steps.problem)
    require_defaults(native.declarations, steps.reach.mentioned)
    # A failure may come of the files, which the key does not cover.
    own = _verdict(
        digest_of([steps.fingerprint, native.identity, bool(native.batch_makers)]),
        native,
        lambda reach, folder: judge_own_samples(native, reach, steps.rearranged),
        min(timeout + 1, _SECONDS) if timeout else _SECONDS,
        keeps_failure=False,
    )
    if own.problem:
        raise Unsupported(own.problem)
    return steps.reach
