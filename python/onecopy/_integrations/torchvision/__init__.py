"""The table of `--fast` for torchvision's folders and transforms, and for timm's, which build on them."""

__all__ = ["steps", "trials"]
