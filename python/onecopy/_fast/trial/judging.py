"""Tries a table on probes, one step at a time, and then a loader on a few of its own samples."""

import dataclasses
from collections.abc import Callable, Iterator

from onecopy._fast.draws import Call, Rearrangement, rearrangements
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.probes import CLASSES, Probes
from onecopy._fast.reach import Reach
from onecopy._fast.translation import Trial
from onecopy._fast.trial.running import Attempt, Pair
from onecopy._fast.trial.tracing import Tracer
from onecopy._fast.trial.units import chance_of
from onecopy._fast.unsupported import Unsupported, full_name
from onecopy.vision._engine import Driver

_PIXELS_OF_A_TRIAL = 12_000_000  # large images get fewer samples, down to the trial's least
_MOST_REARRANGED = 10
_MOST_CLASSES = 91  # as many ids as COCO has
_OWN_SAMPLES = 4
_ADVICE = "Undo any edit or patch of it, or use a release that docs/fast.md lists"


def _draw_count(call: Call, kind: type) -> int:
    own = len(call.items) if type(call.thing) is kind else 0
    return max([own, *(_draw_count(item, kind) for item in call.items if isinstance(item, Call))])


class _Judge:
    """It runs the trials of one loader."""

    def __init__(self, native: NativeLoader, reach: Reach) -> None:
        self._native, self._reach, self._driver = native, reach, Driver(1)
        self.rearranged: dict[str, Rearrangement] = {}

    def _pair(self, trial: Trial) -> tuple[Pair, bool]:
        native = NativeLoader(trial.dataset, self._native.collate_fn, self._native.registry, is_probe=True)
        makes_batches = bool(trial.step is None and self._native.batch_makers and native.make_batches())
        return Pair(native, self._reach, self._driver, self.rearranged, chance_of(trial.step)), makes_batches

    def _rounds(self, trial: Trial, pair: Pair) -> Iterator[list[Attempt]]:
        """Each round has every probe once."""
        count, number, has_draws = len(trial.dataset), 0, pair.is_random
        while True:
            attempts = []
            for index in reversed(range(count)):
                if trial.prepare:
                    trial.prepare(index)
                # The shift keeps a probe from always getting the same kind of first draw.
                attempts.append(pair.attempt(number + (index + number // count) % count, index))
            yield attempts
            number += count
            has_draws |= any(each.has_draws for each in attempts)
            has_time = (
                number < trial.most_samples and pair.pixels < _PIXELS_OF_A_TRIAL and trial.step is not None
            )
            if not has_draws or not (has_time or number < trial.least_samples):
                return

    def _try(self, trial: Trial) -> tuple[str, Pair, list[Attempt]] | None:
        pair, makes_batches = self._pair(trial)
        for number, attempts in enumerate(self._rounds(trial, pair)):
            if problem := pair.first_difference(attempts, trial.tolerance):
                return problem, pair, attempts
            if makes_batches and not number and (problem := pair.batch_difference(attempts, trial.tolerance)):
                return problem, pair, attempts
        if pair.compared < len(pair.declined) / 3:
            raise Unsupported(f"the native threads cannot make its samples ({pair.declined[0]})")
        return None

    def _passes_rearranged(self, trial: Trial, pair: Pair, attempts: list[Attempt]) -> bool:
        """Looks for another order of the step's draws under which the whole trial passes."""
        kind = type(trial.step)
        count = max(_draw_count(each.calls, kind) for each in attempts)
        if (name := full_name(kind)) in self.rearranged:
            return False
        for rearrangement in rearrangements(min(count, _MOST_REARRANGED)):
            self.rearranged[name] = rearrangement
            if not pair.first_difference(attempts, trial.tolerance) and not self._try(trial):
                return True
        self.rearranged.pop(name, None)
        return False

    def run(self, trial: Trial) -> None:
        if not (found := self._try(trial)):
            return
        problem, pair, attempts = found
        if trial.step is None:
            raise Unsupported(
                f"onecopy does not load as this {self._native.name} does: on a test sample, {problem}. "
                f"{_ADVICE}"
            )
        if not self._passes_rearranged(trial, pair, attempts):
            kind = type(trial.step)
            raise Unsupported(
                f"the installed {kind.__name__} does not act as onecopy's: on a test sample, {problem}. "
                f"{_ADVICE}"
            )


def judge_steps(native: NativeLoader, reach: Reach, folder: str) -> dict[str, Rearrangement]:
    """Raises Unsupported unless our steps do what the installed ones do. Returns how some draw otherwise."""
    tracer = Tracer(reach, native.declarations)
    checks: list[Callable[[], None]] = [each.check for each in native.declarations if each.check]
    for check in checks:
        with tracer.watching():
            check()
    judge, probes = _Judge(native, reach), Probes(folder)
    for translation in {part.translation.identity: part.translation for part in native.parts}.values():
        for trial in translation.trials(probes):
            judge.run(trial)
        # A fork may treat some classes in a way of their own, as by swapping left and right on a flip.
        for first in range(CLASSES, min(translation.class_count, _MOST_CLASSES), probes.label_count):
            *_, whole = translation.trials(Probes(folder, first_label=first))
            judge.run(dataclasses.replace(whole, least_samples=2 * len(probes)))
    return judge.rearranged


def judge_own_samples(native: NativeLoader, reach: Reach, rearranged: dict[str, Rearrangement]) -> None:
    """Raises Unsupported unless a few of the loader's own samples come out alike."""
    pair, length = Pair(native, reach, Driver(1), rearranged), len(native.dataset)
    # The two would pick other partners.
    has_partners = any(
        part.translation.replaces_samples or part.recipe(None, 0).mixes for part in native.parts
    )
    has_own_generators = any(part.translation.has_own_generators for part in native.parts)
    widest = max((part.translation.tolerance for part in native.parts), key=lambda each: each.mean)
    tolerance = None if has_partners or has_own_generators else widest
    indices = (
        sorted({step * (length - 1) // (_OWN_SAMPLES - 1) for step in range(_OWN_SAMPLES)}) if length else []
    )
    for number, index in enumerate(indices, 6):  # whose draws are ordinary ones
        attempts = [pair.attempt(number, index)]
        if attempts[0].error and tolerance is None:
            continue
        problem = pair.first_difference(attempts, tolerance)
        if not problem and native.batch_makers:
            problem = pair.batch_difference(attempts, tolerance)
        if problem:
            raise Unsupported(f"the native threads would not match it: for dataset[{index}], {problem}")
    if len(pair.declined) > len(indices) // 2:
        raise Unsupported(f"the native threads cannot make its samples ({pair.declined[0]})")
