"""onecopy.CocoVID. Its method and argument names are mmtracking's own."""

import operator
from typing import Any

from onecopy._datasets.coco import COCO, as_collection, load_by_id
from onecopy._datasets.document import COCO_INDEXES
from onecopy._datasets.frame_order import ids_by_frame
from onecopy._datasets.reference_frames import ReferenceSampler
from onecopy._datasets.video_indexes import build_video_indexes, convert_stills
from onecopy._errors import ArgumentTypeError


class CocoVID(COCO):
    """mmtracking's CocoVID, with the same answers from one copy of the annotations per machine."""

    __module__ = "onecopy"
    _indexed = {  # noqa: RUF012
        "videos": ["id"],
        "images": [*COCO_INDEXES["images"], "video_id"],
        "annotations": [*COCO_INDEXES["annotations"], "instance_id", "video_id"],
    }

    def __init__(self, annotation_file: Any = None, load_img_as_vid: bool = False) -> None:
        if not annotation_file:
            raise ArgumentTypeError("CocoVID needs the path of an annotation file.")
        self.load_img_as_vid = load_img_as_vid
        COCO.__init__(self, annotation_file)
        self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs

    def convert_img_to_vid(self, dataset: dict[str, Any]) -> dict[str, Any]:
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
        self, img_ids: Any = (), cat_ids: Any = (), area_rng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(self, cat_names: Any = (), sup_names: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getImgIds(img_ids, cat_ids)

    def load_anns(self, ids: Any) -> Any:
        return self.loadAnns(ids)

    def load_cats(self, ids: Any) -> Any:
        return self.loadCats(ids)

    def load_imgs(self, ids: Any) -> Any:
        return self.loadImgs(ids)

    def load_vids(self, ids: Any = ()) -> Any:
        return load_by_id(self.videos, ids)

    def get_vid_ids(self, vidIds: Any = ()) -> list[Any]:
        given = as_collection(vidIds)
        return list(set(given) if len(given) else self.videos)

    def get_img_ids_from_vid(self, vidId: Any) -> list[Any]:
        return ids_by_frame(self.vidToImgs, vidId, self._name)

    def get_ins_ids_from_vid(self, vidId: Any) -> Any:
        return self.vidToInstances[vidId]

    def get_img_ids_from_ins_id(self, insId: Any) -> Any:
        return self.instancesToImgs[insId]

    def ref_img_sampling(
        self,
        img_info: dict[str, Any],
        frame_range: Any,
        *,
        stride: int = 1,
        num_ref_imgs: int = 1,
        filter_key_img: bool = True,
        method: str = "uniform",
        return_key_img: bool = True,
    ) -> list[dict[str, Any]]:
        """The key frame and its reference frames, as mmtracking's datasets draw them from `random`."""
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
