import pytest

from onecopy import vision
from sample_coco import draw_coco


@pytest.fixture
def dataset(tmp_path):
    return vision.Detection(draw_coco(tmp_path, 23), tmp_path)
