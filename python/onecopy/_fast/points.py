"""What a table makes of a lidar dataset, and the two stores that the threads read it from."""

import abc
import functools
import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onecopy import _core
from onecopy._cache import Scan, ScannedFiles, StoreFile, stamp_of
from onecopy._fast.native_dataset import NativeDataset, StoreIdentity, digest_of_records
from onecopy._fast.point_steps import Paste, PointSteps
from onecopy._fast.translation import Translation
from onecopy._fast.unsupported import Unsupported
from onecopy._store import store_in_memory, writer_of
from onecopy.vision._engine import PointBatch, PointRecipe

Record = dict[str, Any]
_BOX_COLUMNS = 9


class Sweep(NamedTuple):
    """A point, as a row, is multiplied by the first three rows of `pose`, and the fourth is subtracted."""

    path: str
    pose: NDArray[np.float64]
    age: float


class DatabaseObject(NamedTuple):
    """Its file has its points, measured from the position of its box."""

    path: str
    box: NDArray[np.floating[Any]]
    label: int


class Database(NamedTuple):
    """While the pickles of `holders` stay, so do the objects. Those come in the order of the quotas."""

    name: str
    holders: Sequence[object]
    objects: Callable[[], Iterator[DatabaseObject]]


def _instances(boxes: NDArray[np.floating[Any]], labels: Sequence[int] | NDArray[np.int64]) -> Record:
    """Raises ValueError for boxes of which the frameworks' geometry makes something else than ours."""
    if not (np.isfinite(boxes[:, :7]).all() and (boxes[:, 3:6] >= 0).all() and len(boxes) == len(labels)):
        raise ValueError("a box is not finite, or has a negative size")
    padded = np.zeros((len(boxes), _BOX_COLUMNS), np.float32)
    padded[:, : boxes.shape[1]] = boxes
    return {"boxes": padded.tobytes(), "labels": np.array(labels, np.int64).tobytes()}


def frame_record(
    path: str,
    note: bytes,
    *,
    sweeps: Iterable[Sweep] | None,
    instances: tuple[NDArray[np.float32], NDArray[np.int64]] | None,
    plane: NDArray[np.float64] | None,
) -> Record:
    """Returns a frame as `src/points/records.h` reads it. The threads hand `note` back with its samples."""
    record = {"path": os.fsencode(path), "note": note, **(_instances(*instances) if instances else {})}
    if sweeps is not None:
        record["sweeps"] = [
            {
                "path": os.fsencode(sweep.path),
                "pose": sweep.pose.astype(np.float32).reshape(4, 3).tobytes(),
                "age": np.float32(sweep.age).tobytes(),
            }
            for sweep in sweeps
        ]
    if plane is not None:
        record["plane"] = plane.astype(np.float64).reshape(4).tobytes()
    return record


def odd_frame_record(reason: str) -> Record:
    """Returns a frame that the threads leave to the framework. `reason` follows "because"."""
    return {"fault": reason}


class PointTranslation(Translation[PointBatch]):
    """Its records are those of `frame_record`."""

    steps: PointSteps
    why_on_cpu = "its samples are points, which the CPU makes"

    @property
    def identity(self) -> Hashable:
        return type(self).__name__, self.steps, self.record_settings

    @abc.abstractmethod
    def database(self) -> Database:
        """Returns the objects of the step that pastes, of which there must be one."""


def _object_records(database: Database) -> Iterator[Record]:
    for path, box, label in database.objects():
        try:
            yield _instances(box[None], [label]) | {"points": Path(path).read_bytes()}
        except ValueError as error:
            raise Unsupported(f"in its object database, for {path}, {error}") from None


def _scan(database: Database, row_bytes: int) -> Scan:
    """Its note names the first file for which the framework would raise, once it drew that object."""
    digest, last_change = hashlib.sha256(), 0
    for path, _, _ in database.objects():
        try:
            stamp = stamp_of(path, status := os.stat(path))[2:]
        except OSError as error:
            return Scan("", notes=[f"{path} ({error.strerror})"])
        if status.st_size % row_bytes:
            return Scan("", notes=[f"{path} (its {status.st_size} bytes are no whole number of points)"])
        digest.update(ascii(stamp).encode())
        last_change = max(last_change, stamp[-1])
    return Scan(digest.hexdigest(), last_change)


# Each database's store stays open from epoch to epoch, with the digest of the files that it was made of.
_databases: dict[Hashable, tuple[str, StoreFile]] = {}


def _stored(database: Database, row_bytes: int) -> StoreFile:
    key = digest_of_records(iter(database.holders)), row_bytes, os.getcwd()
    files = ScannedFiles(database.name, ["objects", *key], functools.partial(_scan, database, row_bytes))
    if files.notes:
        raise Unsupported(f"a file of its object database cannot be read: {files.notes[0]}")
    if key not in _databases or _databases[key][0] != files.digest:
        _databases[key] = files.digest, files.store(writer_of(_object_records(database), is_dict=False))
    return _databases[key][1]


class NativePoints(NativeDataset[PointTranslation, StoreFile]):
    visited_rows: Callable[[], list[int]] | None = None  # a fair sample of those that its wrappers choose

    def __init__(
        self, translation: PointTranslation, identity_in_store: StoreIdentity, is_probe: bool
    ) -> None:
        super().__init__(translation, identity_in_store, is_probe)
        self._objects: StoreFile | None = None
        if paste := translation.steps.paste:
            database = translation.database()
            self._objects = (
                store_in_memory(_object_records(database), is_dict=False)
                if is_probe
                else _stored(database, 4 * paste.layout.width)
            )
            self.key += (self._objects.identity,)

    def follow_files(self) -> bool:
        before = self._objects
        if paste := self.translation.steps.paste:
            self._objects = _stored(self.translation.database(), 4 * paste.layout.width)
        return self._objects is not before

    def _open(self, store: StoreFile) -> StoreFile:
        return store

    def _paste(self, paste: Paste) -> _core.Paste:
        assert self._objects is not None
        frames = self._opened.root
        if self.visited_rows:
            # The cursors follow the frames as the loader meets them, and class balancing favours some.
            labels = ({"labels": frames.value(row).get("labels", b"")} for row in self.visited_rows())
            frames = store_in_memory(labels, is_dict=False).root
        return paste.native(self._objects.root, frames)

    def recipe(self, variant: Hashable, seed: int) -> PointRecipe:
        steps = self.translation.steps
        native = _core.PointRecipe(
            frames=self._opened.root,
            storage=_core.Storage.folder(os.getcwdb()),
            layout=steps.layout.native(),
            sweeps=steps.sweeps.native() if steps.sweeps else None,
            steps=[
                self._paste(each) if isinstance(each, Paste) else each.native() for each in steps.of_scene
            ],
            point_range=steps.point_range,
            shuffles=steps.shuffles,
            replacements=steps.replacements,
            seed=seed,
        )
        columns = 3 + len(steps.layout.features)
        return PointRecipe(native=native, columns=columns, has_velocities=steps.has_velocities)
