"""Where a pipeline's threads get each dataset's images: from its files, and from the machine's caches."""

import os
from typing import Any

import onecopy
from onecopy import _core
from onecopy._cache import Budget, cache_folder, entry_sets, key_of
from onecopy._errors import ArgumentTypeError, InputError, checked_integer, checked_size
from onecopy.vision._source import Source
from onecopy.vision._transforms import Step, identity_of

CacheSize = bool | int | str


def _budget(kind: entry_sets.Kind, given: CacheSize | None) -> Budget | None:
    name = f"cache_{kind}"
    if given is None or isinstance(given, bool):
        size = None if given else 0
    elif isinstance(given, str):
        size = checked_size(name, given)
    elif hasattr(given, "__index__"):
        size = checked_integer(name, given, 0, 2**62)
    else:
        raise ArgumentTypeError(
            f"{name} must be True, a size such as '20G' or a whole number of bytes, not {given!r}."
        )
    if size and size < 2**20:  # the unit was forgotten
        raise InputError(f"{name} must be True, or at least 1M, not {given!r}. Give a unit, as in '20G'.")
    folder = cache_folder() if size != 0 else None
    return Budget(folder, kind, size and min(size, 2**62)) if folder else None


def _home(part: Source) -> tuple[object, str]:
    """Returns what tells a dataset's files from those of others, and a name for that."""
    if storage := part._contents.storage:
        return storage.identity, storage.name
    images = [part._native.image(row) for row in (0, -1)] if part._length else []
    names = [os.fsdecode(image["file_name"]) for image in images if image]
    is_on_one_drive = len({os.path.splitdrive(name)[0].lower() for name in names}) == 1
    if is_on_one_drive and all(map(os.path.isabs, names)):
        folder = os.path.commonpath([os.path.dirname(name) for name in names])
        # Its relative names, if it has any, still start from the image folder. An entry's version has the
        # file's inode, so one name for two files is a miss and never a wrong image.
        return folder, folder
    folder = os.path.realpath(part._contents.image_folder or "/")
    return folder, folder


class Origins:
    def __init__(
        self,
        parts: list[Source],
        cache_pixels: CacheSize,
        cache_downloads: CacheSize,
        reduces: bool,
        takes_only_usual: bool = False,
    ) -> None:
        self._parts, self._reduces, self._takes_only_usual = parts, reduces, takes_only_usual
        self._pixels, self._downloads = _budget("pixels", cache_pixels), _budget("downloads", cache_downloads)

    def _files(self) -> list[_core.Storage]:
        files = [part._contents.files() for part in self._parts]
        storages = [part._contents.storage for part in self._parts]
        remote = {i: each for i, each in enumerate(storages) if each and each.is_remote}
        if self._downloads and remote:
            sets = self._downloads.sets({key_of(each.identity): each.name for each in remote.values()})
            for i, each in remote.items():
                files[i] = files[i].cached(sets[key_of(each.identity)])
        return files

    def natives(self, first_resize: Step | None) -> list[_core.ImageOrigin]:
        """Returns each part's origin. `first_resize` is the fixed resize that starts the steps, if any."""
        import PIL  # not at the top: importing onecopy loads no image library

        forms: dict[object, str] = {"": ""}  # by their identities, what `onecopy cache` adds to the name
        if first_resize:
            forms[identity_of(first_resize)] = f", after {first_resize}"
        decoders = onecopy.__version__, _core.JPEG_LIBRARY, PIL.__version__
        keys: list[list[str]] = []
        names: dict[str, str] = {}
        for part in self._parts:
            identity, name = _home(part) if self._pixels else (None, "")
            keys.append([key_of(identity, part._contents.applies_exif, form, decoders) for form in forms])
            names |= {key: name + form for key, form in zip(keys[-1], forms.values(), strict=True)}
        sets = self._pixels.sets(names) if self._pixels else {}
        return [
            _core.ImageOrigin(
                files,
                applies_exif=part._contents.applies_exif,
                reduces=self._reduces,
                decoded=sets.get(own[0]),
                resized=sets.get(own[1]) if first_resize else None,
                takes_only_usual=self._takes_only_usual,
            )
            for part, files, own in zip(self._parts, self._files(), keys, strict=True)
        ]

    def enforce_budgets(self) -> None:
        """Makes room in the caches, if the threads have found one full."""
        for budget in filter(None, (self._pixels, self._downloads)):
            budget.keep_up()

    def report(self, images: int, decoded: int) -> dict[str, Any]:
        if self._pixels is None:
            return {}
        hits = images - decoded
        counts = {"hits": hits, "misses": decoded, "hit_rate": hits / max(images, 1)}
        return {"pixel_cache": {**counts, "bytes": self._pixels.size, "budget": self._pixels.limit}}
