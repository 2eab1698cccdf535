"""Pipeline(device="cuda")."""

import pytest
import torch

from children import run_python
from onecopy import vision
from sample_coco import draw_coco


@pytest.fixture
def files(tmp_path):
    return draw_coco(tmp_path, 32), tmp_path


@pytest.mark.usefixtures("cuda")
def test_cuda_starts_at_iter_on_the_device_that_is_current_then(files):
    code = """
        import sys, torch
        from onecopy import vision
        pipeline = vision.Pipeline(vision.Detection(*sys.argv[1:]), device="cuda")
        print(torch.cuda.is_initialized())
        torch.cuda.set_device(torch.cuda.device_count() - 1)
        print(next(iter(pipeline)).images.device)
    """
    assert run_python(code, *files).split() == ["False", f"cuda:{torch.cuda.device_count() - 1}"]


@pytest.mark.usefixtures("cuda")
def test_epochs_do_not_add_to_the_memory_that_torch_keeps(files):
    pipeline = vision.Pipeline(
        vision.Detection(*files), [vision.Resize((512, 512))], batch_size=8, device="cuda"
    )
    reserved = []
    for _ in range(20):
        for _ in pipeline:
            torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= 2 * reserved[2]


def losses_of(pipeline, device):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, 4)).to(device)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.01), []
    for _ in range(6):
        for batch in pipeline:
            loss = torch.nn.functional.mse_loss(
                model(batch.images.to(device)), torch.cat(batch.boxes).to(device)
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


def test_training_has_the_losses_of_batches_that_the_program_copies(files, device):
    dataset, transforms = vision.Detection(*files), [vision.Resize((16, 16)), vision.Normalize(128, 128)]
    ours, copied = (
        losses_of(vision.Pipeline(dataset, transforms, batch_size=8, shuffle=True, device=place), device)
        for place in (device, None)
    )
    assert ours == copied
    assert sum(ours[-4:]) < sum(ours[:4])


@pytest.mark.usefixtures("cuda")
def test_images_are_written_straight_into_pinned_memory(files, monkeypatch):
    was_pinned, to = [], torch.Tensor.to

    def noting(tensor, *arguments, **options):
        if tensor.ndim == 4:
            was_pinned.append(tensor.is_pinned())
        return to(tensor, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", noting)
    assert len(list(vision.Pipeline(vision.Detection(*files), batch_size=8, device="cuda"))) == 4
    assert was_pinned == [True] * 4


def test_normalising_on_the_device_gives_the_threads_numbers(files, device):
    steps = [vision.Normalize((123.7, 116.3, 103.5), 57.3), vision.Pad(32)]
    early, late = (
        vision.Pipeline(vision.Detection(*files), steps, batch_size=8, device=device, normalize_on_device=on)
        for on in (False, True)
    )
    for expected, found in zip(early, late, strict=True):
        assert torch.equal(found.images, expected.images)
