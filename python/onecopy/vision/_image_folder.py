import os
from collections.abc import Iterator
from typing import Any

from onecopy._errors import InputError, file_error, warn
from onecopy._store.containers import store_of
from onecopy.vision._records import stored_name
from onecopy.vision._source import Path, Source

# torchvision's list. Those that we cannot decode are errors when their turn comes, not silently left out.
_ENDINGS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def _listed(folder: str) -> tuple[list[str], list[str]]:
    """Its folders and its images, sorted. Hidden ones are what macOS and Jupyter leave behind."""
    try:
        with os.scandir(folder) as entries:
            found = [(entry.name, entry.is_dir()) for entry in entries if not entry.name.startswith(".")]
    except OSError as error:
        raise file_error(folder, "list it", error, "Check its permissions.") from None
    images = (name for name, is_folder in found if not is_folder and name.lower().endswith(_ENDINGS))
    return sorted(name for name, is_folder in found if is_folder), sorted(images)


def _walked(root: str, folder: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    real = os.path.realpath(f"{root}/{folder}")
    if real in above:
        raise InputError(f"{root}/{folder}: this link leads back to {real}. Remove it.")
    inner, images = _listed(f"{root}/{folder}")
    yield folder, images
    for name in inner:
        yield from _walked(root, f"{folder}/{name}", (*above, real))


class ImageFolder(Source):
    """Images for classification, in a folder for each class. Labels and order are torchvision's."""

    def __init__(self, root: Path, *, exif: str = "apply") -> None:
        super().__init__(os.fsdecode(root), root, exif, "Give the one that has a folder for each class.")
        classes, loose = _listed(self._folder + "/")
        self._categories = [{"id": label, "name": name} for label, name in enumerate(classes)]
        self._store = store_of(self._records(classes))
        self._attach()
        if not self._length:
            raise InputError(
                f"{self._name}: expected a folder of images for each class, found none. Put them as in "
                "cat/1.jpg, or list them in vision.Records."
            )
        if loose:
            warn(f"{self._name}: {len(loose)} images, such as {loose[0]}, have no class and go unused.")

    def _records(self, classes: list[str]) -> Iterator[dict[str, Any]]:
        row = 0
        for label, name in enumerate(classes):
            for folder, images in sorted(_walked(self._folder, name, (os.path.realpath(self._folder),))):
                for image in images:
                    yield {"id": row, "file_name": stored_name(f"{folder}/{image}"), "label": label}
                    row += 1
