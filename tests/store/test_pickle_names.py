"""That earlier releases' pickles load, and that today's name nothing that a later release may move."""

import importlib
import inspect
import io
import pickle
import shutil
import weakref
import zipfile
from pathlib import Path

import pytest

import first_release
import onecopy
import second_release
from onecopy import _old_names, _pickling, vision
from onecopy._cache import store_file
from systems import WINDOWS

RELEASES = {"first_release": first_release.CASES, "second_release": second_release.CASES}


@pytest.fixture
def corpus(release, tmp_path, monkeypatch):
    """A release's pickles and answers, with its source files in the working folder."""
    if WINDOWS or not first_release.HERE.exists():
        pytest.skip("the pickles name paths under /proc")
    with zipfile.ZipFile(Path(__file__).with_name(f"{release}.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / "sources")
    monkeypatch.setattr(store_file, "_known", weakref.WeakValueDictionary())
    return tmp_path


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.partition(".")[0] == "onecopy":
            assert "._" not in f"{module}.{name}", "give this class a tag in onecopy/_pickling.py"
        return super().find_class(module, name)


def through_public_names(value, protocol):
    saved = pickle.dumps(value, protocol)
    assert b"onecopy._" not in saved  # nor does a pickle within it
    return PublicUnpickler(io.BytesIO(saved)).load()


def check_answers(corpus, release, name):
    loaded = pickle.loads((corpus / "pickles" / name).read_bytes())
    expected, case = (corpus / "answers" / name).read_text(), RELEASES[release][name]
    saved_again = pickle.loads(pickle.dumps(loaded))
    assert first_release.answers_of(case, saved_again) == expected
    assert first_release.answers_of(case, loaded) == expected


@pytest.mark.parametrize(("release", "name"), [(key, name) for key in RELEASES for name in RELEASES[key]])
def test_an_old_pickle_loads_from_its_releases_cache(corpus, cache, release, name):
    for store in (corpus / "stores").iterdir():
        store.chmod(0o400)
        shutil.copy(store, cache.root)
    check_answers(corpus, release, name)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["saved_list", "coco_edited", "nuscenes_edited", "detection", "video"])
def test_an_old_pickle_loads_from_its_source_file(corpus, release, name):
    check_answers(corpus, release, name)


@pytest.mark.parametrize("release", ["second_release"])
@pytest.mark.parametrize("name", [name for name in second_release.CASES if not name.startswith("hooked")])
def test_a_pickle_names_no_private_module(corpus, release, name):
    make, _ = case = second_release.CASES[name]
    made = make()
    loaded = [through_public_names(made, protocol) for protocol in (2, 5)]
    assert first_release.answers_of(case, loaded[0]) == first_release.answers_of(case, made)


@pytest.mark.parametrize("release", ["second_release"])
@pytest.mark.parametrize("train", [True, False])
def test_a_pickle_of_a_recipe_names_no_private_module(corpus, release, train):
    datasets = {
        "imagenet": first_release.image_folder,
        "timm": first_release.image_folder,
        "selsa": first_release.video,
        "nuscenes_cameras": first_release.cameras,
        "semantic": second_release.segmentation,
    }
    for name in vision.recipes.__all__:
        dataset = datasets.get(name, first_release.detection)()
        options = {"masks": None} if name == "mask_rcnn" else {}
        pipeline = getattr(vision.recipes, name)(dataset, train=train, **options)
        assert len(through_public_names(pipeline, 4)) == len(pipeline)


def test_a_public_method_is_pickled_by_its_public_name():
    assert through_public_names(vision.Batch.to_detr, 4) is vision.Batch.to_detr


def test_every_public_class_and_every_tag_reduce_through_one_function():
    public = [name for name in first_release.public_names() if name.rpartition(".")[2][0].isupper()]
    tags = [name.removeprefix("onecopy.") for name in public if not name.endswith("Error")]
    for tag in {*tags, *_pickling.HOMES}:
        assert _pickling._class_of(tag) in _pickling._tagged, tag
    assert vision.Pad(8).__reduce_ex__(4)[:2] == (onecopy.unpickle, ("vision.Pad", 1))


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
