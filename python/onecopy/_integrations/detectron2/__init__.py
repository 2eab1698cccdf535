"""This package hooks detectron2, and has its table for `--fast`."""

__all__ = ["stream"]
