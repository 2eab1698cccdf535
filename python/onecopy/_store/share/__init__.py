"""onecopy.share: finds a dataset's big containers, and moves them into stores."""

from onecopy._store.share.discovery import discover
from onecopy._store.share.moving import move_into_stores, reallocate, share

__all__ = ["discover", "move_into_stores", "reallocate", "share"]
