"""A translated dataset of images, with its steps as recipes."""

import os
from collections.abc import Hashable
from typing import NamedTuple

from onecopy import _core
from onecopy._cache import StoreFile
from onecopy._fast.native_dataset import NativeDataset, StoreIdentity
from onecopy._fast.translation import ImageTranslation
from onecopy._formats import Contents
from onecopy._run import settings
from onecopy.vision._engine import Datasets, Origins, Recipe, Settings, Source, Wanted

_USUAL_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
_PROBED_NAMES = 256


class _Images(NamedTuple):
    datasets: Datasets
    origins: Origins
    has_unusual_files: bool


def _has_unusual_files(source: Source) -> bool:
    """Tells by a few names whether the framework's own code will often have to read a file."""
    rows = range(0, len(source), max(1, len(source) // _PROBED_NAMES))
    images = filter(None, map(source._native.image, rows))
    return any(not os.fsdecode(image["file_name"]).lower().endswith(_USUAL_ENDINGS) for image in images)


class NativeImages(NativeDataset[ImageTranslation, _Images]):
    def __init__(
        self, translation: ImageTranslation, identity_in_store: StoreIdentity, is_probe: bool
    ) -> None:
        chosen = settings.pixel_cache()
        self.caches = not is_probe and (translation.wants_pixel_cache if chosen is None else chosen)
        self.reduces = not is_probe and (translation.conventions.reduces or settings.reduces_decoding())
        super().__init__(translation, identity_in_store, is_probe)
        self.has_unusual_files = self._opened.has_unusual_files

    def _open(self, store: StoreFile) -> _Images:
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
        return _Images(datasets, origins, _has_unusual_files(datasets.parts[0]))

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
