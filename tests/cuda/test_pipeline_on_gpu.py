"""What `render_on_device` does besides its pixels: its options, its streams, and its ways back to the CPU."""

import pickle
import warnings

import pytest
import torch

import onecopy
from children import wait_until
from gpu_runs import ON_GPU, assert_same
from onecopy import vision
from onecopy.vision._engine import gpu as gpus
from sample_photos import draw_photos

STEPS = [vision.RandomResizedCrop(32), vision.Normalize(100, 50)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return draw_photos(tmp_path_factory.mktemp("photos"), count=24, side=100).parent


@pytest.fixture
def make(folder):
    def make(steps=STEPS, **options):
        dataset = vision.Detection(folder / "coco.json", folder)
        return vision.Pipeline(dataset, steps, **{"batch_size": 2, "shuffle": True, "threads": 2, **options})

    return make


def checked_epochs(make, **options):
    """Returns the GPU's figures and the warnings, after two epochs that must be the CPU's, on the device."""
    expected, pipeline = make(), make(**ON_GPU | options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            for wanted, batch in zip(expected, pipeline, strict=True):
                assert batch.images.is_cuda
                assert_same(vars(batch), vars(wanted))
    return pipeline.stats()["gpu"], [str(each.message) for each in caught]


def test_a_batch_is_complete_on_whichever_stream_takes_it(gpu, make):
    with gpu.cuda.stream(gpu.cuda.Stream(0)):
        figures, said = checked_epochs(make)
    assert (figures["batches"], figures["problem"], said) == (24, "", [])
    assert 0 < figures["checked"] < 48
    assert figures["bytes"] > 0


def test_a_batch_that_is_kept_is_never_written_again(gpu, make):
    assert_same(list(map(vars, list(make(**ON_GPU)))), list(map(vars, make())))


def test_a_batch_takes_under_30_calls(gpu, make):
    pipeline = make([vision.Mosaic(40), vision.RandomAffine(10), vision.RandomHSV()], batch_size=8, **ON_GPU)
    for _ in range(3):
        list(pipeline)
    gpu.set("calls", 0)
    count = len(list(pipeline))
    assert 0 < gpu.get("calls") < 30 * count


def test_without_memory_the_batches_are_copied_to_the_device(gpu, make):
    gpu.set("memory_limit", 1000)
    figures, said = checked_epochs(make)
    assert (figures["batches"], figures["out_of_memory"], figures["problem"]) == (0, 24, "")
    assert said == [
        "onecopy: some batches are rendered on the CPU, because the GPU had no memory left for them."
    ]
    gpu.restore()
    assert checked_epochs(make)[0]["batches"] > 12


def test_a_gpu_that_renders_otherwise_is_given_up_before_any_batch_of_its_arrives(gpu, make):
    gpu.set("spoils_rendering", 1)
    figures, said = checked_epochs(make)
    assert figures["problem"]
    assert said == [f"onecopy: images are rendered on the CPU, because {figures['problem']}."]


@pytest.mark.parametrize("lacking", ["found", "loaded"])
def test_without_nvrtc_the_batches_are_copied_to_the_device(gpu, make, monkeypatch, tmp_path, lacking):
    wrong = gpus._libraries()._replace(nvrtc=str(tmp_path / "libnvrtc.so"))
    with monkeypatch.context() as patch:
        patch.setattr(gpus, "_libraries", lambda: "NVRTC is not installed" if lacking == "found" else wrong)
        figures, [line] = checked_epochs(make)
    assert not figures["batches"]
    assert "nvrtc" in line.lower()


def test_only_a_pipeline_that_asks_for_it_gets_nvjpegs_pixels(gpu, make):
    gpu.set("decoding_error", 1)
    decoding = make([], threads=1, batch_size=8, decode_on_device=True, **ON_GPU)
    # nvJPEG gets a share only while the caller has to wait.
    wait_until(lambda: list(decoding) and decoding.stats()["gpu"]["decoded"])
    assert not decoding.stats()["gpu"]["decoding_problem"]
    assert checked_epochs(make)[0]["decoded"] == 0


def test_a_card_without_a_decoder_still_renders(gpu, make):
    gpu.set("has_decoder", 0)
    figures, said = checked_epochs(make, decode_on_device=True)
    assert (figures["batches"], figures["decoded"]) == (24, 0)
    assert said == [f"onecopy: images are decoded on the CPU, because {figures['decoding_problem']}."]


def test_normalize_on_device_changes_nothing(gpu, make):
    assert checked_epochs(make, normalize_on_device=True)[0]["batches"] == 24


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"render_on_device": True}, "render_on_device needs device='cuda'"),
        ({"render_on_device": True, "device": "cpu"}, "needs a CUDA device, not 'cpu'"),
        ({"decode_on_device": True, "device": "cuda"}, "decode_on_device needs render_on_device"),
    ],
)
def test_options_that_do_not_go_together_are_refused(gpu, make, options, complaint):
    with pytest.raises(onecopy.InputError, match=complaint):
        make(**options)


def test_cuda_starts_only_with_the_first_iterator_and_a_pickle_holds_nothing_of_it(gpu, make):
    gpu.cuda.contexts.clear()
    pipeline = make(**ON_GPU)
    assert pipeline.stats()["gpu"]["batches"] == 0
    assert not gpu.cuda.contexts
    plain = make()
    next(iter(pipeline)), next(iter(plain))
    assert pipeline.state_dict() == plain.state_dict()
    assert b"render_on_device" not in pickle.dumps(plain)
    batch = next(iter(pickle.loads(pickle.dumps(pipeline))))
    assert batch.images.is_cuda
    assert_same(vars(batch), vars(next(iter(plain))))


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_a_block_is_bytes_whatever_the_programs_defaults(is_deterministic):
    torch.use_deterministic_algorithms(is_deterministic)
    try:
        with torch.device("meta"), torch.profiler.profile(record_shapes=True) as profile:
            block = gpus._unfilled(1000, torch.device("cpu"))
    finally:
        torch.use_deterministic_algorithms(False)
    assert (block.shape, block.dtype, block.device.type) == ((1000,), torch.uint8, "cpu")
    assert not any("fill" in each.name and each.input_shapes[0] != [0] for each in profile.events())
