"""A lookup table stays recorded when its levels need clipping."""

from PIL import Image, ImageOps

from onecopy._fast.recording import RECORDER


def test_levels_beyond_a_byte_are_clipped_without_real_pixels():
    ramp = Image.linear_gradient("L").resize((150, 130))

    def look_up():
        turned = ramp.transpose(Image.Transpose.ROTATE_90)
        results = [
            turned.point([3 * level - 200 for level in range(256)]),
            ImageOps.equalize(turned.rotate(5)),
        ]
        are_recorded = [getattr(each._im, "recorded", None) is not None for each in results]
        return are_recorded, [each.tobytes() for each in results]

    RECORDER.start_anew()
    assert RECORDER.run(look_up) == ([True, True], look_up()[1])
