"""Images that Pillow or OpenCV train on, though they are rare or a little damaged."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin, features

import onecopy
from onecopy import vision
from sample_coco import noise
from sample_formats import batches, write
from support import skip_for_lack_of

PHOTO = noise(40, 30).resize((320, 240))


@pytest.fixture(autouse=True)
def _pillows_default_limit(monkeypatch):
    """Importing the nuScenes devkit raises it, past what Pillow 13.1 can give its AVIF decoder."""
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2**30 // 12)


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def pillow(content):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB"))


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("TIFF", mode, {}) for mode in ("RGB", "L", "P", "CMYK", "RGBA", "1")),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        *((kind, "RGB", {}) for kind in ("GIF", "PPM", "TGA", "PCX", "JPEG2000", "SGI", "AVIF")),
        *(
            (kind, "RGB", {"save_all": True, "append_images": [noise(320, 240)]})
            for kind in ("GIF", "WEBP", "TIFF", "PNG")
        ),
    ],
)
def test_the_pipeline_gives_pillows_pixels(tmp_path, kind, mode, options):
    if kind == "AVIF" and not features.check("avif"):
        skip_for_lack_of("a Pillow with AVIF")
    content = encoded(PHOTO.convert(mode), kind, **options)
    dataset = vision.Records([{"file_name": write(tmp_path / "a", content)}] * 4)
    [batch] = batches(dataset, [vision.CenterCrop((100, 120))], batch_size=4, threads=3)
    assert (batch.images.transpose(0, 2, 3, 1) == pillow(content)[70:170, 100:220]).all()


def test_postscript_is_never_handed_to_pillow():
    with pytest.raises(onecopy.ImageError, match="never run"):
        vision.decode(encoded(PHOTO, "EPS"))


WHOLE, MARKED = encoded(PHOTO, "JPEG"), encoded(PHOTO, "JPEG", restart_marker_rows=1)
DAMAGED = {
    "short scan": WHOLE[:-3] + WHOLE[-2:],
    "short last row": WHOLE[:-200] + WHOLE[-2:],
    "restart number": MARKED.replace(b"\xff\xd4", b"\xff\xd5", 1),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_jpeg_that_libjpeg_warns_of_loads_with_one_counted_warning(tmp_path, name):
    dataset = vision.Records([{"file_name": write(tmp_path / "a.jpg", DAMAGED[name])}] * 3)
    pipeline = vision.Pipeline(dataset, output="numpy")
    with pytest.warns(RuntimeWarning, match=r"some pixels may be wrong: .*a\.jpg") as said:
        found = list(pipeline)
    assert (len(said), pipeline.stats()["damaged_images"]) == (1, 3)
    assert np.array_equal(found[0].images[0].transpose(1, 2, 0), pillow(DAMAGED[name]))


@pytest.mark.filterwarnings("ignore:onecopy")
@pytest.mark.parametrize("padding", [0, 4096])
def test_a_jpeg_needs_no_end_marker_but_needs_its_rows(padding):
    assert np.array_equal(vision.decode(WHOLE[:-2] + bytes(padding)), pillow(WHOLE))
    with pytest.raises(onecopy.ImageError):
        vision.decode(WHOLE[: len(WHOLE) * 3 // 4] + bytes(padding))


def test_orientation_in_xmp_or_a_pngs_text_is_applied():
    xmp = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    (exif := Image.Exif())[0x0112] = 6
    in_xmp, in_profile = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    in_xmp.add_itxt("XML:com.adobe.xmp", xmp)
    in_profile.add_text(
        "Raw profile type exif", f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex()}\n", zip=True
    )
    for content in (
        encoded(PHOTO, "JPEG", xmp=xmp.encode()),
        encoded(PHOTO, "WEBP", xmp=xmp.encode(), lossless=True),
        encoded(PHOTO, "PNG", pnginfo=in_xmp),
        encoded(PHOTO, "PNG", pnginfo=in_profile),
        encoded(PHOTO, "TIFF", exif=exif),
    ):
        assert pillow(content).shape == (320, 240, 3)
        assert np.array_equal(vision.decode(content), pillow(content))


def test_a_4_bit_png_may_have_a_palette_of_256_colours():
    clean = encoded(PHOTO.quantize(16), "PNG", bits=4)
    start = clean.index(b"PLTE")
    palette = clean[start : start + 4 + 48] + bytes(3 * 240)
    content = (
        clean[: start - 4]
        + struct.pack(">I", 768)
        + palette
        + struct.pack(">I", zlib.crc32(palette))
        + clean[start + 56 :]
    )
    assert np.array_equal(vision.decode(content), pillow(content))


def test_16_bits_are_scaled_as_opencv_does():
    content = encoded(Image.fromarray(np.arange(0, 60000, 100, np.uint16).reshape(20, 30)), "TIFF")
    theirs = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    assert np.abs(vision.decode(content).astype(int) - theirs).max() <= 1


def test_an_image_past_pillows_own_limit_names_it(monkeypatch):
    content = encoded(PHOTO, "ICO")  # every release checks an icon's size as it opens it
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(onecopy.ImageError, match=r"raise PIL\.Image\.MAX_IMAGE_PIXELS"):
        vision.decode(content)


def test_the_pixel_limit_can_be_raised(tmp_path, monkeypatch):
    Image.new("L", (16_400, 16_400), 90).save(tmp_path / "a.jpg")
    dataset = vision.Records([{"file_name": tmp_path / "a.jpg"}])
    with pytest.raises(onecopy.ImageError, match="ONECOPY_MAX_PIXELS=268960000"):
        batches(dataset, [vision.CenterCrop(8)])
    monkeypatch.setenv("ONECOPY_MAX_PIXELS", "268960000")
    assert (batches(dataset, [vision.CenterCrop(8)])[0].images == 90).all()
