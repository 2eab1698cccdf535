"""The recorder steps aside for batches in which it would cost more than it saves."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from onecopy._fast.recording.recorder import Recorder
from onecopy._fast.recording.state import STATE


@pytest.mark.parametrize(
    ("side", "resizes", "rests"), [(28, True, True), (140, False, True), (64, True, True), (140, True, False)]
)
def test_recorder_rests_on_tiny_images_and_on_mere_copies(side, resizes, rests):
    def is_recorded():
        image = ImageOps.mirror(ImageOps.expand(Image.fromarray(np.eye(side, dtype=np.uint8)), 4))
        np.array(image.resize((side, side)) if resizes else image)
        return STATE.thread is not None

    recorder = Recorder()
    recorded = sum(recorder.run(is_recorded) for _ in range(100))
    assert recorded < 10 if rests else recorded == 100
