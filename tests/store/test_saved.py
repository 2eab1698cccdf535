import os
from pathlib import Path

import numpy as np
import pytest

import onecopy
from onecopy import SharedDict, SharedList
from support import exact, flip_byte, path_pattern
from systems import WINDOWS

EVERY_KIND = {
    "scalars": [None, False, True, 5, -300, 2**80, 0.1 + 0.2, "é\ud800", b"\x00"],
    "runs": [[1, 70000], [1.25, -3.5], [1, 2.5], [0.1 + 0.2, 1e300]],
    7: ({"a": 1}, {1: 2}, {3}, frozenset("x")),
    ("numpy", None): [np.arange(6, dtype="<i2").reshape(2, 3), np.float32(0.5)],
    "pickled": 1j,
}


def test_store_saved_in_format_1_still_opens():
    opened = SharedDict.open(Path(__file__).with_name("format_1.onecopy"), allow_pickle=True)
    assert exact({key: opened[key] for key in opened}) == exact(EVERY_KIND)


def test_store_saved_in_format_2_still_opens():
    token = "0123456789abcdef" * 2
    assert dict(SharedDict.open(Path(__file__).with_name("format_2.onecopy"))) == {token: [{"token": token}]}


def test_store_saved_with_checksums_by_the_piece_still_opens():
    opened = SharedDict.open(Path(__file__).with_name("format_2_pieces.onecopy"))
    assert [opened[key] for key in range(1000)] == [-key for key in range(1000)]


def test_equal_records_keep_the_identity_by_which_older_pickles_find_them():
    assert "store 15cbf44a32e7" in repr(SharedDict({key: -key for key in range(1000)}))


def test_saving_over_an_open_store_leaves_it_readable(tmp_path):
    path = tmp_path / "données 1.store"
    SharedList(range(5000)).save(path)
    old = SharedList.open(path)
    SharedList(["new"]).save(str(path))
    assert (list(old), list(SharedList.open(path))) == (list(range(5000)), ["new"])
    del old  # until then Windows keeps its file, under a hidden name
    assert os.listdir(tmp_path) == [path.name]


def test_pickles_need_consent(tmp_path):
    SharedDict(EVERY_KIND).save(tmp_path / "s")
    with pytest.raises(onecopy.Error, match="allow_pickle=True"):
        SharedDict.open(tmp_path / "s")


def test_every_changed_byte_is_an_error_or_changes_nothing(tmp_path):
    path = tmp_path / "s"
    SharedDict(EVERY_KIND).save(path)
    messages = []
    for offset in range(path.stat().st_size):
        flip_byte(path, offset)
        try:
            found = dict(SharedDict.open(path, allow_pickle=True))
        except onecopy.Error as error:
            messages.append(str(error))
        else:  # padding between blocks
            assert exact(found) == exact(EVERY_KIND)
        flip_byte(path, offset)
    assert all(message.startswith(str(path)) for message in messages)
    assert len(messages) > path.stat().st_size - 24


def test_truncated_store_is_refused_with_path_and_both_sizes(tmp_path):
    path = tmp_path / "s"
    SharedList(range(1000)).save(path)
    size = path.stat().st_size
    os.truncate(path, 100)
    with pytest.raises(onecopy.Error, match=f"{path_pattern(path)}: .* {size} bytes and now has 100"):
        SharedList.open(path)


def test_wrong_paths_and_kinds_are_explained(tmp_path):
    SharedList([1]).save(tmp_path / "list")
    (tmp_path / "empty").touch()
    reasons = {
        "list": "Try SharedList.open",
        "empty": "not a onecopy store",
        "no": "not found" if WINDOWS else "No such file",
    }
    if not WINDOWS:
        os.mkfifo(tmp_path / "pipe")
        reasons["pipe"] = "pipe"
    for name, reason in reasons.items():
        with pytest.raises(onecopy.Error, match=f"{name}.*{reason}"):
            SharedDict.open(tmp_path / name)
    with pytest.raises(onecopy.Error, match=path_pattern("no/s") + ": cannot save it"):
        SharedList([1]).save(tmp_path / "no" / "s")
