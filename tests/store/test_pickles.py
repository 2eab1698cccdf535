"""What is sent as a handle, and what is saved with its store or as plain data."""

import concurrent.futures
import copy
import functools
import io
import pickle
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace

import cloudpickle
import pytest
import torch

import onecopy
from onecopy import vision
from onecopy._cache import cache_folder, store_file
from onecopy._integrations.stored_records import StoredRecords
from onecopy._loader import transport
from onecopy._sending import is_sending, sending
from onecopy._store import hook_made, store_of
from onecopy._store.edits.editable_list import EditableList
from onecopy._store.edits.rows import EditedRows
from onecopy._store.share.moving import move_into_stores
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
    "make", [lambda rows: hook_made(EditableList(EditedRows(store_of(rows)))), StoredRecords.of]
)
def test_what_a_hook_made_is_data_except_on_its_way_to_another_process(make):
    proxy = make(records())
    with sending():
        with sending():
            pass
        handle = pickle.dumps(proxy)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            assert b"onecopy" not in pool.submit(pickle.dumps, proxy).result()
    sent = ForkingPickler.dumps(proxy)
    assert max(len(handle), len(sent)) < SMALL
    for each in (
        proxy,
        pickle.loads(handle),
        pickle.loads(sent),
        copy.copy(proxy),
        copy.deepcopy(proxy),
    ):
        assert type(each) is type(proxy)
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


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Objects over four stores, of which only the one of the COCO file has a source."""
    share_everything(monkeypatch)
    coco = onecopy.COCO(write_coco(tmp_path, [{"id": i} for i in range(3000)]))
    coco.imgs[7]["seen"] = True
    rows = onecopy.share(SimpleNamespace(rows=records()[1:])).rows
    return [onecopy.SharedList(records()), onecopy.SharedDict(enumerate(records())), rows, coco]


def content_of(stored):
    listed, keyed, rows, coco = stored
    return exact([list(listed), dict(keyed), list(rows), list(coco.imgs.values())])


def through_torch_save(value):
    torch.save(value, file := io.BytesIO())
    return lambda: torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def through_buffers(value):
    buffers = []
    saved = pickle.dumps(value, 5, buffer_callback=buffers.append)
    assert len(saved) < SMALL
    return lambda: pickle.loads(saved, buffers=buffers)


def through_protocol(protocol):
    return lambda value: functools.partial(pickle.loads, pickle.dumps(value, protocol))


@pytest.mark.parametrize("save", [through_torch_save, through_buffers, *map(through_protocol, (0, 4, 5))])
def test_a_saved_pickle_holds_its_stores_and_loads_as_one_copy_on_another_machine(
    stored, save, tmp_path, monkeypatch
):
    monkeypatch.setattr(store_file, "_PIECE_BYTES", 10_000)
    load = save(stored)
    (tmp_path / "coco.json").unlink()
    monkeypatch.setenv("ONECOPY_CACHE", str(tmp_path / "elsewhere"))
    first, second = load(), load()
    assert content_of(first) == content_of(second) == content_of(stored)
    assert len(cache_folder().stores()) == 4
    assert first[0]._store.inode == second[0]._store.inode != stored[0]._store.inode
    assert len(ForkingPickler.dumps(first)) < SMALL


def test_a_loaded_store_leaves_the_cache_with_its_last_user(cache):
    saved = pickle.dumps(onecopy.SharedList(range(4321)))
    assert not cache.stores()
    loaded = pickle.loads(saved)
    assert (loaded[-1], len(cache.stores())) == (4320, 1)
    del loaded
    assert not cache.stores()


def test_a_damaged_pickle_is_refused_and_puts_nothing_into_the_cache(cache):
    saved = bytearray(pickle.dumps(onecopy.SharedList(f"record {i}" for i in range(500))))
    saved[saved.index(b"record 250")] ^= 1
    with pytest.raises(onecopy.DamagedStoreError, match="the store in the pickle"):
        pickle.loads(saved)
    assert not list(cache.root.iterdir())


def test_a_deep_copy_shares_the_store_and_not_the_edits(stored):
    twin = copy.deepcopy(stored)
    twin[3].imgs[7]["seen"] = False
    assert twin[0]._store is stored[0]._store
    assert twin[3]._store is stored[3]._store
    assert stored[3].imgs[7]["seen"]


def test_a_store_inside_a_record_outlives_the_original(tmp_path, cache):
    onecopy.SharedList([onecopy.SharedList(range(99))]).save(tmp_path / "outer")
    assert not cache.stores()
    assert onecopy.SharedList.open(tmp_path / "outer", allow_pickle=True)[0][-1] == 98


class Asking:
    def __getstate__(self):
        return {"was_sent": is_sending()}


def test_only_multiprocessing_copy_and_our_loader_count_as_sending():
    class SavedDuringACopy:
        def __deepcopy__(self, memo):
            return pickle.loads(pickle.dumps(Asking()))

    assert pickle.loads(ForkingPickler.dumps(Asking())).was_sent
    assert pickle.loads(transport.dumps(Asking())).was_sent
    assert copy.deepcopy(Asking()).was_sent
    assert not copy.deepcopy(SavedDuringACopy()).was_sent
    assert not pickle.loads(cloudpickle.dumps(Asking())).was_sent
    assert not through_torch_save(Asking())().was_sent


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("SharedList", 2), "'SharedList' of version 2, .* up to version 1. Upgrade"),
        (("hologram", 1), "'hologram', which this release of onecopy does not know. Upgrade"),
        (("vision.decode", 1), "does not know"),
    ],
)
def test_a_pickle_of_a_later_release_says_to_upgrade(arguments, message):
    with pytest.raises(onecopy.InputError, match=message):
        onecopy.unpickle(*arguments)


class OwnFlip(vision.RandomFlip):
    pass


def test_a_subclass_of_the_users_comes_back_as_itself():
    assert repr(pickle.loads(pickle.dumps(OwnFlip(0.25)))) == "OwnFlip(0.25)"


def load_weights_only(value, allowed):
    torch.save(value, file := io.BytesIO())
    with torch.serialization.safe_globals(allowed):
        return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def test_torch_loads_a_step_whose_class_was_allowed():
    assert repr(load_weights_only(vision.RandomFlip(0.25), [vision.RandomFlip])) == "RandomFlip(0.25)"


def test_allowing_our_public_names_in_torch_lets_no_stored_pickle_in():
    with pytest.raises(pickle.UnpicklingError, match="Can only build"):
        load_weights_only(onecopy.SharedList([1j]), [onecopy.SharedList, onecopy.unpickle])


def test_unpickle_opens_no_path_that_it_is_given(tmp_path):
    assert not vars(onecopy.unpickle("COCO", 1, write_coco(tmp_path, [{"id": 1}])))
