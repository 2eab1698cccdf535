"""A translated dataset's records in a store, and its steps as recipes."""

import hashlib
import os
import pickle
from collections.abc import Callable, Hashable, Iterator
from dataclasses import astuple
from types import SimpleNamespace

from onecopy import _core
from onecopy._fast.translation import Translation
from onecopy._formats import Contents, records
from onecopy._run import settings
from onecopy._store.edits import stored_rows
from onecopy.vision._engine import Datasets, Origins, Recipe, Settings, Source, Wanted

# Gives something that stands for records that lie in a store, and otherwise None.
StoreIdentity = Callable[[object], object]

_VERSION = 1  # raise it when a translation's records change
_KEPT = 8
_opened: dict[Hashable, tuple[Datasets, Origins]] = {}


def _digest(holder: object) -> str:
    """It is asked for in each epoch, since a program may edit its records in between."""
    if (rows := stored_rows(holder)) and not rows.derive and rows.is_pristine():
        holder = rows.store.identity, rows.table.number
    digest = hashlib.sha256()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), 5)
    pickler.fast = True  # no memo, which would be as large as the records
    for each in holder if isinstance(holder, Iterator) else [holder]:
        pickler.dump(each)
    return digest.hexdigest()


class NativeDataset:
    def __init__(self, translation: Translation, identity_in_store: StoreIdentity) -> None:
        self.translation, rules = translation, translation.conventions
        holder = translation.holder()
        stored = identity_in_store(holder) or identity_in_store(translation.dataset)
        self.key = (_VERSION, type(translation).__name__, astuple(rules), _digest(stored or holder))
        chosen = settings.pixel_cache()
        self.caches = translation.wants_pixel_cache if chosen is None else chosen
        reduces = rules.reduces or settings.reduces_decoding()
        self.is_exact = not translation.is_random and not reduces
        place = self.key, os.getcwd(), self.caches, reduces
        _opened[place] = _opened.pop(place) if place in _opened else self._open(reduces)
        self.datasets, self.origins = _opened[place]
        if len(_opened) > _KEPT:
            del _opened[next(iter(_opened))]

    def _open(self, reduces: bool) -> tuple[Datasets, Origins]:
        name = type(self.translation.dataset).__name__
        contents = Contents(
            format_name="Records",
            store=records.cached_store(
                f"the records of {name}, for --fast", self.key, self.translation.records()
            ),
            image_folder=os.getcwd(),
            categories=[],
            ids_are_labels=True,
            name=name,
            applies_exif=self.translation.conventions.applies_exif,
        )
        datasets = Datasets(Source(contents))
        return datasets, Origins(datasets.parts, self.caches, False, reduces, takes_only_usual=True)

    def recipe(self, variant: Hashable, seed: int) -> Recipe:
        rules = self.translation.conventions
        wanted = _core.WantedLabels(
            crowds=rules.crowds,
            masks=_core.MaskForm[rules.masks.upper()],
            oriented_boxes=rules.oriented_boxes,
            mirrors=[list(rules.mirror)] if rules.mirror else [],
            outline_points=rules.outline_points,
            mask_ratio=rules.mask_ratio,
        )
        return Settings(
            datasets=self.datasets,
            wanted=Wanted(0, [wanted], wanted),
            is_opencv=rules.is_opencv,
            bgr=rules.bgr,
            channels_last=False,
            seed=seed,
            skips_bad_records=False,
            origins=self.origins,
            packs_masks=False,
            normalizes_on_device=False,
            is_ragged=rules.is_ragged,
        ).recipe(self.translation.steps(variant))
