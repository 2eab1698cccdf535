"""Programs that use a loader with a device. Usage: loader_programs.py PROGRAM torch|onecopy DEVICE [MARKER]

Each prints what it saw as JSON. With a MARKER, which is a path that does not exist, one worker is killed.
"""

import collections
import functools
import json
import os
import signal
import sys
import time

import torch

from sample_datasets import Calls, is_first_time

Pair = collections.namedtuple("Pair", ["image", "label"])


class Tagged(torch.Tensor):
    pass


class OwnBatch:
    """Pins itself, and notes how many threads torch would copy with."""

    def __init__(self, samples):
        self.fields, self.threads = torch.utils.data.default_collate(samples), None

    def pin_memory(self):
        self.fields["pair"] = Pair(*(tensor.pin_memory() for tensor in self.fields["pair"]))
        self.threads = torch.get_num_threads()
        return self


def nested_sample(index):
    return {"pair": Pair(torch.full((3, 256, 256), float(index)), index), "boxes": [torch.arange(4) + index]}


def pinned(loader_class, device, _marker):
    """Each batch is dropped while its copy may still be under way."""
    options = {"batch_size": 4, "num_workers": 2, "pin_memory": True}
    loader = loader_class(Calls(32, nested_sample), persistent_workers=True, **options)
    flags, copies = set(), []
    for _ in range(2):
        for batch in loader:
            flags |= {tensor.is_pinned() for tensor in (*batch["pair"], *batch["boxes"])}
            copies.append(batch["pair"].image.to(device, non_blocking=True).mean((1, 2, 3)))
    own = loader_class(Calls(8, nested_sample), collate_fn=OwnBatch, **options)
    named = loader_class(range(8), pin_memory_device="" if device == "cpu" else device, **options)
    return {
        "values": torch.cat(copies).round().tolist(),
        "pinned": sorted(flags | {batch.is_pinned() for batch in named}),
        "own": [[batch.fields["pair"].image.is_pinned(), batch.threads] for batch in own],
    }


def on_device(device, kind, index):
    return torch.full((1000,), float(index), device=device).as_subclass(kind)


def from_spawned_workers(loader_class, device, kind, **options):
    dataset = Calls(4, functools.partial(on_device, device, kind))
    seen = []
    for batch in loader_class(dataset, None, num_workers=2, multiprocessing_context="spawn", **options):
        # The workers have made all their batches by then, and must stay until those have been opened.
        time.sleep(0.5)
        seen.append([type(batch).__name__, batch.device.type, batch.unique().tolist()])
    return seen


def device_tensors(loader_class, device, _marker):
    return from_spawned_workers(loader_class, device, torch.Tensor)


def subclasses(loader_class, device, _marker):
    """torch refuses to pickle their CUDA storage, on a thread of the worker, so its trainer only waits."""
    try:
        return from_spawned_workers(loader_class, device, Tagged, timeout=30 if device != "cpu" else 0)
    except Exception as error:
        return {"error": str(error)}


def device_indices(loader_class, device, _marker):
    order = torch.arange(8, device=device).flip(0)
    spawned = {"num_workers": 1, "multiprocessing_context": "spawn"}
    loaders = [loader_class(Calls(8, int), 2, sampler=order, **options) for options in ({}, spawned)]
    return [torch.cat(list(loader)).tolist() for loader in loaders]


def labelled_point(marker, index):
    if marker and index == 21 and is_first_time(marker):
        os.kill(os.getpid(), signal.SIGKILL)
    point = torch.randn(16, generator=torch.Generator().manual_seed(index))
    return point, int(point[0] > 0)


def training(loader_class, device, marker):
    """CUDA has started before any worker is forked, and before the one that replaces a dead one."""
    torch.manual_seed(0)
    layers = torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2)
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    dataset = Calls(64, functools.partial(labelled_point, marker))
    loader = loader_class(dataset, 8, True, num_workers=2, pin_memory=True, multiprocessing_context="fork")
    losses = []
    for _ in range(4):
        for batch in loader:
            points, labels = (tensor.to(device, non_blocking=True) for tensor in batch)
            loss = torch.nn.functional.cross_entropy(model(points), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


def main(program, library, device, marker=None):
    if library == "onecopy":
        from onecopy import DataLoader
    else:
        from torch.utils.data import DataLoader
    print(json.dumps(globals()[program](DataLoader, device, marker)))


if __name__ == "__main__":
    main(*sys.argv[1:])
