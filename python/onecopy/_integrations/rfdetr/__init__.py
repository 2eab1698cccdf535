"""RF-DETR's table for `--fast`."""

__all__ = ["wrappers"]
