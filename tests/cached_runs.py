"""For the tests of the pixel cache beneath recorded loaders."""

import os
import time

import numpy as np
from PIL import Image

from fast_runs import fast, leaves_of
from onecopy import _core
from support import exact


def photo(seed=0, size=(251, 203)):
    coarse = np.random.default_rng(seed).integers(0, 256, (20, 20, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.BICUBIC)


def at_rest(*paths):
    """Waits, since a file that has only just been written is not known by its times."""
    while not all(_core.file_version(os.fsencode(path)) for path in paths):
        time.sleep(0.01)


def write_photos(folder, count):
    paths = [str(folder / f"{seed}.{('jpg', 'png', 'webp')[seed % 3]}") for seed in range(count)]
    for seed, path in enumerate(paths):
        photo(seed).save(path)
    at_rest(*paths)
    return paths


def entries(cache):
    """Returns each entry's inode, which is another once it has been written again."""
    return {path: path.stat().st_ino for path in cache.root.glob("pixels/[!.]*/" + "?" * 32)}


def check_cached_epochs(make_loader, cache, images):
    """The first epoch writes an entry for each image, and the second none. Both equal a plain one."""

    def epoch():
        return exact(leaves_of(list(make_loader())))

    expected = epoch()
    with fast(ONECOPY_CACHE_PIXELS="auto"):
        assert epoch() == expected
        written = entries(cache)
        assert epoch() == expected
    assert (len(written), entries(cache)) == (images, written)
