"""Stores and batches are the same bytes on every system. scripts/test-windows does Linux's half."""

import os
from pathlib import Path

import pytest

from platforms import exchange
from systems import only_on_windows


@only_on_windows
@pytest.mark.smoke
def test_linuxs_stores_and_batches_are_windows_too():
    folder = Path(os.environ["ONECOPY_TEST_EXCHANGE"])
    exchange.check(folder / "linux")
    exchange.write(folder / "windows")


def test_another_image_is_noticed(tmp_path):
    exchange.write(tmp_path)
    os.replace(tmp_path / "classes/b/3.jpg", tmp_path / "classes/b/33.jpg")
    os.replace(tmp_path / "classes/a/0.jpg", tmp_path / "classes/a/9.jpg")
    with pytest.raises(AssertionError, match=r"these differ: \['imagenet', 'timm'\]"):
        exchange.check(tmp_path)
