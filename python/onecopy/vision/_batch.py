from dataclasses import dataclass
from typing import Any

from onecopy.vision import _model_inputs


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """One step's data, as torch tensors or NumPy arrays. It stays valid for as long as it is kept.

    From `Video` and `Cameras` a sample is V images, and each field has that axis after its first.
    """

    images: Any
    """(N, 3, H, W), padded with zeros at the right and bottom. uint8 RGB, unless asked otherwise."""
    sizes: Any
    """int64, (N, 2): each image's height and width before padding."""
    image_ids: list[Any]
    """As written in the annotations."""
    boxes: list[Any]
    """For each image, float32 (K, 4): x0, y0, x1, y1 in the pixels of `images`. Empty for classification."""
    labels: Any
    """For each image, int64 (K,). For classification, int64 (N,)."""
    masks: list[Any] | None = None
    """For each image, bool (K, height, width), at its size before padding."""
    polygons: list[Any] | None = None
    """For each image and instance, a list of NumPy arrays of x0, y0, x1, y1 and so on."""
    keypoints: list[Any] | None = None
    """For each image, float32 (K, P, 3): x, y and visibility, or zeros."""
    crowds: list[Any] | None = None
    """For each image, bool (K,)."""
    indices: Any = None
    """int64, (N,): where in the dataset each sample is."""
    original_sizes: Any = None
    """int64, (N, 2): each upright file's height and width."""
    matrices: Any = None
    """float64, (N, 3, 3): each takes (x, y, 1) in the file to the same point in `images`."""
    intrinsics: Any = None
    """From `Cameras`, float32 (N, V, 3, 3): each projects from its camera's frame into `images`."""

    def __len__(self) -> int:
        return len(self.image_ids)

    def __repr__(self) -> str:
        boxes = sum(sum(map(len, each)) if isinstance(each, list) else len(each) for each in self.boxes)
        return f"<Batch of images {tuple(self.images.shape)} with {boxes} boxes>"

    def to_torchvision(self) -> tuple[list[Any], list[dict[str, Any]]]:
        """The arguments of torchvision's detectors, as in `model(*batch.to_torchvision())`."""
        return _model_inputs.for_torchvision(self)

    def to_detectron2(self) -> list[dict[str, Any]]:
        """What detectron2's own loader gives, as in `model(batch.to_detectron2())`."""
        return _model_inputs.for_detectron2(self)

    def to_mmdet(self) -> dict[str, list[Any]]:
        """What mmdetection 3's own loader gives, as in `model.train_step(batch.to_mmdet(), optimizer)`."""
        return _model_inputs.for_mmdet(self)
