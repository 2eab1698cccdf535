import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray
from typing_extensions import NotRequired

from onecopy._errors import Error

FORMAT_VERSION: int
MAX_RECORD_BYTES: int
CHUNK_BYTES: int
CAN_DISCARD_PAGES: bool
MAX_SIDE: int
MAX_PIXELS: int
MAX_CLASSES: int

class Table:
    @property
    def identity(self) -> bytes: ...
    @property
    def has_pickles(self) -> bool: ...
    @property
    def number(self) -> int: ...
    @property
    def is_list(self) -> bool: ...
    @property
    def is_dict(self) -> bool: ...
    def verify(self) -> None: ...
    def sibling(self, number: int, /) -> Table: ...
    def whole(self) -> Any: ...
    def __len__(self) -> int: ...
    def value(self, row: int, /) -> Any: ...
    def value_without(self, row: int, key: str, /) -> Any: ...
    def content_offset(self, row: int, /) -> int: ...
    def key(self, row: int, /) -> Any: ...
    def child(self, row: int, /) -> Table | None: ...
    def find(self, key: object) -> list[int]: ...
    def keys_may_repeat(self) -> bool: ...

def open_store(descriptor: int, name: bytes, is_disposable: bool) -> Table: ...
def write_store(
    descriptor: int, name: bytes, items: Iterable[object], is_dict: bool, fields: Sequence[str], /
) -> None: ...
def alignment_padding(size: int, /) -> int: ...
def hash_file(path: bytes, threads: int, /) -> bytes: ...
def import_json(
    source: bytes | dict[str, bytes],
    descriptor: int,
    name: bytes,
    indexed: dict[str, list[str]],
    threads: int,
    chunk_bytes: int,
    on_progress: Callable[[int], None],
    /,
) -> None: ...

class YoloListing:
    def __len__(self) -> int: ...
    def has_labels_under(self, folder: bytes, /) -> bool: ...
    def unpaired_labels(self) -> list[bytes]: ...
    def fingerprint(self, threads: int) -> tuple[bytes, int]: ...
    def write_store(
        self,
        descriptor: int,
        name: bytes,
        image_folder: bytes,
        keypoints: int,
        has_visibility: bool,
        applies_exif: bool,
        threads: int,
        on_progress: Callable[[int], None],
    ) -> None: ...

def list_yolo_samples(
    folders: Iterable[bytes],
    files: Iterable[bytes],
    extensions: Iterable[bytes],
    label_folder_of: Callable[[bytes], bytes],
    threads: int,
) -> YoloListing: ...
def locate(folder: bytes, name: bytes, /) -> bytes: ...

class Samples:
    def __init__(
        self,
        keys: NDArray[np.uint64],
        aspects: NDArray[np.float32],
        repeats: NDArray[np.float32],
        weights: NDArray[np.float64],
    ) -> None: ...
    @property
    def keys(self) -> NDArray[np.uint64]: ...
    @property
    def aspects(self) -> NDArray[np.float32]: ...
    @property
    def repeats(self) -> list[float]: ...
    def __len__(self) -> int: ...

class Validation:
    @property
    def annotations(self) -> int: ...
    @property
    def spoiled_annotations(self) -> int: ...
    @property
    def spoiled_images(self) -> int: ...
    @property
    def crowds(self) -> int: ...
    @property
    def negative_boxes(self) -> int: ...
    @property
    def orphans(self) -> int: ...
    @property
    def first_orphan(self) -> int: ...
    @property
    def usable_boxes(self) -> dict[int, int]: ...
    @property
    def is_mostly_crowds(self) -> bool: ...
    @property
    def has_fractions_for_boxes(self) -> bool: ...
    def rows_without_usable_box(self) -> list[int]: ...

class MaskForm(enum.Enum):
    NONE = 0
    BITS = 1
    POLYGONS = 2
    OVERLAP = 3

class WantedLabels:
    def __init__(
        self,
        first_label: int = 0,
        crowds: bool = False,
        masks: MaskForm = ...,
        oriented_boxes: bool = False,
        mirrors: list[list[int]] = ...,
        keypoint_shift: float = 0.0,
        inspects: bool = False,
        outline_points: int = 0,
        mask_ratio: int = 1,
        follows_mmdet: bool = False,
        clamps_oriented_boxes: bool = False,
        follows_detectron2: bool = False,
    ) -> None: ...
    @property
    def mirrors(self) -> list[list[int]]: ...

class _Image(TypedDict):
    id: Any
    place: str
    file_name: bytes
    size: NotRequired[tuple[int, int]]
    label: NotRequired[int]
    label_map: NotRequired[bytes]

class _Annotation(TypedDict):
    place: str
    box: list[float] | None
    label: int | None
    polygons: list[list[list[float]]]
    runs: list[int]
    size_of_runs: tuple[int, int]
    keypoints: list[float]
    oriented_box: list[list[float]] | None

class _Fault(TypedDict):
    place: str
    list: str
    row: int
    annotation: int
    field: str
    problem: str

class Refusal(enum.Enum):
    NONE = 0
    OWN_LIMIT = 1
    TOTAL_LIMIT = 2
    DISK_FULL = 3
    CANNOT_WRITE = 4

CACHE_PAGE_BYTES: int
JPEG_LIBRARY: int

class CacheBudget:
    def __init__(self, root: bytes, own: set[str], own_limit: int, total_limit: int, /) -> None: ...
    def take_refusal(self) -> Refusal: ...
    def try_again(self) -> None: ...

class CacheSet:
    def __init__(self, budget: CacheBudget, name: str, /) -> None: ...

class CacheEntry:
    @property
    def size(self) -> int: ...
    @property
    def version(self) -> int: ...
    @property
    def description(self) -> list[int]: ...
    def read_into(self, buffer: Any, /) -> bool: ...

def has_entry(cache: CacheSet, key: bytes, /) -> bool: ...
def open_entry(cache: CacheSet, key: bytes, /) -> CacheEntry | None: ...
def accepts_entry(cache: CacheSet, key: bytes, size: int, /) -> bool: ...
def write_entry(
    cache: CacheSet, key: bytes, version: int, description: Sequence[int], buffer: Any, /
) -> None: ...
def file_version(path: bytes, /) -> int: ...
def content_digest(buffer: Any, /) -> bytes: ...
def is_flawless_jpeg(buffer: Any, /) -> bool: ...

class Storage:
    @staticmethod
    def folder(path: bytes, /) -> Storage: ...
    @staticmethod
    def remote(url: bytes, shown: bytes, /) -> Storage: ...
    @staticmethod
    def archives(
        index: Table,
        shards: list[tuple[bytes, bytes, bool, str, int]],
        prefixes: list[bytes],
        shown: bytes,
        max_open_files: int,
        /,
    ) -> Storage: ...
    def cached(self, cache: CacheSet, /) -> Storage: ...
    def path_of(self, name: bytes, /) -> bytes: ...

class ImageOrigin:
    def __init__(
        self,
        storage: Storage,
        applies_exif: bool,
        reduces: bool,
        decoded: CacheSet | None,
        resized: CacheSet | None,
        takes_only_usual: bool,
    ) -> None: ...

class Records:
    def __init__(
        self,
        images: Table,
        annotations: int | None,
        is_canonical: bool,
        labels: dict[bytes, int] | None,
        name: bytes,
        has_label_maps: bool,
        label_colors: dict[tuple[int, int, int] | int, int],
    ) -> None: ...
    def record(self, row: int, /) -> dict[str, Any]: ...
    def image(self, row: int, /) -> _Image | None: ...
    def annotations(self, row: int, wanted: WantedLabels, /) -> list[_Annotation]: ...
    def image_id(self, row: int, /) -> Any: ...
    def set_group_size(self, count: int, /) -> None: ...
    def set_references(
        self, count: int, before: int, after: int, is_bilateral: bool, leaves_key_out: bool, /
    ) -> None: ...
    def validate_for_pipeline(
        self,
        wanted: WantedLabels,
        skips_bad_records: bool,
        skips_empty: bool,
        repeat_threshold: float,
        threads: int,
    ) -> tuple[Samples, Validation, str]: ...
    def validate_for_check(
        self, wanted: WantedLabels, sizes: NDArray[np.int32], kept_per_kind: int, threads: int
    ) -> tuple[Validation, dict[str, tuple[int, list[_Fault]]]]: ...

class Remainder(enum.Enum):
    REPEAT = 0
    DROP = 1
    KEEP = 2
    FILL_BATCHES = 3

class ExitGuard:
    """Python's exit waits for a daemon thread within it, and stops that thread as it enters or leaves.

    Put it around calls into torch or OpenCV that a plain run makes in a worker: Python aborts if it ends a
    thread there. The exit waits for five seconds at most.
    """

    def __init__(self) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *details: object) -> None: ...

class Sampling:
    def __init__(
        self,
        batch_size: int,
        shuffle: bool,
        grouped: bool,
        remainder: Remainder,
        seed: int,
        rank: int,
        world_size: int,
        sorts_by_aspect: bool,
    ) -> None: ...
    def count(self, samples: Samples, epoch: int, /) -> int: ...
    def order(self, samples: Samples, epoch: int, /) -> NDArray[np.uint64]: ...

class Resample(enum.Enum):
    BILINEAR = 0
    BICUBIC = 1
    NEAREST = 2

class Rounding(enum.Enum):
    DETECTRON2 = 0
    TORCHVISION = 1
    DETR = 2
    RF_DETR = 3
    MMSEG = 4

class AffineManner(enum.Enum):
    PLAIN = 0
    ULTRALYTICS = 1
    YOLOX = 2
    ULTRALYTICS_BY_POINTS = 3
    ULTRALYTICS_BY_INNER_POINTS = 4

class Policy(enum.Enum):
    RAND_AUGMENT = 0
    TRIVIAL_AUGMENT = 1
    TIMM = 2

_Size: TypeAlias = tuple[int, int]  # height and width
_Interval: TypeAlias = tuple[float, float]

class Transform:
    """Each method makes the struct of that name in src/transforms/."""

    @property
    def is_fixed_resize(self) -> bool: ...
    @staticmethod
    def resize(low: _Size, high: _Size, keeps_ratio: bool, resample: Resample, /) -> Transform: ...
    @staticmethod
    def resize_shortest_edge(
        sizes: list[int], max_size: int | None, rounding: Rounding, resample: Resample, /
    ) -> Transform: ...
    @staticmethod
    def resize_longest_edge(size: int, rounds_down: bool, resample: Resample, /) -> Transform: ...
    @staticmethod
    def random_resize(size: _Size, factor: _Interval, /) -> Transform: ...
    @staticmethod
    def random_rescale(factor: _Interval, /) -> Transform: ...
    @staticmethod
    def batch_resize(sizes: list[int], /) -> Transform: ...
    @staticmethod
    def letterbox(
        size: _Size, fill: Sequence[int], centres: bool, enlarges: bool, resample: Resample, /
    ) -> Transform: ...
    @staticmethod
    def batch_letterbox(size: int, stride: int, fill: Sequence[int], /) -> Transform: ...
    @staticmethod
    def large_scale_jitter(size: _Size, scale: _Interval, fill: Sequence[int], /) -> Transform: ...
    @staticmethod
    def scale_into(size: _Size, scale: _Interval, /) -> Transform: ...
    @staticmethod
    def fixed_size_crop(size: _Size, fill: Sequence[int] | None, /) -> Transform: ...
    @staticmethod
    def fill_up(least: _Size, is_square: bool, multiple: int, fill: Sequence[int], /) -> Transform: ...
    @staticmethod
    def relative_crop(height: _Interval, width: _Interval, /) -> Transform: ...
    @staticmethod
    def random_crop(low: _Size, high: _Size, /) -> Transform: ...
    @staticmethod
    def least_size(size: _Size, /) -> Transform: ...
    @staticmethod
    def random_size_crop(low: int, high: int, is_square: bool, /) -> Transform: ...
    @staticmethod
    def balanced_crop(size: _Size, max_share: float, /) -> Transform: ...
    @staticmethod
    def center_crop(size: _Size, fill: Sequence[int], /) -> Transform: ...
    @staticmethod
    def random_resized_crop(
        size: _Size, scale: _Interval, ratio: _Interval, resample: Resample, /
    ) -> Transform: ...
    @staticmethod
    def random_iou_crop(min_ious: list[float], min_side: float, /) -> Transform: ...
    @staticmethod
    def best_iou_crop() -> Transform: ...
    @staticmethod
    def random_expand(ratio: _Interval, probability: float, fill: Sequence[int], /) -> Transform: ...
    @staticmethod
    def random_flip(probability: float, is_vertical: bool, /) -> Transform: ...
    @staticmethod
    def random_rotate_90() -> Transform: ...
    @staticmethod
    def random_affine(
        degrees: _Interval,
        translate: float,
        scale: _Interval,
        shear: _Interval,
        perspective: float,
        size: _Size | None,
        fill: Sequence[int],
        resample: Resample,
        tightens_boxes: bool,
        manner: AffineManner,
        /,
    ) -> Transform: ...
    @staticmethod
    def mosaic(size: _Size, centre: _Interval, fill: Sequence[int], /) -> Transform: ...
    @staticmethod
    def mix_up(
        alpha: float | None, partner: list[Transform] | None, fill: Sequence[int], needs_boxes: bool, /
    ) -> Transform: ...
    @staticmethod
    def cut_mix(alpha: float, partner: list[Transform] | None, fill: Sequence[int], /) -> Transform: ...
    @staticmethod
    def judging_cut_mix(
        alpha: float, partner: list[Transform] | None, fill: Sequence[int], judges_by_sample: bool, /
    ) -> Transform: ...
    @staticmethod
    def copy_paste(
        share: float, mirrors_itself: bool, partner: list[Transform] | None, spares_backgrounds: bool, /
    ) -> Transform: ...
    @staticmethod
    def photometric_distortion(
        brightness: float, contrast: _Interval, saturation: _Interval, hue: float, swaps_channels: bool, /
    ) -> Transform: ...
    @staticmethod
    def random_hsv(hue: float, saturation: float, value: float, /) -> Transform: ...
    @staticmethod
    def add_to_hsv(most: Sequence[int], /) -> Transform: ...
    @staticmethod
    def random_levels(gain: _Interval, offset: _Interval, /) -> Transform: ...
    @staticmethod
    def color_jitter(factors: Sequence[_Interval], hue: _Interval, rounds: bool, /) -> Transform: ...
    @staticmethod
    def permute_channels(order: Sequence[int] | None, /) -> Transform: ...
    @staticmethod
    def random_erasing(
        scale: _Interval, ratio: _Interval, fill: Sequence[int] | None, is_normalised: bool, /
    ) -> Transform: ...
    @staticmethod
    def augment_policy(
        kind: Policy,
        count: int,
        magnitude: float,
        deviation: float,
        fill: Sequence[int],
        resamples: list[Resample],
        rounds: bool,
        /,
    ) -> Transform: ...
    @staticmethod
    def listed_policy(
        kind: Policy,
        count: int,
        magnitude: float,
        deviation: float,
        fill: Sequence[int],
        resamples: list[Resample],
        rounds: bool,
        magnitudes: dict[str, Sequence[float]],
        /,
    ) -> Transform: ...
    @staticmethod
    def random_choice(choices: list[list[Transform]], chances: list[float], /) -> Transform: ...
    @staticmethod
    def until_boxes(transforms: list[Transform], /) -> Transform: ...
    @staticmethod
    def refusable(step: Transform, spares_empty: bool, takes_another: bool, tries: int, /) -> Transform: ...
    @staticmethod
    def filter_boxes(min_side: float, /) -> Transform: ...
    @staticmethod
    def python_step(number: int, sees_labels: bool, /) -> Transform: ...

class Format:
    def __init__(
        self, depth: int, channels_last: bool, bgr: bool, mean: Sequence[float], factor: Sequence[float]
    ) -> None: ...

class Recipe:
    def __init__(
        self,
        parts: list[tuple[Records, ImageOrigin, WantedLabels, list[int]]],
        wanted: WantedLabels,
        transforms: list[Transform],
        mixes: bool,
        reads_masks: bool,
        is_opencv: bool,
        format: Format,
        pad_multiple: _Size,
        seed: int,
        skips_bad_records: bool,
        packs_masks: bool,
        is_ragged: bool,
    ) -> None: ...
    def with_scripts(self, scripts: list[list[float]], /) -> Recipe: ...
    @property
    def masks(self) -> MaskForm: ...
    @property
    def keypoint_count(self) -> int: ...
    @property
    def has_crowds(self) -> bool: ...
    @property
    def has_oriented_boxes(self) -> bool: ...
    @property
    def has_label_maps(self) -> bool: ...

class RelativeTo(enum.Enum):
    NOTHING = 0
    IMAGE = 1
    PADDED = 2

class Extras:
    def __init__(
        self, relative_to: RelativeTo, class_maps: bool, collates_maps: bool, class_count: int
    ) -> None: ...

WINDOW_LENGTH: int

class Gpu:
    def __init__(self, driver: str, nvrtc: str, nvjpeg: str | None, device: int, stream: int) -> None: ...
    @property
    def problem(self) -> str: ...
    @property
    def decoding_problem(self) -> str: ...
    @property
    def counts(self) -> dict[str, int]: ...

def compile_kernel(
    nvrtc: str, architecture: int, more_source: str, more_options: list[str], /
) -> tuple[bytes, str, str]: ...

class Engine:
    def __init__(
        self,
        threads: int,
        max_readers: int,
        read_ahead_bytes: int,
        max_quick_file_bytes: int,
        max_file_bytes: int,
        render_ahead_bytes: int,
    ) -> None: ...
    def submit(
        self,
        recipe: Recipe,
        extras: Extras,
        epoch: int,
        start: int,
        keys: bytes,
        batch_start: int,
        batch_size: int,
        device: int | None,
        pins_masks: bool,
        continues: bool,
        keeps_draws: bool,
        gpu: Gpu | None = None,
    ) -> None: ...
    def wait(self, seconds: float, /) -> bool: ...
    def cancel(self) -> None: ...
    @property
    def pending(self) -> int: ...
    @property
    def taken(self) -> int: ...

# A block that is pinned, or on the GPU, is a tensor.
_Block: TypeAlias = NDArray[np.uint8] | torch.Tensor

AGE_COLUMN: int
MAX_POINT_COLUMNS: int

class PointLayout:
    def __init__(self, width: int, features: Sequence[int], /) -> None: ...

class Sweeps:
    def __init__(
        self, layout: PointLayout, count: int, takes_first: bool, drops_near: bool, pads: bool, /
    ) -> None: ...

class Paste:
    def __init__(
        self,
        objects: Table,
        frames: Table,
        quotas: Sequence[tuple[int, int, int, int]],
        rate: float,
        layout: PointLayout,
        follows_ground: bool,
        /,
    ) -> None: ...

class ObjectNoise:
    def __init__(self, deviations: Sequence[float], angle: Sequence[float], tries: int, /) -> None: ...

class GlobalMove:
    def __init__(
        self,
        angle: Sequence[float],
        scale: Sequence[float],
        draws_scale: bool,
        deviations: Sequence[float],
        /,
    ) -> None: ...

class Mirror:
    def __init__(self, y_chance: float, x_chance: float, /) -> None: ...

class BoxFilter:
    def __init__(self, bounds: Sequence[float], /) -> None: ...

class LabelFilter:
    def __init__(self, count: int, /) -> None: ...

class PointRecipe:
    def __init__(
        self,
        frames: Table,
        storage: Storage,
        layout: PointLayout,
        sweeps: Sweeps | None,
        steps: Sequence[Paste | ObjectNoise | GlobalMove | Mirror | BoxFilter | LabelFilter],
        point_range: Sequence[float] | None,
        shuffles: bool,
        replacements: int | None,
        seed: int,
    ) -> None: ...
    def with_scripts(self, scripts: Sequence[Sequence[float]], /) -> PointRecipe: ...
    def submit(
        self, engine: Engine, epoch: int, keys: bytes, device: int | None, continues: bool
    ) -> None: ...
    def take(
        self, engine: Engine, has_velocities: bool, /
    ) -> tuple[list[tuple[Any, ...]], list[Error], float, float]:
        """Returns the fields of each `Cloud`, the failures, and the seconds spent waiting and working."""

class FinishedBatch:
    """`RenderedBatch` describes its fields. They are all read-only."""

    def __init__(self, engine: Engine, /) -> None: ...
    def __len__(self) -> int: ...
    def hold_back(self, stream: int, /) -> None: ...
    is_on_gpu: bool
    failures: list[Error]
    damage: dict[int, str]
    paths: list[str]
    plain_ids: list[int | str] | None
    parameters: list[dict[str, Any]]
    padded: tuple[int, int]
    map_size: tuple[int, int]
    is_uniform: bool
    knows_matrices: bool
    unlisted_label: int | None
    instance_map_dtype: str
    bad_annotation: str
    decoded: int
    counts: tuple[int, ...]
    seconds: tuple[float, ...]
    samples: NDArray[np.int64]
    rows: NDArray[np.int64]
    sizes: NDArray[np.int64]
    original_sizes: NDArray[np.int64]
    image_labels: NDArray[np.int64]
    offsets: NDArray[np.int64]
    image_numbers: NDArray[np.int64]
    labels: NDArray[np.int64]
    mask_starts: NDArray[np.int64]
    polygon_offsets: NDArray[np.int64]
    coordinate_offsets: NDArray[np.int64]
    matrices: NDArray[np.float64]
    scales: NDArray[np.float64]
    coordinates: NDArray[np.float64]
    flips: NDArray[np.bool_]
    size_crops: NDArray[np.bool_]
    crowds: NDArray[np.bool_]
    boxes: NDArray[np.float32]
    relative_boxes: NDArray[np.float32]
    oriented_boxes: NDArray[np.float32]
    flat_keypoints: NDArray[np.float32]
    flat_relative_keypoints: NDArray[np.float32]
    flat_soft_labels: NDArray[np.float32]
    pixel_block: _Block
    mask_block: _Block
    label_map_block: _Block
    instance_map_block: _Block
    byte_map_block: _Block
    class_map_block: _Block

def simd_level() -> str: ...
def use_simd_level(rank: int, /) -> bool:
    """Lets a test choose an instruction set, where 0 is the best. Returns False if there is no such rank."""

def is_within_pixel_limit(pixels: int, /) -> bool: ...
def decode_bytes(content: NDArray[np.uint8], apply_exif: bool, bgr: bool, /) -> tuple[NDArray[np.uint8], str]:
    """The pixels, and the decoder's warning, which may be empty."""

def decode_file(
    name: bytes, apply_exif: bool, bgr: bool, storage: Storage | None = None, /
) -> tuple[NDArray[np.uint8], str]: ...
def decode_label_map(
    name: bytes,
    apply_exif: bool,
    colors: dict[tuple[int, int, int] | int, int],
    storage: Storage | None = None,
    /,
) -> NDArray[np.uint8]: ...
def resize(
    source: NDArray[np.uint8], target: NDArray[np.uint8], is_opencv: bool, resample: Resample, /
) -> None: ...
def inspect_image(name: bytes, storage: Storage | None = None, /) -> tuple[str, int, int, int, str]:
    """The format, the stored width and height, the orientation and the decoder's warning."""

def upright_size(path: bytes, /) -> tuple[int, int]:
    """Height and width, from the header."""

def decode_counts(text: str, /) -> list[int] | None: ...
def map_writable(descriptor: int, is_shared: bool) -> NDArray[np.uint8]: ...
def discard_pages(mapped: NDArray[np.uint8], /) -> None: ...
def discard_copies(mapped: NDArray[np.uint8], /) -> None: ...
def view_memory(address: int, size: int, /) -> memoryview: ...
def die_with_parent() -> None: ...
def keep_freed_memory(size: int, /) -> None: ...
def return_freed_memory() -> None: ...
def measure_plain(
    container: object, classify: Callable[[Any], bool | None], /
) -> tuple[int, int, list[int]] | None: ...
def unreferenced_keys(held: dict[int, Any], classify: Callable[[Any], bool | None], /) -> list[int]: ...
def same_exactly(a: object, b: object, otherwise: Callable[[Any, Any], bool]) -> bool: ...
def read_records(table: Table, rows: Sequence[int], held: dict[int, Any], /) -> list[Any]: ...
def read_fields(table: Table, rows: Sequence[int], field: str, held: dict[int, Any], /) -> list[Any]: ...
def release(
    table: Table, held: dict[int, Any], by_source: bool, /
) -> tuple[list[int], list[tuple[int, Any, dict[str, Any]]]]: ...
def unused_keys(held: dict[int, Any], /) -> list[int]: ...

class Retreat(enum.Enum):
    SCANNED = 0
    KEPT = 1
    SLICED = 2

def set_lendable_types(array_api: object, numpy_scalars: list[Any], path: type, /) -> None: ...
def measure_exposure(container: object, /) -> tuple[float, float, float]: ...
def start_lending(lists: list[list[Any]], max_kept_bytes: int, max_share_of_time: float, /) -> int: ...
def sweep_loans() -> list[tuple[int, Retreat]]: ...
def unused_count(held: dict[int, Any], /) -> int: ...
def store_content(table: Table, /) -> bytes: ...
def field_index(table: Table, field: str, /) -> FieldIndex | None: ...

class FieldIndex:
    def row_count(self) -> int: ...
    def all_integers(self) -> bool: ...
    def key_count(self) -> int: ...
    def find(self, key: object) -> list[int]: ...
    def find_first(self, key: object) -> int | None: ...
    def find_last(self, keys: Iterable[object], /) -> list[int]: ...
    def rows_missing_from(self, other: FieldIndex, /) -> tuple[int, int]: ...
    def first_rows(self) -> NDArray[np.uint32]: ...

class FieldColumn:
    def __init__(self, index: FieldIndex, row: int, field: str, /) -> None: ...
    def __len__(self) -> int: ...
    def value(self, position: int, /) -> Any: ...
    def values(self, start: int, count: int, /) -> list[Any]: ...

class Scaling:
    def __init__(
        self, factor: float, divisor: float, mean: Sequence[float], deviation: Sequence[float], /
    ) -> None: ...
    def widen(self, values: NDArray[np.uint8], interleaves: bool, out: NDArray[np.float32], /) -> None: ...
    def apply(self, values: NDArray[np.float32], interleaves: bool, out: NDArray[np.float32], /) -> None: ...

class Recorded:
    @staticmethod
    def jpeg(
        file: bytes,
        size: tuple[int, int],
        channels: int,
        decode: Callable[[bytes], Recorded],
        /,
        place: tuple[CacheSet, bytes] | None = None,
    ) -> Recorded | None: ...
    @staticmethod
    def from_pillow(
        size: tuple[int, int], channels: int, write: Callable[[memoryview], object], /
    ) -> Recorded: ...
    @staticmethod
    def filled(size: tuple[int, int], channels: int, color: Sequence[int], /) -> Recorded: ...
    @staticmethod
    def merged(channels: Sequence[tuple[Recorded, int]], /) -> Recorded: ...
    @property
    def size(self) -> tuple[int, int]: ...
    @property
    def color(self) -> list[int] | None: ...
    def cropped(self, left: int, top: int, size: tuple[int, int], /) -> Recorded: ...
    def pasted(self, piece: Recorded, left: int, top: int, /) -> Recorded: ...
    def mirrored(self, across: bool, down: bool, /) -> Recorded: ...
    def transposed(self) -> Recorded: ...
    def resized(
        self, size: tuple[int, int], filter: int, box: Sequence[float], is_down_first: bool, /
    ) -> Recorded | None: ...
    def warped(
        self, size: tuple[int, int], map: Sequence[float], filter: int, outside: Sequence[int], /
    ) -> Recorded | None: ...
    def box_blurred(self, radii: Sequence[float], passes: int, /) -> Recorded | None: ...
    def gaussian_blurred(self, deviations: Sequence[float], /) -> Recorded | None: ...
    def convolved(self, weights: Sequence[float], divisor: float, offset: float, /) -> Recorded | None: ...
    def looked_up(self, levels: bytes, /) -> Recorded: ...
    def blended(self, other: Recorded, share: float, rounds: bool, /) -> Recorded | None: ...
    def grey(self) -> Recorded: ...
    def hue_shifted(self, shift: int, /) -> Recorded: ...
    def histogram(self) -> list[int]: ...
    def make(self) -> None: ...
    def to_pillow(self, read: Callable[[memoryview], object], /) -> None: ...
    def to_bytes(self) -> bytes: ...
    def write_bytes(self, out: NDArray[np.uint8], /) -> None: ...
    def write_floats(self, scaling: Scaling, interleaves: bool, out: NDArray[np.float32], /) -> None: ...
