"""The parameters that a pipeline sampled, so that another library can be given the same ones."""

import collections
import contextlib
from unittest.mock import patch

import numpy as np

from onecopy import vision
from onecopy.vision._engine import Driver


def with_params(pipeline, epochs=1):
    """Each batch, and each of its images' steps (kind, left, top, width, height) and the distortion."""
    for epoch in range(epochs):
        with patch.object(Driver, "keeps_draws", True):
            feed = pipeline._feed(pipeline._schedule(epoch), 0, False)
        feed._driver.keeps_draws = True
        while fed := feed.take():
            yield vision.Batch(**fed.delivered.fields), fed.rendered.parameters


def distance(ours, theirs):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    assert ours.shape == theirs.shape
    return np.abs(ours - theirs).max(initial=0)


def assert_sampled_alike(ours, theirs):
    """Rows of numbers. In each column the two must pass a Kolmogorov-Smirnov test at about 1 in 10,000."""
    for column, (a, b) in enumerate(zip(np.array(ours, float).T, np.array(theirs, float).T)):  # noqa: B905
        points = np.concatenate([a, b])
        shares = [np.searchsorted(np.sort(each), points, "right") / len(each) for each in (a, b)]
        assert np.abs(shares[0] - shares[1]).max() < 2.2 * (1 / len(a) + 1 / len(b)) ** 0.5, (
            column,
            a.mean(),
            b.mean(),
        )


def nested(draws):
    """A sample's draws as (name, values), with each partner's own draws as the last of its values."""
    lists = [[]]
    for name, values in draws:
        if name == "end of partner":
            lists.pop()
        elif name == "partner":
            lists[-1].append((name, [int(values[0]), own := []]))
            lists.append(own)
        else:
            lists[-1].append((name, values))
    return lists[0]


def each_sample(pipeline, epochs=1):
    """Of a pipeline with batches of one: each batch, its index, and its nested draws."""
    for batch, [params] in with_params(pipeline, epochs):
        yield batch, int(batch.indices[0]), nested(params["draws"])


@contextlib.contextmanager
def answering(answers, *functions):
    """The named random functions give these answers in turn, and must ask for them all. An answer may be a
    function of the arguments."""
    left = collections.deque(answers)

    def answer(*arguments, **options):
        given = left.popleft()
        return given(*arguments, **options) if callable(given) else given

    with contextlib.ExitStack() as stack:
        for name in functions:
            stack.enter_context(patch(name, answer))
        yield
    assert not left


class PixelErrors:
    """Over many images: how often each difference in pixel values occurs."""

    def __init__(self):
        self.counts = np.zeros(256, int)

    def add(self, ours, theirs):
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        assert ours.shape == theirs.shape
        self.counts += np.bincount(np.abs(ours - theirs).round().astype(int).ravel(), minlength=256)

    def check(self, mean, over_two=0, most=255):
        """`over_two` is a share of the values. pytest's -s shows the figures."""
        shares, largest = self.counts / self.counts.sum(), np.flatnonzero(self.counts)[-1]
        found = f"mean {shares @ np.arange(256):.3f}, over two {shares[3:].sum():.4%}, at most {largest}"
        print(found)
        assert (shares @ np.arange(256) <= mean, shares[3:].sum() <= over_two, largest <= most) == (
            True,
        ) * 3, found
