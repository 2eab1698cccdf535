"""onecopy.CocoVID. Its method and argument names are mmtracking's own."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from onecopy._datasets.base import Id, Ids, Path, Record
from onecopy._datasets.coco import COCO, as_collection, load_by_id
from onecopy._datasets.frame_order import ids_by_frame
from onecopy._datasets.reference_frames import ReferenceSampler
from onecopy._datasets.video_indexes import build_video_indexes, convert_stills
from onecopy._errors import ArgumentTypeError


class CocoVID(COCO):
    """mmtracking's CocoVID, with the same answers from one copy of the annotations per machine.

    It is an `onecopy.COCO` with videos, and needs no mmtracking. The methods in snake case, such as
    `get_ann_ids`, are other names for those of `COCO`.

    It differs from the original as `onecopy.COCO` does, and `videos` is a proxy too.

    Args:
        annotation_file: A JSON file with "videos", whose images have a "video_id" and a "frame_id".
        load_img_as_vid: For a file without videos: make each image a video of one frame.

    Raises:
        onecopy.Error: If the file cannot be read, is not JSON, or has a record without its id.

    Examples:
        >>> vid = onecopy.CocoVID("imagenet_vid_train.json")
        >>> frames = vid.load_imgs(vid.get_img_ids_from_vid(1))
    """

    __module__ = "onecopy"

    def __init__(self, annotation_file: Path | None = None, load_img_as_vid: bool = False) -> None:
        if not annotation_file:
            raise ArgumentTypeError("CocoVID needs the path of an annotation file.")
        self.load_img_as_vid = load_img_as_vid
        COCO.__init__(self, annotation_file)
        self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs

    def convert_img_to_vid(self, dataset: dict[str, Any]) -> dict[str, Any]:
        """Make each image of `dataset` a video of one frame, in place."""
        convert_stills(dataset)
        return dataset

    def createIndex(self) -> None:
        if self.load_img_as_vid and "videos" not in self.dataset:
            self.dataset = self.convert_img_to_vid(self.dataset)
        COCO.createIndex(self)
        self.videos, self.vidToImgs, self.vidToInstances, self.instancesToImgs = build_video_indexes(
            self.dataset, self._name
        )

    def get_ann_ids(
        self, img_ids: Ids = (), cat_ids: Ids = (), area_rng: Sequence[float] = (), iscrowd: int | None = None
    ) -> list[Id]:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(
        self, cat_names: Iterable[str] = (), sup_names: Iterable[str] = (), cat_ids: Ids = ()
    ) -> list[Id]:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Ids = (), cat_ids: Ids = ()) -> list[Id]:
        return self.getImgIds(img_ids, cat_ids)

    def load_anns(self, ids: Ids) -> list[Record]:
        return self.loadAnns(ids)

    def load_cats(self, ids: Ids) -> list[Record]:
        return self.loadCats(ids)

    def load_imgs(self, ids: Ids) -> list[Record]:
        return self.loadImgs(ids)

    def load_vids(self, ids: Ids = ()) -> list[Record]:
        """The videos with these ids, in their order."""
        return load_by_id(self.videos, ids)

    def get_vid_ids(self, vidIds: Ids = ()) -> list[Id]:
        """The ids of all videos, or else those given, each once."""
        given = as_collection(vidIds)
        return list(set(given) if len(given) else self.videos)

    def get_img_ids_from_vid(self, vidId: Id) -> list[Id]:
        """The ids of a video's images, in the order of their "frame_id"."""
        return ids_by_frame(self.vidToImgs, vidId, self._name)

    def get_ins_ids_from_vid(self, vidId: Id) -> list[Id]:
        """The ids of the instances that are tracked in a video."""
        instances: list[Id] = self.vidToInstances[vidId]
        return instances

    def get_img_ids_from_ins_id(self, insId: Id) -> list[Id]:
        """The ids of the images in which an instance appears."""
        images: list[Id] = self.instancesToImgs[insId]
        return images

    def ref_img_sampling(
        self,
        img_info: Record,
        frame_range: int | Sequence[int],
        *,
        stride: int = 1,
        num_ref_imgs: int = 1,
        filter_key_img: bool = True,
        method: str = "uniform",
        return_key_img: bool = True,
    ) -> list[Record]:
        """The key frame and its reference frames, as mmtracking's datasets draw them from `random`.

        Args:
            img_info: The key frame's record.
            frame_range: How far a reference may be: one number for both sides, or a pair such as [-9, 0].
            stride: The frames between references, for "test_with_fix_stride".
            num_ref_imgs: How many references to draw.
            filter_key_img: Whether the key frame is never drawn as a reference.
            method: "uniform", "bilateral_uniform", "test_with_adaptive_stride" or "test_with_fix_stride".
            return_key_img: Whether the key frame comes first in the result.
        """
        sampler = ReferenceSampler.checked(frame_range, stride, num_ref_imgs, filter_key_img, method)
        if img_info.get("frame_id", -1) < 0 or sampler.before == sampler.after == 0:
            references = [img_info.copy() for _ in range(num_ref_imgs)]
        else:
            ids = self.get_img_ids_from_vid(img_info["video_id"])
            references = self.load_imgs(sampler.choose(ids, img_info["id"], img_info["frame_id"]))
            if method == "test_with_fix_stride":
                img_info.update(num_left_ref_imgs=sampler.before, frame_stride=stride)
            for reference in references:
                reference["filename"] = reference["file_name"]
            references.sort(key=operator.itemgetter("frame_id"))
        return [img_info, *references] if return_key_img else references
