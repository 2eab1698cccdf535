"""One rank of a real framework, with no onecopy in it. Run as: FRAMEWORK FILE RANK RANKS WORKERS.

It waits for a line before it builds and before it ends, so that all ranks do both together.
"""

import hashlib
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

# Given a file, a function that builds the dataset; and given that and the indices, a loader.
_Framework = tuple[Callable[[], Any], Callable[[Any, list[int], int], Iterable[Any]]]


def _fingerprint(record: Any) -> str:
    """In the place of loading the image: the figures are those of the annotations alone."""
    return hashlib.md5(repr(record).encode()).hexdigest()


def _mmdet(path: str) -> _Framework:
    from mmdet.datasets import CocoDataset
    from mmengine.runner import Runner

    def build() -> Any:
        classes = [f"class{number}" for number in range(1, 91)]
        options = {"data_prefix": {"img": ""}, "filter_cfg": {"filter_empty_gt": True, "min_size": 32}}
        return CocoDataset(ann_file=path, metainfo={"classes": classes}, pipeline=[_fingerprint], **options)

    def load(dataset: Any, indices: list[int], workers: int) -> Any:
        options = {"batch_size": 8, "num_workers": workers, "persistent_workers": True}
        return Runner.build_dataloader({"dataset": dataset, "sampler": indices, **options})

    return build, load


def _detectron2(path: str) -> _Framework:
    from detectron2 import data
    from detectron2.data.datasets import register_coco_instances
    from torch.utils.data import SubsetRandomSampler

    register_coco_instances("train", {}, path, "")

    def load(dataset: Any, indices: list[int], workers: int) -> Any:
        options = {"total_batch_size": 1, "aspect_ratio_grouping": False, "num_workers": workers}
        sampler = type("InOrder", (SubsetRandomSampler,), {"__iter__": lambda _: itertools.cycle(indices)})
        loader = data.build_detection_train_loader(
            dataset, mapper=_fingerprint, sampler=sampler([]), **options
        )
        load.stream = stream = iter(loader)  # type: ignore[attr-defined]  # keeps its workers alive
        return itertools.islice(stream, len(indices))

    return lambda: data.DatasetFromList(data.get_detection_dataset_dicts("train"), copy=False), load


def main() -> None:
    build, load = {"mmdet": _mmdet, "detectron2": _detectron2}[sys.argv[1]](sys.argv[2])
    rank, ranks, workers = map(int, sys.argv[3:])
    print("RESULT {}", flush=True)
    input()
    started = time.perf_counter()
    dataset = build()
    seconds = time.perf_counter() - started
    loader = load(dataset, list(range(rank, len(dataset), ranks)), workers) if workers else ()
    output = _fingerprint([len(dataset), *(sample for batch in loader for sample in batch)])
    print("RESULT", json.dumps({"seconds": seconds, "output": output}), flush=True)
    input()


if __name__ == "__main__":
    main()
