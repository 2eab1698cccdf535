"""What pickles as a handle, what as data, and that the first release's pickles load."""

import concurrent.futures
import copy
import importlib
import inspect
import pickle
import shutil
import weakref
import zipfile
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import SimpleNamespace

import pytest

import first_release
import onecopy
from onecopy import _old_names
from onecopy._cache import store_file
from onecopy._integrations.stored_records import StoredRecords
from onecopy._sending import sending
from onecopy._store import hook_made, store_of
from onecopy._store.edits.editable_list import EditableList
from onecopy._store.edits.rows import EditedRows
from onecopy._store.share.moving import move_into_stores
from replay import share_everything
from support import exact
from systems import WINDOWS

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


def test_what_the_user_shared_is_a_handle(monkeypatch):
    share_everything(monkeypatch)
    assert len(pickle.dumps(onecopy.share(indexed_dataset()))) < SMALL


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """The first release's pickles and answers, with its source files in the working folder."""
    if WINDOWS or not first_release.HERE.exists():
        pytest.skip("that release ran on Linux alone, and its pickles name paths under /proc")
    with zipfile.ZipFile(Path(__file__).with_name("first_release.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / "sources")
    monkeypatch.setattr(store_file, "_known", weakref.WeakValueDictionary())
    return tmp_path


def check_answers(corpus, name):
    loaded = pickle.loads((corpus / "pickles" / name).read_bytes())
    expected = (corpus / "answers" / name).read_text()
    assert first_release.answers_of(name, pickle.loads(pickle.dumps(loaded))) == expected
    assert first_release.answers_of(name, loaded) == expected


@pytest.mark.parametrize("name", first_release.CASES)
def test_a_pickle_of_the_first_release_loads_from_that_releases_cache(corpus, cache, name):
    for store in (corpus / "stores").iterdir():
        store.chmod(0o400)
        shutil.copy(store, cache.root)
    check_answers(corpus, name)


@pytest.mark.parametrize("name", ["saved_list", "coco_edited", "nuscenes_edited", "detection", "video"])
def test_a_pickle_of_the_first_release_loads_from_its_source_file(corpus, name):
    check_answers(corpus, name)


def test_every_old_name_leads_somewhere_and_hides_nothing_of_today():
    for old_module, names in _old_names.MOVED.items():
        parent, _, child = f"onecopy.{old_module}".rpartition(".")
        # Importing a module sets that attribute of its package.
        assert inspect.ismodule(getattr(importlib.import_module(parent), child, onecopy)), old_module
        module = importlib.import_module(f"onecopy.{old_module}")
        assert all(hasattr(module, name) for name in names), old_module


def test_an_unknown_module_of_ours_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("onecopy._store.never_was")
