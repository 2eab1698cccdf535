"""Checks every split of a data set, in any format."""

from onecopy._diagnose.check.boxes_3d import check_3d_boxes
from onecopy._diagnose.check.coco_ids import check_coco_ids
from onecopy._diagnose.check.kinds import Tally
from onecopy._diagnose.check.kitti import check_other_kitti_files
from onecopy._diagnose.check.points import check_frames
from onecopy._diagnose.check.records import check_records
from onecopy._diagnose.check.scenes import check_scenes
from onecopy._diagnose.check.splits import check_overlaps
from onecopy._errors import MissingFileError
from onecopy._formats import Contents, Detected, RepeatedSplit, Task, UnreadableSplit, coco, usual_split_name
from onecopy._formats.lidar import read_lidar
from onecopy._storage import shown

Counts = dict[str, int]


def check_contents(contents: Contents, tally: Tally) -> Counts:
    """Its images too, if it knows where they are."""
    for note in contents.notes:
        tally.add("note", {"place": contents.title, "detail": note})
    for loss in contents.losses:
        tally.add("left-out", {"place": contents.title, "detail": loss})
    if contents.coco_tables is None:
        annotations = check_records(contents, tally)
        counts = {"images": len(contents), "annotations": annotations, "categories": len(contents.categories)}
        return {name: count for name, count in counts.items() if count or name == "images"}
    counts = check_coco_ids(contents, tally)
    if kind := coco.kind_without_boxes(contents):
        tally.add("note", {"place": contents.title, "detail": f"vision.Pipeline does not read {kind} files."})
        contents = coco.without_annotations(contents)
    check_records(contents, tally)
    return counts


def _is_absent(split: UnreadableSplit, found: Detected) -> bool:
    """Whether it was never downloaded, or is a test/ whose images are in no classes, as in competitions."""
    is_unlabelled = found.format.task is Task.CLASSIFICATION and usual_split_name(split.name) == "test"
    return is_unlabelled or isinstance(split.error, MissingFileError)


def check_dataset(found: Detected, tally: Tally) -> dict[str, Counts]:
    """Returns how much of what each split has."""
    path = shown(found.request.path)
    if found.format.name == "nuscenes":
        return {path: check_scenes(found.request, tally)}
    of_lidar: Counts = {}
    if found.format.name == "openmmlab" and (lidar := read_lidar(found)).frames:
        of_lidar["objects" if lidar.is_object_database else "lidar frames"] = len(lidar.frames)
        of_lidar["point files"] = check_frames(lidar, tally)
        check_3d_boxes(lidar, tally)
        if not lidar.has_images:
            tally.has_seen_images = True  # there are none to ask for
            return {path: of_lidar}
    checked, splits = {}, []
    for split in found.read_splits():
        if isinstance(split, UnreadableSplit):
            kind = "unreadable-split" if _is_absent(split, found) else "broken-split"
            tally.add(kind, {"place": split.name, "detail": str(split.error)})
        elif isinstance(split, RepeatedSplit):
            detail = f"The splits {split.earlier} and {split.name} are the same images."
            tally.add("note", {"place": path, "detail": detail})
        else:
            checked[split.title] = check_contents(split, tally) | of_lidar
            splits.append(split)
    check_overlaps(splits, tally)
    if found.format.name == "kitti":
        return {path: {"frames": check_other_kitti_files(path, tally)}}
    return checked
