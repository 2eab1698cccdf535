"""OpenMMLab's info pickles: mmengine's `data_list`, and the lists of mmdetection 2 and mmdetection3d 0.x.

Each camera's image is a record, with the 2-D boxes that the file has for it.
"""

import contextlib
import itertools
import os
import pickle
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from onecopy._cache import Source, cache_folder
from onecopy._errors import InputError
from onecopy._formats import kitti
from onecopy._formats.contents import Contents, Request, absolute
from onecopy._formats.records import Record, as_json, cached_store, canonical_records, has_label_maps

KITTI_CAMERA = "CAM2"  # the one that its boxes were drawn on


def is_for_testing(path: str) -> bool:
    return "test" in os.path.basename(path)


class _Folders(NamedTuple):
    """mmdetection3d leaves the folder of each image to the config. These are its usual ones."""

    of_cameras: list[str]
    of_kitti: str

    @classmethod
    def under(cls, root: str, path: str) -> "_Folders":
        samples = os.path.join(root, "samples")
        of_kitti = "testing/image_2" if is_for_testing(path) else "training/image_2"
        return cls(
            sorted(os.listdir(samples)) if os.path.isdir(samples) else [],
            of_kitti if os.path.isdir(os.path.join(root, of_kitti)) else "",
        )

    def path_of(self, camera: str, name: str) -> str:
        if "/" in name:  # older files begin with the converter's own data root
            _, samples, rest = name.rpartition("samples/")
            return samples + rest if camera in self.of_cameras else name
        if camera in self.of_cameras:
            return f"samples/{camera}/{name}"
        return os.path.join(self.of_kitti, name) if camera == KITTI_CAMERA else name


def detects(path: str) -> bool:
    return path.lower().endswith((".pkl", ".pickle")) and os.path.isfile(path)


def _boxes(instances: list[Record]) -> list[Record]:
    """A label of -1 marks a class that is not trained on."""
    return [each for each in instances if "bbox" in each and each["bbox_label"] >= 0]


def _cameras(sample: Record) -> dict[str, Record]:
    """KITTI's files keep the matrix R0_rect among their cameras."""
    listed = sample.get("images") or sample.get("cams") or {}
    return {camera: image for camera, image in listed.items() if camera != "R0_rect"}


def _camera_records(sample: Record, folders: _Folders) -> Iterator[Record]:
    for camera, image in _cameras(sample).items():
        if name := image.get("img_path") or image.get("data_path"):
            of_sample = sample.get("instances", []) if camera == KITTI_CAMERA else []
            instances = of_sample or sample.get("cam_instances", {}).get(camera, [])
            size = {side: image[side] for side in ("width", "height") if side in image}
            yield {"img_path": folders.path_of(camera, name), **size, "instances": _boxes(instances)}


def _image_records(sample: Record, folders: _Folders) -> Iterator[Record]:
    """In forms that `canonical_records` reads."""
    if "images" in sample or "cams" in sample:
        yield from _camera_records(sample, folders)
    elif "image" in sample:
        columns = sample.get("annos") or {"name": [], "bbox": []}
        pairs = zip(columns["name"], columns["bbox"], strict=True)
        yield {
            "img_path": sample["image"]["image_path"],
            "objects": [{"type": str(name), "bbox": box} for name, box in pairs],
        }
    elif "filename" in sample:
        columns = sample.get("ann") or {"bboxes": [], "labels": []}
        yield {
            **sample,
            "img_path": sample["filename"],
            "boxes": columns["bboxes"],
            "labels": columns["labels"],
        }
    else:
        yield sample


def names_images(sample: Record) -> bool:
    """Whether a sample with a point file has an image too."""
    cameras = _cameras(sample).values()
    is_single = "img_path" in sample or "image_path" in sample.get("image", ())
    return is_single or any(image.get("img_path") or image.get("data_path") for image in cameras)


def class_names(content: Any, samples: list[Record]) -> list[str]:
    if samples and "image" in samples[0]:
        return kitti.class_names(name for each in samples for name in each.get("annos", {}).get("name", ()))
    metainfo = content.get("metainfo", {}) if isinstance(content, Mapping) else {}
    if isinstance(labels := metainfo.get("categories"), Mapping):
        names = {label: str(name) for name, label in labels.items()}
        return [names.get(label, str(label)) for label in range(max(names, default=-1) + 1)]
    return list(map(str, metainfo.get("classes") or metainfo.get("CLASSES") or ()))


def load(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return pickle.load(file)
    except Exception as error:
        raise InputError(
            f"{path}: cannot load the pickle: {type(error).__name__}: {error}. Copy it again, or install "
            "what it needs."
        ) from None


def samples_of(content: Any) -> list[Record]:
    samples = content.get("data_list", content.get("infos")) if isinstance(content, Mapping) else content
    if not isinstance(samples, list):
        raise InputError(
            'expected a list of samples, alone or under "data_list" or "infos". Give an info file '
            "such as nuscenes_infos_train.pkl, and not a database of objects."
        )
    return samples


@contextlib.contextmanager
def naming_faults(path: str) -> Iterator[None]:
    """Turns whatever goes wrong with the pickle's content into an error that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: a sample is not in OpenMMLab's form: {type(error).__name__}: {error}. Create the file "
            "again with its converter."
        ) from None


def _records(path: str, folders: _Folders) -> Iterator[dict[str, Any]]:
    """The first also has the "class_names", so that a later open need not load the pickle."""
    content = load(path)
    with naming_faults(path):
        samples = samples_of(content)
        names = class_names(content, samples)
        images = itertools.chain.from_iterable(_image_records(sample, folders) for sample in samples)
        for row, record in enumerate(canonical_records(images, names)):
            yield record if row else {**record, "class_names": as_json(names)}


def refuse_unless_allowed(request: Request) -> None:
    if not request.allows_pickle:
        raise InputError(
            f"{request.path}: this is a pickle, and loading one can run any code. If you trust it, give a "
            "command --allow-pickle, or load it yourself and pass its records to vision.Records."
        )


def read(request: Request) -> Contents:
    refuse_unless_allowed(request)
    request.refuse_split()
    path = absolute(request.path)
    root = os.path.dirname(path) if request.images is None else absolute(request.images)
    folders = _Folders.under(root, path)
    store = cached_store(path, folders, _records(request.path, folders), [Source.read(path, cache_folder())])
    names = store.root.value(0)["class_names"] if len(store.root) else []
    return Contents(
        format_name="OpenMMLab",
        store=store,
        image_folder=root if request.needs_images or request.images is not None else None,
        categories=[{"id": label, "name": name} for label, name in enumerate(names)],
        ids_are_labels=not names,
        has_label_maps=has_label_maps(store),
    )
