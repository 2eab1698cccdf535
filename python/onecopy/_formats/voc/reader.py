"""Opens a split of a Pascal VOC set."""

import hashlib
import os

from onecopy import _core
from onecopy._cache import Scan, ScannedFiles, StoreFile
from onecopy._errors import MissingFileError
from onecopy._formats.class_lists import ClassEntry, categories_of, find_class_list, read_classes
from onecopy._formats.contents import Contents, Request
from onecopy._formats.folders import files_under, left_out_note, normal_path, some_files_under, subfolder
from onecopy._formats.splits import WHOLE, choose_split
from onecopy._formats.voc.layout import Split, find_splits, roots_in, xml_folders_beside
from onecopy._formats.voc.split_records import class_names_in, records_of
from onecopy._images import SUFFIXES
from onecopy._os.files import change_time
from onecopy._store import writer_of

_READER_VERSION = 2  # a new one makes new stores
CHALLENGE_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable"),
    *("dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)


def detects(path: str) -> bool:
    return os.path.isdir(path) and bool(roots_in(normal_path(path)))


def _xml_files(folders: list[str]) -> list[str]:
    return [os.path.join(folder, name) for folder in folders for name in files_under(folder, {".xml"})]


def _scan(split: Split, xml_folders: list[str]) -> Scan:
    digest, last_change = hashlib.sha256(), 0
    for path in _xml_files(xml_folders) + list(split.image_set.lists if split.image_set else ()):
        try:
            status = os.stat(path)
        except OSError:
            digest.update(ascii(path).encode())
            continue
        changed = change_time(path, status)
        digest.update(ascii((path, status.st_size, status.st_mtime_ns, changed)).encode())
        last_change = max(last_change, changed)
    # The records have only the images' names.
    digest.update(ascii(files_under(split.images, SUFFIXES) if split.images else []).encode())
    return Scan(digest.hexdigest(), last_change)


def _used_classes(xml_folders: list[str]) -> list[str]:
    names, is_of_the_challenge = class_names_in(_xml_files(xml_folders))
    if is_of_the_challenge and names.issubset(CHALLENGE_CLASSES):
        return list(CHALLENGE_CLASSES)
    return sorted(names)


def _unlabelled_images(split: Split, store: StoreFile) -> list[str]:
    if split.images is None:
        return []
    used = {os.fsdecode(store.root.value(row)["file_name"]) for row in range(len(store.root))}
    unused = [
        os.path.join(split.images, name) for name in files_under(split.images, SUFFIXES) if name not in used
    ]
    return left_out_note(unused, "image", "want of an XML file")


def read(request: Request) -> Contents:
    root, splits = find_splits(normal_path(request.path), request.images and normal_path(request.images))
    name = choose_split(root, request.split, splits)
    split, place = splits[name], root if name == WHOLE else f"{root}: {name}"
    if split.images is None and request.needs_images:
        raise MissingFileError(
            f"{split.annotations}: expected its images beside it, or in JPEGImages or images, found none. "
            "Give their folder too."
        )
    classes, beside = request.classes, xml_folders_beside(root)
    if classes is None:
        folders = [root, split.annotations, os.path.dirname(split.annotations)]
        if beside:
            folders.append(os.path.commonpath(beside))
        classes = find_class_list(dict.fromkeys(folders))
    # Without a list, the labels are those of all splits' names, so that they mean the same in each.
    of_all_splits = {*beside, *(each.annotations for each in splits.values())}
    xml_folders = sorted(of_all_splits) if classes is None else [split.annotations]
    scanned = ScannedFiles(
        place, ["voc", _READER_VERSION, split, xml_folders], lambda: _scan(split, xml_folders)
    )
    if classes is None:
        names = scanned.remembered("classes", lambda: _used_classes(xml_folders))
        entries, class_list = [ClassEntry(*each) for each in enumerate(names)], root
    else:
        entries, class_list = read_classes(classes)
    categories = categories_of(entries, class_list)
    labels = {category["name"]: category["id"] for category in reversed(categories)}
    write = writer_of(records_of(split, labels, class_list), is_dict=False)
    store = scanned.store(write, options=[labels, class_list])
    # Where splits share a folder of images, the others' are not left out.
    shares_images = split.image_set or sum(each.images == split.images for each in splits.values()) > 1
    losses = [] if shares_images else scanned.remembered("losses", lambda: _unlabelled_images(split, store))
    notes = []
    if (texts := subfolder(root, "labels")) and any(some_files_under(texts, {".txt"})):
        notes.append(
            f"It is read as Pascal VOC, and the text files in {texts} are not. For YOLO, give that folder."
        )
    _core.return_freed_memory()
    return Contents(
        format_name="Pascal VOC",
        store=store,
        image_folder=split.images,
        categories=categories,
        split=name or None,
        splits=tuple(each for each in splits if each != WHOLE),
        notes=notes,
        losses=losses,
    )
