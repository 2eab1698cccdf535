"""`onecopy check`: what is wrong in a data set, by the validator that the pipeline uses too."""

from onecopy._diagnose.check.boxes_3d import check_3d_boxes
from onecopy._diagnose.check.dataset import check_contents, check_dataset
from onecopy._diagnose.check.kinds import Tally
from onecopy._diagnose.check.points import check_frames

__all__ = ["Tally", "check_3d_boxes", "check_contents", "check_dataset", "check_frames"]
