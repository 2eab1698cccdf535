"""What pickles as a handle, what as data, and that the first release's pickles load."""

import concurrent.futures
import copy
import pickle
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import SimpleNamespace

import pytest

import onecopy
from onecopy._integrations.packed import PackedRecords
from onecopy._store.containers import store_of
from onecopy._store.editable import EditableList
from onecopy._store.edits import EditedRows
from onecopy._store.handles import as_handles, hook_made
from onecopy._store.share import move_into_stores
from replay import share_everything
from sample_coco import write_coco
from support import exact

SMALL = 3000


def records():
    return [{"id": i, "image_id": i % 3, "category_id": 1, "bbox": [i, 0.5]} for i in range(900)]


def indexed_dataset():
    rows = records()
    return SimpleNamespace(
        rows=rows, by_id={r["id"]: r for r in rows}, pairs=[rows[i::300] for i in range(300)]
    )


@pytest.mark.parametrize(
    "make", [lambda rows: hook_made(EditableList(EditedRows(store_of(rows)))), PackedRecords.of]
)
def test_what_a_hook_made_is_data_except_on_its_way_to_another_process(make):
    stand_in = make(records())
    with as_handles():
        with as_handles():
            pass
        handle = pickle.dumps(stand_in)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            assert b"onecopy" not in pool.submit(pickle.dumps, stand_in).result()
    sent = ForkingPickler.dumps(stand_in)
    assert max(len(handle), len(sent)) < SMALL
    for each in (
        stand_in,
        pickle.loads(handle),
        pickle.loads(sent),
        copy.copy(stand_in),
        copy.deepcopy(stand_in),
    ):
        assert type(each) is type(stand_in)
        for protocol in (0, pickle.HIGHEST_PROTOCOL):
            saved = pickle.dumps(each, protocol)
            assert b"onecopy" not in saved
            assert exact(pickle.loads(saved)) == exact(records())


def test_containers_that_a_hook_moved_are_saved_with_their_records_in_common(monkeypatch):
    share_everything(monkeypatch)
    dataset = indexed_dataset()
    assert move_into_stores(dataset).moved == 3
    saved = pickle.dumps(pickle.loads(ForkingPickler.dumps(dataset)))
    loaded = pickle.loads(saved)
    assert b"onecopy" not in saved
    assert exact(vars(loaded)) == exact(vars(indexed_dataset()))
    assert loaded.rows[301] is loaded.by_id[301] is loaded.pairs[1][1]


def test_what_the_user_shared_is_a_handle(monkeypatch):
    share_everything(monkeypatch)
    assert len(pickle.dumps(onecopy.share(indexed_dataset()))) < SMALL


def test_pickles_of_the_first_release_load_while_their_source_exists(tmp_path, monkeypatch):
    """That release wrote the file, of sources that it opened under /proc/self/cwd."""
    monkeypatch.chdir(tmp_path)
    write_coco(tmp_path, [{"id": i} for i in range(3)], records())
    alive = onecopy.SharedList(records())
    alive.save("rows.onecopy")
    loaded = pickle.loads(Path(__file__).with_name("first_release.pickle").read_bytes())
    assert list(loaded["saved"]) == list(loaded["packed"]) == list(loaded["shared"].rows) == records()
    assert len(loaded["untouched"].anns) == 900
    for coco in (loaded["edited"], loaded["hooked"]):
        assert [box["seen"] for box in coco.anns.values()] == [True] * 900
        assert coco.anns[4] is coco.dataset["annotations"][4] is coco.imgToAnns[1][1]
        assert (coco.anns[4]["bbox"], coco.catToImgs[1][-2:], 2 in coco.imgs) == ([4, 0.5, 6], [2, 77], False)
