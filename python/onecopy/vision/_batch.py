from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """One step's data, as torch tensors or NumPy arrays. It stays valid for as long as it is kept."""

    images: Any
    """uint8 RGB, (N, 3, H, W), padded with zeros at the right and bottom."""
    sizes: Any
    """int64, (N, 2): each image's height and width before padding."""
    image_ids: list[Any]
    """As written in the annotations."""
    boxes: list[Any]
    """For each image, float32 (K, 4): x0, y0, x1, y1 in the pixels of `images`."""
    labels: list[Any]
    """For each image, int64 (K,)."""

    def __len__(self) -> int:
        return len(self.image_ids)

    def __repr__(self) -> str:
        return f"<Batch of images {tuple(self.images.shape)} with {sum(map(len, self.boxes))} boxes>"
