"""This package hooks OpenMMLab's libraries, and has the `--fast` tables of mmdetection and mmtracking."""

__all__ = ["mmengine_arrays", "wrappers"]
