"""`onecopy run --fast` on loaders that no table takes. tests/recording judges the operations."""

import subprocess
import sys

import PIL
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import onecopy
import recorded_job
from children import ONECOPY, SECONDS, run_onecopy
from fast_runs import fast
from onecopy._fast.recording import recorder, self_check
from sample_photos import photo


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(8):
        photo(90 + number, 120 - number, number).save(tmp_path / "photos" / f"{number}.jpg")
    return tmp_path


def output_of(folder, ways, *prefix):
    command = [*prefix, sys.executable, recorded_job.__file__, str(folder), *ways]
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def test_every_way_to_load_keeps_the_bytes_of_a_plain_run_and_a_death_changes_none(folder):
    ways = ["no workers", "workers", "spawn", "stream", "ours", "death"]
    plain, _ = output_of(folder, ways)
    recorded, said = output_of(folder, ways, *ONECOPY, "run", "--fast", "--strict")
    assert plain.count("real") == len(ways)
    assert recorded == plain.replace("real", "recorded")
    assert "the loader of Photos (8 samples) is recorded wherever it uses Pillow or torchvision, and " in said
    assert "pixel cache" not in said
    assert "real pixels were most often forced by: ImageDraw.Draw (100%)" in said
    assert "same batches as a plain run: yes" in said
    assert "worker restarts: 1 after a death" in said


def test_exact_uses_no_table_and_the_summary_says_when_one_was_used(folder):
    plain, _ = output_of(folder, ["folder"])
    exact, said = output_of(folder, ["folder"], *ONECOPY, "run", "--fast", "--exact")
    assert exact == plain
    assert "recorded: ImageFolder (8 samples)\n  same batches as a plain run: yes" in said
    _, said = output_of(folder, ["folder"], *ONECOPY, "run", "--fast")
    assert "same batches as a plain run: no, since a table made some" in said


def test_exact_needs_fast_and_refuses_reduced_decoding():
    assert "--exact needs --fast" in run_onecopy("run", "--exact", "true").stderr
    assert "Give only one" in run_onecopy("run", "--fast", "--exact", "--reduced-decoding", "true").stderr


@pytest.fixture
def anew():
    """The libraries are checked again, in this test and after it."""
    recorder._setup_for.cache_clear()
    yield
    recorder._setup_for.cache_clear()


def batches_of(folder):
    torch.manual_seed(0), recorded_job.random.seed(0), recorded_job.np.random.seed(0)
    [(images, flags)] = DataLoader(recorded_job.Photos(folder), 8, shuffle=True)
    return images, flags.tolist()


def test_pillow_is_as_it_was_outside_a_batch(folder):
    before = dict(vars(Image.Image)), dict(vars(Image.core))
    with fast():
        assert all(batches_of(folder)[1])
        assert (dict(vars(Image.Image)), dict(vars(Image.core))) == before


@pytest.mark.usefixtures("anew")
def test_a_pillow_that_is_too_old_is_left_alone_with_a_line(folder, monkeypatch):
    monkeypatch.setattr(PIL, "__version__", "10.4.0")
    with fast() as said:
        assert not any(batches_of(folder)[1])
    assert "Pillow 10.4.0 cannot be recorded. Install Pillow 11" in said[0]
    with fast(ONECOPY_STRICT="1"), pytest.raises(onecopy.LoaderError, match=r"Pillow 10\.4\.0"):
        batches_of(folder)


@pytest.mark.usefixtures("anew")
def test_an_operation_that_differs_is_left_to_pillow_and_the_verdict_is_kept(folder, monkeypatch):
    """As if the installed Pillow took its two passes in the other order."""
    from onecopy._fast.recording import stand_in

    plain, _ = batches_of(folder)
    monkeypatch.setattr(stand_in, "resizes_down_first", lambda before, after: True)
    with fast() as said:
        images, flags = batches_of(folder)
    assert torch.equal(images, plain)
    assert all(flags)
    assert "does not give the installed libraries' bytes for: resize" in said[0]
    recorder._setup_for.cache_clear()
    monkeypatch.setattr(self_check, "sound_operations", None)
    assert "resize" not in recorder.current_setup().operations


def test_a_mask_with_a_palette_is_padded_without_real_pixels():
    mask = Image.effect_noise((200, 150), 40).convert("RGB").quantize(12)

    def padded():
        image = recorded_job.transforms.functional.pad(mask.transpose(0), [0, 0, 30, 9], fill=255)
        return type(image._im).__name__, image.getpalette(), image.tobytes()

    (plain_kind, *plain), (kind, *recorded) = padded(), recorder.Recorder().run(padded)
    assert recorded == plain
    assert (plain_kind, kind) == ("ImagingCore", "StandIn")
