"""detectron2's hooks, and its table for `--fast`."""

__all__ = ["stream"]
