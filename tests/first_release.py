"""One object of every kind that the first release could pickle, and what each must answer.

store/first_release.zip has their pickles, their answers, their source files and their stores. That
release wrote it, by running this file with its own package (commit a204caa):

    PYTHONPATH=tests python tests/first_release.py tests/store/first_release.zip

Pickles hold absolute paths, so every source is opened under /proc/self/cwd.
"""

import functools
import importlib
import json
import os
import pickle
import re
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import onecopy
from onecopy import vision

HERE = Path("/proc/self/cwd")
ERRORS = (
    *("Error", "InputError", "MissingKeyError", "MissingLibraryError", "ArgumentTypeError", "FileError"),
    *("MissingFileError", "MissingFolderError", "ImageError", "LoaderError", "DamagedStoreError"),
)
CASES = {}  # by name: a function that makes the object, and one that gives its answers


def case(answers, cases=CASES):
    def register(make):
        cases[make.__name__] = make, answers
        return make

    return register


def plain(value):
    """A form whose repr is the same in every release of Python and NumPy."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "items"):
        return [(plain(key), plain(item)) for key, item in value.items()]
    if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
        return value
    return [plain(item) for item in value]


def answers_of(case, value):
    _, answers = case
    return repr(plain(answers(value)))


def attributes(*names):
    return lambda value: [getattr(value, name) for name in names]


def itself(value):
    return value


# Containers


@case(itself)
def shared_list():
    return onecopy.SharedList([{"id": 1, "box": np.arange(4.0)}, "two", None])


@case(lambda made: [made[0], list(made[1]), list(made[2])])
def shared_dict():
    shared = onecopy.SharedDict({"a": 1, (2, 3): [4]})
    return shared, shared.values(), shared.items()


@case(itself)
def saved_list():
    onecopy.SharedList(range(5)).save(HERE / "saved.onecopy")
    return onecopy.SharedList.open(HERE / "saved.onecopy")


@case(itself)
def cached_dict():
    return onecopy.cached("squares", lambda: {i: i * i for i in range(5)})


@case(lambda stored: repr(stored[0]))
def store_of_our_own_objects():
    return onecopy.SharedList([vision.RandomFlip(0.25)])


def shared_answers(dataset):
    assert dataset.rows[301] is dataset.by_id[301] is dataset.groups[1][1]
    sizes = [len(each) for each in vars(dataset).values()]
    return sizes, dataset.rows[:4], dataset.subset[1], dataset.groups[2][-2:], dataset.names["7"]


@case(shared_answers)
def shared_dataset():
    rows = [{"id": i, "bbox": [i, 0.5], "text": "x" * (600 + i % 2)} for i in range(3000)]
    dataset = SimpleNamespace(
        rows=rows,
        by_id={row["id"]: row for row in rows},
        subset=rows[::3],
        groups=[rows[i::300] for i in range(300)],
        names={str(i): {"name": "y" * (900 + i % 2)} for i in range(3000)},
    )
    del rows
    onecopy.share(dataset)
    assert all(type(each) not in (list, dict) for each in vars(dataset).values())
    dataset.rows[2]["bbox"].append(9)
    dataset.groups[2].append("extra")
    return dataset


# Dataset classes


def coco_answers(coco):
    assert coco.anns[4] is coco.dataset["annotations"][4]
    return coco.dataset, coco.imgs, coco.cats, coco.imgToAnns, coco.catToImgs, coco.getAnnIds(101)


@case(coco_answers)
def coco():
    return onecopy.COCO(HERE / "coco.json")


@case(coco_answers)
def coco_edited():
    coco = onecopy.COCO(HERE / "coco.json")
    for annotation in coco.anns.values():
        annotation["seen"] = True
    coco.anns[4]["bbox"].append(6)
    coco.catToImgs[1].append(77)
    coco.dataset["images"].reverse()
    del coco.imgs[102]
    return coco


@case(lambda lvis: [lvis.dataset, lvis.img_ann_map, lvis.cat_img_map, lvis.get_ann_ids([101])])
def lvis():
    return onecopy.LVIS(HERE / "coco.json")


video_answers = attributes("dataset", "videos", "vidToImgs", "vidToInstances", "instancesToImgs")


@case(lambda videos: [video_answers(videos), videos.get_img_ids_from_vid(2)])
def coco_video():
    return onecopy.CocoVID(HERE / "videos.json")


@case(video_answers)
def coco_stills_as_video():
    return onecopy.CocoVID(HERE / "coco.json", load_img_as_vid=True)


def scene_answers(scenes):
    tables = [getattr(scenes, name) for name in scenes.table_names if name != "map"]
    return tables, scenes.get("sample", scenes.sample[2]["token"]), scenes.map[0]["filename"]


@case(scene_answers)
def nuscenes():
    return onecopy.NuScenes("v1.0-mini", str(HERE / "scenes"), verbose=False)


@case(scene_answers)
def nuscenes_edited():
    scenes = nuscenes()
    for table in (scenes.sample, scenes.sample_data, scenes.sample_annotation):
        table[1]["edited"] = True
    return scenes


@case(scene_answers)
def lyft():
    return onecopy.LyftDataset(HERE / "scenes", HERE / "scenes/v1.0-mini", verbose=False)


@case(itself)
def kitti():
    return onecopy.KITTI(HERE / "kitti")


# The pipeline


def batch_answers(batch):
    fields = attributes("sizes", "image_ids", "boxes", "labels", "masks", "indices", "matrices")(batch)
    return fields, zlib.crc32(np.ascontiguousarray(batch.images))


def first_batch(dataset, transforms=()):
    return next(iter(vision.Pipeline(dataset, transforms, batch_size=2, threads=1, output="numpy")))


def dataset_answers(dataset):
    return len(dataset), dataset.categories, batch_answers(first_batch(dataset))


@case(dataset_answers)
def detection():
    return vision.Detection(HERE / "coco.json", HERE)


@case(dataset_answers)
def detection_of_an_object():
    return vision.Detection(coco(), HERE)


@case(dataset_answers)
def detection_of_an_edited_object():
    edited = coco()
    edited.anns[0]["bbox"] = [2, 2, 5, 5]
    return vision.Detection(edited, HERE, exif="ignore")


@case(dataset_answers)
def video():
    return vision.Video(HERE / "videos.json", HERE)


@case(dataset_answers)
def records():
    box = {"bbox": [1, 2, 3, 4], "category_id": 0}
    listed = [{"file_name": f"{i}.png", "annotations": [box]} for i in range(2)]
    return vision.Records(listed, HERE, categories=["thing"])


@case(dataset_answers)
def image_folder():
    return vision.ImageFolder(HERE / "classes")


@case(dataset_answers)
def cameras():
    return vision.Cameras(nuscenes(), channels=["CAM_FRONT"])


@case(batch_answers)
def batch():
    return first_batch(detection())


def transform_answers(steps):
    dataset = vision.Detection(HERE / "coco.json", HERE)
    texts = [re.sub(r", resample='\w+'", "", repr(step)) for step in steps]  # which the first release lacked
    return [(text, first_batch(dataset, [step]).boxes) for text, step in zip(texts, steps, strict=True)]


@case(transform_answers)
def transforms():
    return [
        vision.Resize(16, up_to=24, keep_ratio=True),
        vision.ResizeShortestEdge([16, 24], max_size=30, round_down=True),
        vision.RandomFlip(0.75),
        vision.RandomCrop(12, up_to=16),
        vision.CenterCrop(24, fill=3),
        vision.LargeScaleJitter(24, scale=(0.5, 1.5), fill=4),
        vision.RandomResizedCrop(16, scale=(0.5, 1)),
        vision.RandomIoUCrop([0.1], min_size=0.5),
        vision.RandomExpand((1, 2), fill=5, prob=1),
        vision.PhotometricDistortion(brightness=8, hue=9),
        vision.Normalize(100, 50, dtype="float16"),
        vision.Pad(8),
    ]


# The loader


@case(lambda loader: [list(loader), loader.stats()["batches"], loader.on_error])
def loader():
    return onecopy.DataLoader(onecopy.SharedList(range(5)), batch_size=2, on_error="skip")


@case(list)
def loader_about_to_resume():
    stopped = loader()
    next(iter(stopped))
    resumed = loader()
    resumed.load_state_dict(stopped.state_dict())
    return resumed


def point_answers(loader):
    names = ("steps", "snapshot", "snapshot_steps", "is_finished")  # later releases have more
    return [{name: point[name] for name in names} for point in loader.state_dict()["points"]]


@case(point_answers)
def loader_about_to_resume_a_stream():
    import torch

    def stream():
        return onecopy.DataLoader(torch.utils.data.datapipes.iter.IterableWrapper(range(5)))

    stopped, resumed = stream(), stream()
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    return resumed


# What a pickle has by name


@case(lambda errors: [(isinstance(error, onecopy.Error), str(error)) for error in errors])
def errors():
    kinds = [getattr(importlib.import_module("onecopy._errors"), name) for name in ERRORS]
    kinds.append(importlib.import_module("onecopy._loader.pool").TimedOut)
    return [kind(f"a {kind.__name__}") for kind in kinds]


@case(lambda found: [name for name, value in found.items() if value is public_names()[name]])
def public_names():
    """As in functools.partial(vision.resize, size=8), or a configuration that holds a class."""
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (onecopy, vision, vision.recipes)
        for name in module.__all__
        if callable(getattr(module, name))
    }


@case(lambda explanation: json.loads(explanation.to_json())["findings"])
def explanation():
    return onecopy.explain(SimpleNamespace(rows=[1, 2], function=functools.partial(sorted, key=lambda x: x)))


# What the hooks of `onecopy run` left in a program's objects. These come last, as hooks cannot be undone.


@case(list)
def packed_records():
    packed = importlib.import_module("onecopy._integrations.packed")
    return packed.PackedRecords.of([{"id": 0}, {"id": 1}, {"id": 2}]).picked([2, 0])


@case(lambda array: [len(array), array[1], pickle.loads(array[1:2])])
def mmengine_data_bytes():
    return importlib.import_module("onecopy._integrations.mmengine_datasets")._Serialized(packed_records())


@case(coco_answers)
def hooked_coco():
    onecopy.install()
    return importlib.import_module("pycocotools.coco").COCO(str(HERE / "coco.json"))


@case(attributes("dataset", "batch_size"))
def hooked_torch_loader():
    loader = importlib.import_module("torch").utils.data.DataLoader(range(4), num_workers=1)
    assert len(list(loader)) == 4
    return loader


def write_sources():
    from sample_coco import draw_coco, noise
    from sample_scenes import write_scenes
    from sample_videos import write_frames, write_videos

    draw_coco(Path(), 6)
    write_frames(write_videos(Path(), [2, 3]))
    write_scenes(Path("scenes"))
    for path in Path("scenes").rglob("*"):
        if path.suffix == ".jpg":
            noise(4, 3).resize((160, 90), 0).save(path, "PNG")  # small, and the same in every decoder
        elif path.suffix in (".bin", ".pcd") and "sweeps" in path.parts:
            path.unlink()
    for label, name in enumerate(["cat", "dog"]):
        Path("classes", name).mkdir(parents=True)
        noise(8, 8, label).save(f"classes/{name}/0.png")
    Path("kitti/label_2").mkdir(parents=True)
    Path("kitti/label_2/000007.txt").write_text("Car 0.00 0 -1.5 1 2 30 40 1.5 1.6 3.9 -0.5 1.7 12 1.57")


def write_corpus(target, cases, write_sources):
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as cache:
        os.chdir(work)
        os.environ["ONECOPY_CACHE"] = cache
        write_sources()
        files, alive = {}, []
        for name, (make, _) in cases.items():
            alive.append(made := make())
            files[f"pickles/{name}"] = content = pickle.dumps(made, 4)
            files[f"answers/{name}"] = answers_of(cases[name], pickle.loads(content))
        files.update((f"stores/{path.name}", path.read_bytes()) for path in Path(cache).rglob("*.onecopy"))
        files.update((f"sources/{path}", path.read_bytes()) for path in Path().rglob("*") if path.is_file())
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in sorted(files.items()):
            archive.writestr(name, content)


if __name__ == "__main__":
    write_corpus(os.path.abspath(sys.argv[1]), CASES, write_sources)
