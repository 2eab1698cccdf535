"""A translated dataset's records in a store, and its steps as recipes."""

import hashlib
import os
import pickle
from collections.abc import Callable, Hashable, Iterator
from dataclasses import astuple, dataclass
from types import SimpleNamespace

import numpy as np

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._fast.translation import Indices, Translation
from onecopy._formats import Contents, records
from onecopy._run import settings
from onecopy._store import store_in_memory
from onecopy._store.edits import stored_rows
from onecopy.vision._engine import Datasets, Origins, Recipe, Settings, Source, Wanted

# Gives something that stands for records that lie in a store, and otherwise None.
StoreIdentity = Callable[[object], object]

_VERSION = 1  # raise it when a translation's records change
_KEPT = 8
_USUAL_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
_PROBED_NAMES = 256


@dataclass
class _Opened:
    datasets: Datasets
    origins: Origins
    has_unusual_files: bool
    fingerprints: Indices | None = None  # the hash of each record's, once someone has needed them


_opened: dict[Hashable, _Opened] = {}


def _has_unusual_files(source: Source) -> bool:
    """Tells by a few names whether the framework's own code will often have to read a file."""
    rows = range(0, len(source), max(1, len(source) // _PROBED_NAMES))
    images = filter(None, map(source._native.image, rows))
    return any(not os.fsdecode(image["file_name"]).lower().endswith(_USUAL_ENDINGS) for image in images)


def _digest(holder: object) -> str:
    """Returns a digest of the records. Each epoch asks, since a program may edit its records in between."""
    digest = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), 5)
    pickler.fast = True  # no memo, which would be as large as the records
    for each in holder if isinstance(holder, Iterator) else [holder]:
        if (rows := stored_rows(each)) and not rows.derive and rows.is_pristine():
            pickler.dump((rows.store.identity, rows.table.number))
        else:
            pickler.dump(each)
    return digest.hexdigest()


class NativeDataset:
    def __init__(self, translation: Translation, identity_in_store: StoreIdentity, is_probe: bool) -> None:
        self.translation, rules = translation, translation.conventions
        holder = translation.holder()
        stored = identity_in_store(holder) or identity_in_store(translation.dataset)
        self.key = (_VERSION, type(translation).__name__, astuple(rules), _digest(stored or holder))
        chosen = settings.pixel_cache()
        self.caches = not is_probe and (translation.wants_pixel_cache if chosen is None else chosen)
        self.reduces = not is_probe and (rules.reduces or settings.reduces_decoding())
        self._opened = (
            self._open(store_in_memory(translation.records(), is_dict=False)) if is_probe else self._kept()
        )
        self._holder = holder
        self.has_unusual_files = self._opened.has_unusual_files

    def _kept(self) -> _Opened:
        place = self.key, os.getcwd(), self.caches, self.reduces
        if (opened := _opened.pop(place, None)) is None:
            name = f"the records of {type(self.translation.dataset).__name__}, for --fast"
            opened = self._open(records.cached_store(name, self.key, self.translation.records()))
        _opened[place] = opened
        if len(_opened) > _KEPT:
            del _opened[next(iter(_opened))]
        return opened

    def _open(self, store: StoreFile) -> _Opened:
        name, rules = type(self.translation.dataset).__name__, self.translation.conventions
        contents = Contents(
            format_name="Records",
            store=store,
            image_folder=os.getcwd(),
            categories=[],
            ids_are_labels=True,
            name=name,
            applies_exif=rules.applies_exif,
            has_label_maps=bool(rules.label_values),
            label_values={value: label for value, label in enumerate(rules.label_values) if value != label},
        )
        datasets = Datasets(Source(contents))
        origins = Origins(datasets.parts, self.caches, False, self.reduces, takes_only_usual=True)
        return _Opened(datasets, origins, _has_unusual_files(datasets.parts[0]))

    def remember_records(self) -> None:
        """Notes the records as they are now, which is as they were stored, for `is_edited`."""
        if self._opened.fingerprints is None:
            rows = range(len(self._opened.datasets.parts[0]))
            fingerprints = map(hash, map(self.translation.record_fingerprint, rows))
            self._opened.fingerprints = np.fromiter(fingerprints, np.int64, len(rows))

    def is_edited(self, index: int) -> bool:
        known = self._opened.fingerprints
        assert known is not None
        return index >= len(known) or hash(self.translation.record_fingerprint(index)) != known.item(index)

    def adopt(self, translation: Translation) -> bool:
        """Takes a newer translation of the dataset, if that has the same steps and holder of records."""
        holder = translation.holder()
        # One that is made anew each time cannot be told apart, and `is_edited` must do.
        has_same_holder = holder is self._holder or isinstance(holder, Iterator | tuple)
        if not has_same_holder or translation.identity != self.translation.identity:
            return False
        self.translation = translation
        return True

    def recipe(self, variant: Hashable, seed: int) -> Recipe:
        rules = self.translation.conventions
        wanted = _core.WantedLabels(
            crowds=rules.crowds,
            masks=_core.MaskForm[rules.masks.upper()],
            oriented_boxes=rules.oriented_boxes,
            mirrors=[list(rules.mirror)] if rules.mirror else [],
            outline_points=rules.outline_points,
            mask_ratio=rules.mask_ratio,
            follows_mmdet=rules.follows_mmdet,
            follows_detectron2=rules.follows_detectron2,
            clamps_oriented_boxes=rules.clamps_oriented_boxes,
        )
        return Settings(
            datasets=self._opened.datasets,
            wanted=Wanted(0, [wanted], wanted),
            is_opencv=rules.is_opencv,
            bgr=rules.bgr,
            channels_last=False,
            seed=seed,
            skips_bad_records=False,
            origins=self._opened.origins,
            packs_masks=False,
            normalizes_on_device=False,
            is_ragged=rules.is_ragged,
            extras=self.translation.extras,
        ).recipe(self.translation.steps(variant))
