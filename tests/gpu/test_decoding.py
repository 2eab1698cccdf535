"""nvJPEG's hardware beside libjpeg-turbo, on the kinds of file that it takes, declines or would get wrong."""

import io

import pytest
from PIL import Image

import onecopy
from onecopy import vision
from onecopy.vision._engine.gpu import opened
from sample_photos import photo

pytestmark = pytest.mark.usefixtures("card_or_stand_in")
COPIES, BATCH_SIZE, MOST_EPOCHS = 32, 8, 20


def jpeg(size=(333, 251), mode="RGB", **options):
    content = io.BytesIO()
    photo(*size).convert(mode).save(content, "JPEG", quality=92, **options)
    return content.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return jpeg(subsampling=0, exif=exif)


# How to make each kind, and by how much a value may differ.
TAKEN = {
    "4:4:4": (lambda: jpeg(subsampling=0), 0),
    "4:2:2": (lambda: jpeg(subsampling=1), 1),
    "4:2:0": (lambda: jpeg(subsampling=2), 1),
    "restart markers": (lambda: jpeg(subsampling=0, restart_marker_rows=1), 0),
}
# The backend may give these to either decoder.
EITHER = {
    "grey": lambda: jpeg(mode="L"),
    "17 x 9": lambda: jpeg((17, 9), subsampling=0),
    "turned by EXIF": turned,
}
LEFT_TO_THE_CPU = {
    "progressive": lambda: jpeg(progressive=True),
    "CMYK": lambda: jpeg(mode="CMYK"),
    "RGB, not YCbCr": lambda: jpeg(subsampling=0, keep_rgb=True),
}


def pipeline_of(folder, contents, **options):
    """Has one thread, which cannot keep up, and so leaves a share to nvJPEG."""
    names = [f"{number}.jpg" for number in range(len(contents))]
    for name, content in zip(names, contents, strict=True):
        (folder / name).write_bytes(content)
    dataset = vision.Records([{"file_name": name, "label": 0} for name in names], folder)
    return vision.Pipeline(dataset, batch_size=BATCH_SIZE, threads=1, **options)


def on_gpu(folder, contents, **options):
    return pipeline_of(
        folder, contents, device="cuda", render_on_device=True, decode_on_device=True, **options
    )


def compare(folder, contents, wanted, **options):
    """Returns the greatest difference from the CPU, and nvJPEG's count, once that has reached `wanted`."""
    expected = [batch.images.int() for batch in pipeline_of(folder, contents, **options)]
    pipeline, difference, before = on_gpu(folder, contents, **options), 0, opened(0, decodes=True).counts
    for _ in range(MOST_EPOCHS):
        # nvJPEG gets a share only while the caller has to wait.
        for batch, images in zip(list(pipeline), expected, strict=True):
            assert batch.images.is_cuda
            difference = max(difference, (batch.images.cpu().int() - images).abs().max().item())
        counts = pipeline.stats()["gpu"]
        assert (counts["problem"], counts["decoding_problem"]) == ("", "")
        if (decoded := counts["decoded"] - before["decoded"]) >= wanted:
            break
    assert counts["batches"] - before["batches"] >= len(expected)
    return difference, decoded


@pytest.mark.parametrize("kind", TAKEN)
def test_nvjpeg_gives_libjpeg_turbos_pixels(kind, tmp_path):
    make, allowed = TAKEN[kind]
    difference, decoded = compare(tmp_path, [make()] * COPIES, COPIES)
    assert decoded >= COPIES
    assert difference <= allowed


@pytest.mark.parametrize("kind", EITHER)
def test_unusual_files_among_plain_ones_have_the_cpus_pixels(kind, tmp_path):
    difference, decoded = compare(tmp_path, [EITHER[kind](), jpeg(subsampling=0)] * COPIES, 2 * COPIES)
    assert decoded >= 2 * COPIES
    assert difference == 0


@pytest.mark.parametrize("kind", LEFT_TO_THE_CPU)
def test_files_that_nvjpeg_declines_or_gets_wrong_go_to_the_cpu(kind, tmp_path):
    assert compare(tmp_path, [LEFT_TO_THE_CPU[kind]()] * COPIES, 1) == (0, 0)


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut in half", "with an end marker again"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_has_the_outcome_that_it_has_on_the_cpu(ending, tmp_path):
    whole = jpeg(subsampling=0)
    contents = [whole] * (COPIES - 3) + [whole[: len(whole) // 2] + ending] + [whole] * 2

    def outcome(pipeline):
        try:
            return [batch.images.cpu().numpy().tobytes() for batch in list(pipeline)]
        except onecopy.Error as error:
            return str(error)

    expected = outcome(pipeline_of(tmp_path, contents))
    assert isinstance(expected, list) or f"{COPIES - 3}.jpg" in expected
    assert all(outcome(on_gpu(tmp_path, contents)) == expected for _ in range(5))
    difference, decoded = compare(tmp_path, contents, COPIES, on_error="skip")
    assert decoded >= COPIES
    assert difference == 0
