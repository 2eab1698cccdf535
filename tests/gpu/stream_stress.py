"""Reads batches on the device long after Python has dropped them, and prints a digest of each, as JSON.

Usage: stream_stress.py WAY DEVICE FOLDER EPOCHS. FOLDER has coco.json, and its photos in `photos`.
A WAY is a key of PIPELINES, or "loader" for torch's own, which is meant for `onecopy run`.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

import torch

import gpu_watch
from onecopy import vision
from onecopy.vision._engine import gpu
from stock_loader import imagenet_dataset

DELAY_CYCLES = 20_000_000
PIPELINES = {
    "cpu": {},
    "copied": {"device": "cuda"},
    "rendered": {"device": "cuda", "render_on_device": True},
    "cached": {"device": "cuda", "render_on_device": True, "cache_pixels": True},
    "decoded": {"device": "cuda", "render_on_device": True, "decode_on_device": True},
}


def pipeline(folder, batch_size, way):
    steps = [vision.Resize((160, 160)), vision.RandomFlip()]
    return vision.Pipeline(
        vision.Detection(folder / "coco.json", folder / "photos"),
        steps,
        batch_size=batch_size,
        shuffle=True,
        threads=2,
        then=lambda batch: [batch.images, *batch.boxes, *batch.labels],
        **PIPELINES[way],
    )


def loader(folder, batch_size):
    torch.manual_seed(0)
    dataset = imagenet_dataset(folder, 96)
    return torch.utils.data.DataLoader(dataset, batch_size, shuffle=True, num_workers=2, pin_memory=True)


def digest(tensors):
    """Computed where the images are, with no wait for the result."""
    place = tensors[0].device if torch.cuda.is_initialized() else "cpu"
    parts = [(256 * each.to(place, non_blocking=True).float()).flatten().long() for each in tensors]
    values = torch.cat(parts)
    return (values * torch.arange(1, len(values) + 1, device=place)).sum()


def on(stream):
    return gpu.cuda().stream(stream) if stream else contextlib.nullcontext()


def digests(batches, epochs, is_on_gpu, has_prefetcher):
    found = []
    for epoch in range(epochs):
        own = gpu.cuda().Stream(0) if is_on_gpu and epoch % 2 else None
        # A prefetcher, such as timm's, reads a batch on another stream than the one that asked for it.
        prefetcher = gpu.cuda().Stream(0) if is_on_gpu and has_prefetcher and epoch % 5 >= 3 else None
        with on(own):
            for step, tensors in enumerate(batches):
                assert tensors[0].is_cuda == is_on_gpu
                with on(prefetcher):
                    # A late reader finds memory that was reused too soon, and a prompt one unfinished work.
                    if torch.cuda.is_initialized() and epoch % 4 >= 2:
                        torch.cuda._sleep(DELAY_CYCLES)
                    found.append(digest(tensors))
                if prefetcher:
                    gpu.cuda().current_stream().wait_stream(prefetcher)
                if epoch % 3 == 2 and step == 2:
                    break  # with work under way
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return [each.item() for each in found]


def main(way, device, folder, epochs):
    is_loader, options = way == "loader", PIPELINES.get(way, {})
    renders = "render_on_device" in options or "ONECOPY_GPU" in os.environ
    if is_on_gpu := renders or "device" in options:
        gpu_watch.start(device)
    found = []
    for batch_size in (1, 8):
        batches = loader(Path(folder), batch_size) if is_loader else pipeline(Path(folder), batch_size, way)
        found += digests(batches, int(epochs), is_on_gpu, has_prefetcher=is_loader)
    if renders:
        decodes = "decode_on_device" in options or "ONECOPY_GPU_DECODING" in os.environ
        counts = gpu_watch.checked_counts(decodes)
        assert counts["batches"] >= len(found), counts
        assert bool(counts["decoded"]) == decodes, counts
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
