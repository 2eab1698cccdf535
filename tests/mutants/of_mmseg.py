"""mmsegmentation's loaders, on ADE20K's photos."""

import functools
from pathlib import Path

import mmseg
from mmengine import Config, DefaultScope
from mmengine.runner import Runner
from mmseg.datasets import ADE20KDataset
from PIL import Image

from mutants.campaign import Subject
from sample_sets import SETS

ADE20K = SETS / "semantic/ade20k"
LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations"}]
PACK = {"type": "PackSegInputs"}


def stock_pipeline(config, split):
    return Config.fromfile(Path(mmseg.__file__).with_name(".mim") / "configs" / config)[f"{split}_pipeline"]


def loader_of(pipeline, root=ADE20K, *, batch_size=1, workers=1, repeats=None, **options):
    dataset = {
        "type": "ADE20KDataset",
        "data_root": str(root),
        "data_prefix": {"img_path": "images", "seg_map_path": "annotations"},
        "pipeline": pipeline,
        **options,
    }
    settings = {
        "dataset": {"type": "RepeatDataset", "dataset": dataset, "times": repeats} if repeats else dataset,
        "sampler": {"type": "DefaultSampler", "shuffle": False},
        "batch_size": batch_size,
        "num_workers": workers,
    }
    with DefaultScope.overwrite_default_scope("mmseg"):
        return Runner.build_dataloader(settings)


def write_small_copy(root):
    """Writes the photos and their masks with a fourth of their sides."""
    for file in ADE20K.glob("*/*"):
        (root / file.parent.name).mkdir(exist_ok=True)
        image = Image.open(file)
        image.resize((image.width // 4, image.height // 4), Image.NEAREST).save(
            root / file.relative_to(ADE20K)
        )
    return root


def subjects(folder):
    write_small_copy(folder)

    def subject(*steps, load=LOAD, samples=24, **options):
        make = functools.partial(loader_of, [*load, *steps, PACK], folder, **options)
        return Subject(make, ("mmseg", "mmcv", "mmengine"), samples)

    fitted = {"type": "Resize", "scale": (200, 90), "keep_ratio": True}
    shortest = {"resize_type": "ResizeShortestEdge", "max_size": 150}
    return {
        "flip and pad": subject(
            {"type": "RandomFlip", "prob": 0.5},
            {"type": "Pad", "size": (180, 140)},
            metainfo={"classes": ADE20KDataset.METAINFO["classes"][17::-1]},
        ),
        "ratio": subject(
            {"type": "RandomResize", "scale": (300, 80), "ratio_range": (0.5, 2.0), "keep_ratio": True}
        ),
        "range": subject(
            {"type": "RandomResize", "scale": [(90, 70), (140, 120)]}, {"type": "Pad", "size_divisor": 32}
        ),
        "shortest edge": subject({"type": "RandomChoiceResize", "scales": [60, 85, 120], **shortest}),
        "crop": subject({"type": "RandomCrop", "crop_size": (48, 80), "cat_max_ratio": 0.6}, samples=60),
        "distortion": subject({"type": "PhotoMetricDistortion"}, samples=40),
        "validation": subject(fitted, LOAD[1], load=LOAD[:1], samples=3, test_mode=True),
    }
