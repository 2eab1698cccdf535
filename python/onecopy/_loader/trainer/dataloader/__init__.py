"""onecopy.DataLoader, with its schedules and checkpoints."""

from onecopy._loader.trainer.dataloader.loader import DataLoader

__all__ = ["DataLoader"]
