"""The hooks for OpenMMLab's libraries, and the tables of `--fast` for mmdetection and mmtracking."""

__all__ = ["mmengine_arrays", "wrappers"]
