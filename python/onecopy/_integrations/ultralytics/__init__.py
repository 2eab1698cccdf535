"""Ultralytics' hooks, and its table for `--fast`."""

__all__ = ["ram_cache"]
