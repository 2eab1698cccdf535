"""The native image pipeline: annotations and image files in, training batches out, on threads."""

from onecopy.vision._batch import Batch
from onecopy.vision._detection import Detection
from onecopy.vision._pipeline import Pipeline
from onecopy.vision._transforms import RandomFlip, ResizeShortestEdge

__all__ = ["Batch", "Detection", "Pipeline", "RandomFlip", "ResizeShortestEdge"]
