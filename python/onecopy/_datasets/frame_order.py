"""The image ids of a video, by frame. Training asks for them at every sample, so they get a store."""

import weakref
from typing import Any

import numpy as np

from onecopy._cache import StoreFile, build_once, cache_folder
from onecopy._datasets import queries
from onecopy._store import writer_of
from onecopy._store.edits import EditableListDict, Groups

_NO_FRAME = np.int64(0)  # what the original leaves where no image has that frame
_stores: weakref.WeakKeyDictionary[Groups, StoreFile] = weakref.WeakKeyDictionary()


def _placed(ids: list[Any], frames: list[Any]) -> list[Any]:
    by_frame: list[Any] = [_NO_FRAME] * len(ids)
    for frame, image in zip(frames, ids, strict=True):
        by_frame[frame] = image
    return by_frame


def _store_of(videos: Groups, name: str) -> StoreFile:
    def stored_order(slot: int) -> list[Any] | None:
        rows = videos.rows_at(slot)
        try:
            return _placed(videos.rows.stored_fields(rows, "id"), videos.rows.stored_fields(rows, "frame_id"))
        except (LookupError, TypeError):  # raised again if that video is asked for
            return None

    def write(descriptor: int, target: bytes) -> None:
        writer_of(((slot, stored_order(slot)) for slot in videos.slots()), is_dict=True)(descriptor, target)

    if videos not in _stores:
        options = ["frame order", videos.rows.store.identity, videos.rows.table.number]
        _stores[videos] = build_once(cache_folder(), f"the frame order of {name}", options, [], write)
    return _stores[videos]


def ids_by_frame(images_by_video: Any, video: Any, name: str) -> list[Any]:
    videos = images_by_video.stored_entries() if type(images_by_video) is EditableListDict else None
    if type(videos) is Groups and not videos.rows.derive:
        rows = videos.index.find(video)
        if rows and not videos.is_held(rows[0]) and videos.rows.are_as_stored(rows, "id", "frame_id"):
            orders = _store_of(videos, name).root
            if ids := orders.value(orders.find(rows[0])[0]):
                return list(ids)
    frames = queries.select_groups(images_by_video, [video], inserts=True)
    return _placed(frames.field("id"), frames.field("frame_id"))
