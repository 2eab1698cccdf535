"""For the tests of `--fast`: the same loader, with and without it."""

import contextlib
import itertools
import os
from collections.abc import Mapping
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.utils.data._utils import fetch

from onecopy._fast import reporting
from onecopy._integrations.libraries import fast_loaders
from onecopy._run import notices
from sampled import assert_sampled_alike

SAMPLES = int(os.environ.get("FAST_SAMPLES", 2000))
_NOISE = np.random.default_rng(0)


@contextlib.contextmanager
def fast(**environment):
    """Only this one hook, and only for now. Gives the list of what it says."""
    said, loader = [], torch.utils.data.DataLoader
    iterator = torch.utils.data.dataloader._BaseDataLoaderIter
    with (
        patch.object(loader, "_get_iterator", loader._get_iterator),
        patch.object(iterator, "__init__", iterator.__init__),
        patch.object(fetch._MapDatasetFetcher, "fetch", fetch._MapDatasetFetcher.fetch),
        patch.object(fetch._IterableDatasetFetcher, "fetch", fetch._IterableDatasetFetcher.fetch),
        patch.dict(os.environ, {"ONECOPY_FAST": "1", **environment}),
        patch.object(notices, "say_once", lambda subject, message: said.append(message)),
        patch.object(notices, "_said", set()),
        patch.dict(reporting._namesakes, clear=True),
    ):
        fast_loaders.hook_torch(torch)
        yield said


@contextlib.contextmanager
def taken_over(**environment):
    with fast(**environment) as said:
        yield said
    assert said, "no loader was started"
    assert all("native threads" in line and "cannot" not in line and "left" not in line for line in said), (
        said
    )


def obstacle(make_loader):
    """The one line that says why it runs as it would have."""
    with fast() as said:
        batches = iter(make_loader())
        assert not hasattr(batches, "_stage_seconds")
        if not said:  # its iterator starts late
            next(batches)
    assert len(said) == 1, said
    [line] = said
    assert "No table takes it" in line or "runs without --fast" in line
    return line


def summary(image, boxes=(), labels=(), more=()):
    """What the distributions are compared by. Boxes are corners, or anything else of four numbers."""
    boxes, labels = np.reshape(np.asarray(boxes, float), (-1, 4)), np.asarray(labels).ravel()
    means = boxes.mean(0) if len(boxes) else np.zeros(4)
    shares = [(labels == label).sum() / max(len(labels), 1) for label in (0, 1, 2)]
    pixels = np.asarray(image)[:, ::5, ::5].astype(np.float32)
    colours = np.array([*pixels.mean((1, 2)), pixels.std(), pixels[..., : pixels.shape[2] // 2].mean()])
    # About one pixel value, by which the two may differ. Few distinct images would show even that.
    colours += _NOISE.normal(size=len(colours)) * max(np.abs(pixels).max(), 1) / 255
    return np.round(
        [len(boxes), *means, *(means[2:] - means[:2]), *image.shape[1:], *shares, *colours, *more], 3
    )


def summaries(loader, summaries_of_batch, count=SAMPLES, skipped=0):
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    return list(
        itertools.islice(
            itertools.chain.from_iterable(map(summaries_of_batch, batches)), skipped, skipped + count
        )
    )


def check_distribution(make_loader, summaries_of_batch, mistakes=()):
    """`make_loader` takes changes to its arguments. Each of `mistakes` is such a change, which must show."""
    # A worker that takes partners from its recent images has few at first.
    theirs = summaries(make_loader(), summaries_of_batch, skipped=SAMPLES // 10)
    with taken_over():
        assert_sampled_alike(summaries(make_loader(), summaries_of_batch), theirs)
    for mistake in mistakes:
        with taken_over():
            wrong = summaries(make_loader(**mistake), summaries_of_batch)
        if SAMPLES >= 2000:
            with pytest.raises(AssertionError):
                assert_sampled_alike(wrong, theirs)


def leaves_of(value, place=""):
    """Every array and plain value in a batch, by its place. Each container gives its type and length."""
    if isinstance(value, np.ndarray | torch.Tensor):
        return {place: value}
    if isinstance(value, list | tuple):
        items = dict(enumerate(value))
    elif isinstance(value, Mapping) or (hasattr(value, "__dict__") and not isinstance(value, type)):
        items = value if isinstance(value, Mapping) else vars(value)
    else:
        return {place: value}
    found = {place: (type(value), len(items))}
    for key, each in items.items():
        found |= leaves_of(each, f"{place}/{key}")
    return found


def assert_same_but_for_images(ours, theirs, images):
    """Bit for bit, and by none of the product's code. `images` are ours, which are judged apart."""
    ours, theirs = leaves_of(ours), leaves_of(theirs)
    assert ours.keys() == theirs.keys()
    memory = [np.asarray(each) for each in images]
    for place, own in ours.items():
        expected = theirs[place]
        assert type(own) is type(expected), place
        if not isinstance(own, np.ndarray | torch.Tensor):
            assert own == expected, place
            continue
        assert (own.dtype, own.shape) == (expected.dtype, expected.shape), place
        if own.ndim < 3 or not any(np.shares_memory(np.asarray(own), each) for each in memory):
            np.testing.assert_array_equal(np.asarray(own), np.asarray(expected), place)


def check_evaluation(make_loader, images_of, pixel_step=1, comparable=lambda batch: batch):
    """Every label bit for bit, and every pixel to within one value."""
    theirs = list(make_loader())
    with taken_over():
        ours = list(make_loader())
    assert len(ours) == len(theirs) > 0
    for own, expected in zip(ours, theirs, strict=True):
        assert_same_but_for_images(comparable(own), comparable(expected), images_of(own))
        for pair in zip(images_of(own), images_of(expected), strict=True):
            assert (pair[0].float() - pair[1]).abs().max() <= 1.01 * pixel_step
            assert pair[0].is_contiguous()
