"""The parameters that a pipeline sampled, so that another library can be given the same ones."""

import numpy as np

from onecopy import vision


def with_params(pipeline, epochs=1):
    """Each batch, and each of its images' steps (kind, left, top, width, height) and the distortion."""
    for epoch in range(epochs):
        feed = pipeline._feed(pipeline._epoch(epoch), 0, False)
        feed.with_params = True
        while made := feed.take():
            yield vision.Batch(**made.fields), made.native["params"]


def distance(ours, theirs):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    assert ours.shape == theirs.shape
    return np.abs(ours - theirs).max(initial=0)


def assert_sampled_alike(ours, theirs):
    """Rows of numbers. In each column the two must pass a Kolmogorov-Smirnov test at about 1 in 10,000."""
    for column, (a, b) in enumerate(zip(np.array(ours, float).T, np.array(theirs, float).T)):  # noqa: B905
        points = np.concatenate([a, b])
        shares = [np.searchsorted(np.sort(each), points, "right") / len(each) for each in (a, b)]
        assert np.abs(shares[0] - shares[1]).max() < 2.2 * (1 / len(a) + 1 / len(b)) ** 0.5, column
