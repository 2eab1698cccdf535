import pytest

import onecopy
from sample_coco import write_coco


def test_a_panoptic_file_refuses_a_query_by_category_and_does_not_answer_with_no_images(tmp_path):
    annotations = [{"image_id": 1, "segments_info": [{"id": 5, "category_id": 1}]}]
    coco = onecopy.COCO(write_coco(tmp_path, [{"id": 1}], annotations))
    assert coco.getImgIds() == [1]
    with pytest.raises(onecopy.InputError, match=r"coco\.json: a panoptic file has no index by category"):
        coco.getImgIds(catIds=[1])
