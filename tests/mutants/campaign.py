"""Runs mutants against one loader. The judge of a mutant's output shares no code with the product."""

import collections
import json
import os
import random
import signal
import tempfile
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from fast_runs import fast, leaves_of
from mutants.mutating import lines_run, live_functions, mutants_of, rewrite_harmlessly
from onecopy._fast.trial import verdicts

SAME, CAUGHT, FOLLOWED, REDRAWN = "same output", "caught", "followed", "same distribution"
PASSED_PIXELS, PASSED_WRONG = "PASSED with other pixels", "PASSED with a wrong label or scale"
_SECONDS = 300


@dataclass(frozen=True)
class Subject:
    """`make_loader` gives a new loader on the same files each time, with a worker and its own collate_fn."""

    make_loader: Callable
    packages: tuple  # whose functions are mutated
    samples: int = 24
    spared: tuple = ()  # parts of the names of functions that only choose partners


def _seed(number):
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)


def _plain_samples(subject):
    """Each sample has its own seed, so that a draw more in one does not change the others."""
    _seed(0)
    loader = subject.make_loader()
    dataset = loader.dataset if hasattr(loader.dataset, "__getitem__") else None
    if dataset is None or isinstance(dataset, torch.utils.data.IterableDataset):
        dataset = loader.dataset.dataset
    for number in range(subject.samples):
        _seed(number)
        yield leaves_of(loader.collate_fn([dataset[number % len(dataset)]]))


def _fast_samples(subject):
    """None if --fast steps aside."""
    _seed(0)
    with fast() as said:
        batches = iter(subject.make_loader())
        if said and "native threads (" not in said[0]:
            return None
        found = [leaves_of(batch) for _, batch in zip(range(8), batches, strict=False)]
    return found if "native threads (" in said[0] else None


def _change(ours, theirs):
    """None, "pixels", or "wrong" for a label, a size or the pixels' scale."""
    if ours.keys() != theirs.keys():
        return "wrong"
    found = None
    for place, own in ours.items():
        other = theirs[place]
        if not isinstance(own, np.ndarray | torch.Tensor) or type(own) is not type(other):
            if type(own) is not type(other) or own != other:
                return "wrong"
            continue
        own, other = np.asarray(own), np.asarray(other)
        if (own.shape, own.dtype) != (other.shape, other.dtype):
            return "wrong"
        if own.tobytes() == other.tobytes():
            continue
        own, other = own.astype(float), other.astype(float)
        if own.ndim < 3 or own.shape[-3] != 3 or "mask" in place or "keypoints" in place:
            if not np.allclose(own, other, rtol=1e-5, atol=1e-5):  # float32's last digits are no change
                return "wrong"
        elif not 0.9 < (np.abs(own).mean() + 1e-6) / (np.abs(other).mean() + 1e-6) < 1.1:
            return "wrong"
        else:
            found = "pixels"
    return found


def _worst_change(samples, expected):
    found = None
    try:
        for ours, theirs in zip(samples, expected, strict=True):
            found = _change(ours, theirs) or found
            if found == "wrong":
                break
    except Exception:
        return "raises"
    return found


def _in_fork(work):
    """What it returns, or None if it hangs or crashes."""
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryDirectory() as cache:
        if not (child := os.fork()):
            try:
                os.environ["ONECOPY_CACHE"] = cache
                warnings.simplefilter("ignore")
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(_SECONDS)
                json.dump(work(), answer)
                answer.flush()
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        answer.seek(0)
        return json.loads(answer.read() or "null")


class Campaign:
    def __init__(self, subject):
        torch.set_num_threads(1)  # the mutants run in forks
        self.subject = subject
        self.expected = list(_plain_samples(subject))
        assert not _worst_change(_plain_samples(subject), self.expected), "its samples must repeat for a seed"
        self.expected_fast = _fast_samples(subject)
        assert self.expected_fast, "--fast must take the loader as it is"
        assert not _worst_change(_fast_samples(subject), self.expected_fast), "--fast must repeat for a seed"
        # The constructors are left out, since the tables read what they made.
        loader = subject.make_loader()
        once = Subject(lambda: loader, subject.packages, subject.samples)
        lines, codes = lines_run(lambda: list(_plain_samples(once)), subject.packages)
        self.functions = live_functions(codes)
        self.mutants = [
            each
            for each in mutants_of(self.functions, lines)
            if not any(part in each.function_name for part in subject.spared)
        ]

    def chosen(self, count, seed=0):
        """A seeded order that takes one from each function in turn, so that a few reach every step."""
        generator, groups = random.Random(seed), collections.defaultdict(list)
        for each in generator.sample(self.mutants, len(self.mutants)):
            groups[each.function_name].append(each)
        turns = [
            (turn, generator.random(), each) for group in groups.values() for turn, each in enumerate(group)
        ]
        return [each for *_, each in sorted(turns, key=lambda turn: turn[:2])][:count]

    def _outcome(self, mutant):
        mutant.apply()
        signal.alarm(20)
        if not (change := _worst_change(_plain_samples(self.subject), self.expected)):
            return SAME, change
        if change == "raises":  # nobody trains on such a library
            return SAME, change
        signal.alarm(_SECONDS)
        if (samples := _fast_samples(self.subject)) is None:
            return CAUGHT, change
        # The threads' samples changed too, so the table runs this function itself, and the trial agreed.
        if _worst_change(samples, self.expected_fast):
            return FOLLOWED, change
        if any(each[0].rearranged for each in verdicts._in_process.values()):
            return REDRAWN, change
        return (PASSED_PIXELS if change == "pixels" else PASSED_WRONG), change

    def outcome(self, mutant):
        """One of the names above, or "raises", or "no verdict" for a mutant that hangs or ends the run."""
        result, change = _in_fork(lambda: self._outcome(mutant)) or ("no verdict", None)
        return change if change == "raises" else result

    def is_native_after_harmless_rewrites(self):
        def work():
            rewrite_harmlessly(self.functions)
            assert not _worst_change(_plain_samples(self.subject), self.expected)
            return _fast_samples(self.subject) is not None

        return _in_fork(work)


def check_a_few(subject, count=6):
    """For CI: seeded mutants are caught until `count` have changed the output, and rewrites stay native."""
    campaign, changed = Campaign(subject), 0
    assert campaign.is_native_after_harmless_rewrites()
    for mutant in campaign.chosen(len(campaign.mutants)):
        outcome = campaign.outcome(mutant)
        assert outcome not in (PASSED_PIXELS, PASSED_WRONG), mutant.name
        if (changed := changed + (outcome == CAUGHT)) == count:
            return
    raise AssertionError(f"only {changed} mutants changed the output")
