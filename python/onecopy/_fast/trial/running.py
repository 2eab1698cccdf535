"""Makes samples both ways from the same draws, and compares them."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from onecopy._fast.batches import NativeBatches, Request
from onecopy._fast.comparison import Comparison, Tolerance
from onecopy._fast.declarations import arrangements
from onecopy._fast.draws import Arrange, Call, Draw, Rearrangement, in_order
from onecopy._fast.native_loader import NativeLoader
from onecopy._fast.reach import Reach
from onecopy._fast.translation import NotNative, Translation
from onecopy._fast.trial.tape import Tape, playing
from onecopy._fast.trial.tracing import Tracer
from onecopy._fast.trial.units import units_for
from onecopy._fast.unsupported import full_name
from onecopy.vision._engine import Driver


@dataclass
class Attempt:
    """The framework has made this sample, or has raised `error` for it."""

    number: int
    index: int
    calls: Call
    sample: Any = None
    error: Exception | None = None

    @property
    def has_draws(self) -> bool:
        return _has_draws(self.calls)


def _has_draws(call: Call) -> bool:
    return any(isinstance(item, Draw) or _has_draws(item) for item in call.items)


def _fetched(dataset: Any, index: int) -> Any:
    """Asks as torch's loader does."""
    several = getattr(dataset, "__getitems__", None)
    return several([index])[0] if several else dataset[index]


class Pair:
    """It holds a dataset and its translation.

    Attributes:
        is_random: Whether our steps draw. The framework's may do that where no tape sees it.
        compared: How many samples both have made.
        declined: Why the threads left the others to the framework.
        pixels: How many pixels the threads have made, as a measure of the time spent.
    """

    def __init__(
        self,
        native: NativeLoader,
        reach: Reach,
        driver: Driver,
        rearranged: Mapping[str, Rearrangement],
        chance: float | None = None,
    ) -> None:
        self._native, self._rearranged, self._chance = native, rearranged, chance
        self._tracer, self._arrangements = (
            Tracer(reach, native.declarations),
            arrangements(native.declarations),
        )
        self._batches = NativeBatches(native, driver, seed=0)
        self.compared = self.pixels = 0
        self.is_random = native.is_random
        self.declined: list[str] = []

    def _translation(self, index: int) -> Translation[Any]:
        located = self._native.locate_any([index])
        assert located is not None
        return self._native.parts[0 if located.parts is None else int(located.parts[0])].translation

    def attempt(self, number: int, index: int) -> Attempt:
        """Has the framework make a sample."""
        tape = Tape(units_for(number, self._chance), self._tracer.note)
        with playing(tape), self._tracer.watching() as calls:
            try:
                return Attempt(number, index, calls, sample=_fetched(self._native.dataset, index))
            except Exception as error:
                return Attempt(number, index, calls, error=error)

    def _units(self, call: Call) -> list[float]:
        draws = [
            item if isinstance(item, Draw) else Draw("steps", tuple(self._units(item)), item.thing)
            for item in call.items
        ]
        if rearrangement := self._rearranged.get(full_name(type(call.thing))):
            draws = rearrangement.applied_to(draws)
        arrange: Arrange = self._arrangements.get(id(call.thing), in_order)
        return arrange(call.thing, draws)

    def _script(self, attempt: Attempt) -> list[float]:
        try:
            return self._translation(attempt.index).script(attempt.calls, self._units)
        except (
            ValueError,
            IndexError,
            KeyError,
            TypeError,
        ):  # the draws are not those that the table expects
            return []

    def _for_the_table(self, attempt: Attempt) -> AbstractContextManager[None]:
        """A table may run the framework's own code, to pick a sample's images or to make its labels."""
        return playing(Tape(units_for(attempt.number, self._chance), lambda draw: None))

    def _rendered(self, attempts: Sequence[Attempt], *, together: bool) -> list[Request]:
        """The attempts come in falling order, since a partner is counted back from the end of the window."""
        batches, requests, scripts = self._batches, [], []
        batches.start_epoch()
        for group in [attempts] if together else [[each] for each in attempts]:
            with self._for_the_table(group[0]):
                request = batches.add([each.index for each in group])
            requests.append(request)
            own = list(map(self._script, group))
            scripts += own * (request.image_count // len(group))
        batches.submit(scripts)
        while batches:
            batches.wait()
            batches.drop_oldest()
        return requests

    def _difference(self, attempt: Attempt, request: Request, comparison: Comparison) -> str | None:
        try:
            with self._for_the_table(attempt):
                ours = self._batches.native_samples(request)
        except NotNative as reason:  # the framework then makes it, or raises for it
            self.declined.append(str(reason).rstrip("."))
            return None
        if attempt.error:
            return f"it raises {type(attempt.error).__name__}: {attempt.error!s:.80}"
        self.compared += 1
        self.pixels += request.pixel_count
        translation = self._translation(attempt.index)
        comparable, ours = translation.comparable, [translation.with_their_ties(ours[0], attempt.sample)]
        found = comparison.difference(comparable(ours)[0], comparable([attempt.sample])[0])
        return found and f"our sample{found}"

    def _comparison(self, index: int, tolerance: Tolerance | None) -> Comparison:
        translation = self._translation(index)
        if tolerance and not translation.is_random:  # ground truth for validation is exact
            tolerance = dataclasses.replace(tolerance, coordinate=0, mask_share=0)
        is_reduced = any(part.reduces for part in self._native.parts)
        return Comparison(tolerance, None if is_reduced else translation.pixel_step)

    def first_difference(self, attempts: Sequence[Attempt], tolerance: Tolerance | None) -> str | None:
        for attempt, request in zip(attempts, self._rendered(attempts, together=False), strict=True):
            if found := self._difference(attempt, request, self._comparison(attempt.index, tolerance)):
                return found
        return None

    def batch_difference(self, attempts: Sequence[Attempt], tolerance: Tolerance | None) -> str | None:
        """Compares a whole batch with what collate_fn makes of the framework's samples."""
        if any(each.error for each in attempts):
            return None
        [request] = self._rendered(attempts, together=True)
        try:
            with self._for_the_table(attempts[0]):
                ours = self._batches.native_batch(request)
        except NotNative:
            return None
        with self._tracer.watching():
            theirs = self._native.collate_fn([each.sample for each in attempts])
        index = attempts[0].index
        translation = self._translation(index)
        comparable, ours = translation.comparable, translation.with_their_ties(ours, theirs)
        found = self._comparison(index, tolerance).difference(comparable(ours), comparable(theirs))
        return found and f"our batch{found}"
