"""What needs no mmtracking. The comparison with it is in tests/frameworks/mmtrack."""

from multiprocessing.reduction import ForkingPickler

import pytest

import onecopy
from sample_coco import write_coco
from sample_videos import write_videos


def test_sampling_every_frame_writes_filenames_and_keeps_little(tmp_path):
    coco = onecopy.CocoVID(write_videos(tmp_path, [50] * 200))
    assert coco.get_img_ids_from_vid(2) == list(range(100, 50, -1))
    for image in coco.imgs.values():
        key, left, right = coco.ref_img_sampling(
            image, 3, num_ref_imgs=2, method="bilateral_uniform", filter_key_img=False
        )
        assert key["frame_id"] - 3 <= left["frame_id"] <= key["frame_id"] <= right["frame_id"]
    assert coco.imgs[right["id"]]["filename"] == right["file_name"]
    assert len(ForkingPickler.dumps(coco)) < 20_000


def test_wrong_files_and_options_are_explained(tmp_path):
    path = write_coco(tmp_path, [{"id": 4, "file_name": "a.jpg"}])
    with pytest.raises(KeyError, match=r'coco.json: \$.images\[0\]: expected a record with "video_id"'):
        onecopy.CocoVID(path)
    coco = onecopy.CocoVID(path, load_img_as_vid=True)
    assert coco.load_vids(4) == [{"id": 4, "name": "a.jpg"}]
    for options in ({"frame_range": [1, 2]}, {"method": "any"}, {"method": "bilateral_uniform"}):
        with pytest.raises(onecopy.Error, match=r"frame_range|method|even"):
            coco.ref_img_sampling(coco.imgs[4], **{"frame_range": 1, **options})
