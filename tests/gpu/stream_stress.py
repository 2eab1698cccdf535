"""Reads a pipeline's batches on the device long after Python has dropped them, and compares with the CPU's.

Usage: stream_stress.py ANNOTATIONS IMAGES DEVICE EPOCHS
"""

import contextlib
import sys

import torch

from onecopy import vision

DELAY_CYCLES = 20_000_000


def digest(batch):
    """Computed where the batch is, with no wait for the result."""
    tensors = [batch.images, *batch.boxes, *batch.labels]
    values = torch.cat([tensor.flatten().long() for tensor in tensors])
    return (values * torch.arange(1, len(values) + 1, device=values.device)).sum()


def digests(dataset, device, epochs, batch_size):
    transforms = [vision.Resize((512, 512)), vision.RandomFlip()]
    pipeline = vision.Pipeline(dataset, transforms, batch_size=batch_size, shuffle=True, device=device)
    is_cuda, found = device == "cuda", []
    for epoch in range(epochs):
        with torch.cuda.stream(torch.cuda.Stream()) if is_cuda and epoch % 2 else contextlib.nullcontext():
            for step, batch in enumerate(pipeline):
                assert batch.images.device.type == (device or "cpu")
                # A late reader finds memory that was reused too soon, and a prompt one an unfinished copy.
                if is_cuda and epoch % 4 >= 2:
                    torch.cuda._sleep(DELAY_CYCLES)
                found.append(digest(batch))
                if epoch % 3 == 2 and step == 2:
                    break  # with a copy under way
    if is_cuda:
        torch.cuda.synchronize()
    return [each.item() for each in found]


def main(annotations, images, device, epochs):
    dataset = vision.Detection(annotations, images)
    for batch_size in (1, 8):
        expected = digests(dataset, None, int(epochs), batch_size)
        assert len(set(expected)) > 1
        assert digests(dataset, device, int(epochs), batch_size) == expected
    print("equal")


if __name__ == "__main__":
    main(*sys.argv[1:])
