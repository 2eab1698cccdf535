"""A folder of images for each class, within archives or in a bucket. The order is that of `image_folder`."""

import dataclasses

from onecopy._errors import InputError
from onecopy._formats import image_folder
from onecopy._formats.contents import Contents, Request
from onecopy._formats.splits import is_held_out
from onecopy._storage import Storage, open_storage


def detects(path: str) -> bool:
    """The table chooses it by the form of the path, before any format looks at the disk."""
    return False


def _visible_names(storage: Storage) -> list[str]:
    return [name for name in storage.names() if "/." not in f"/{name}" and "/__MACOSX/" not in f"/{name}"]


def _contents_of(storage: Storage, names: list[str]) -> Contents:
    classes = sorted({name.partition("/")[0] for name in names if "/" in name})
    if splits := image_folder.split_folders(classes):
        example = splits[min(splits, key=is_held_out)]
        raise InputError(f"{storage.name}: it has splits. Name one, as in {storage.name}/{example}.")
    labels = {name: label for label, name in enumerate(classes)}
    images = [name for name in names if name.lower().endswith(image_folder.ENDINGS)]
    placed = sorted(
        (labels[name.partition("/")[0]], *name.rpartition("/"), name) for name in images if "/" in name
    )
    loose = sorted(name for name in images if "/" not in name)
    listed = ((name, label) for label, *_, name in placed)
    contents = image_folder.contents_of(storage.name, classes, listed).with_storage(storage)
    return dataclasses.replace(contents, losses=image_folder.left_out(loose, names))


def read_classes(storage: Storage) -> Contents:
    """Every folder in it is a class."""
    return _contents_of(storage, _visible_names(storage))


def read(request: Request) -> Contents:
    request.refuse_split()
    storage = open_storage(request.path)
    assert storage is not None
    names = _visible_names(storage)
    folders = sorted({name.partition("/")[0] for name in names if "/" in name})
    if (
        not folders
        or not image_folder.NO_CLASSES.isdisjoint(map(str.lower, folders))
        or any(name.lower().endswith(image_folder.LABEL_ENDINGS) for name in names)
    ):
        raise InputError(
            f"{storage.name}: expected a folder of images for each class. Of other data sets, give the COCO "
            "file first and this after it, or unpack it."
        )
    return _contents_of(storage, names)
