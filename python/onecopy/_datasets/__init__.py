"""The drop-in classes: `COCO`, `LVIS`, `CocoVID`, `NuScenes`, `LyftDataset` and `KITTI`.

Other packages may use the modules below. None is imported here, since a program needs only one class.
"""

__all__ = ["base", "document", "indexes", "kitti", "point_clouds", "reference_frames", "scenes"]
