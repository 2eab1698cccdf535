"""onecopy.CocoVID beside mmtracking's, which runs in its own environment."""

import array
import importlib
import time
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import onecopy
from harness import MIB, Row, framework_python, in_forked_child, in_fresh_process, opening_rows
from onecopy._os.linux.cgroups import read_figures
from onecopy._os.memory import private_memory
from summed_memory import Pass, memory_row

_SELSA: dict[str, Any] = {"num_ref_imgs": 2, "frame_range": 9, "method": "bilateral_uniform"}


def time_opening(module: str, path: str) -> dict[str, Any]:
    coco_class = importlib.import_module(module).CocoVID
    started = time.perf_counter()
    coco = coco_class(path)
    seconds = time.perf_counter() - started
    pickled = module == "onecopy" and len(ForkingPickler.dumps(coco))
    video = coco.get_vid_ids()[-1]
    images = coco.get_img_ids_from_vid(video)
    boxes = coco.load_anns(coco.get_ann_ids(images[-3:]))
    output = [len(coco.anns), images[-3:], coco.get_ins_ids_from_vid(video), boxes]
    return {"seconds": seconds, "output": output, "pickled": pickled}


def open_for_a_pass(path: str | None) -> Pass:
    coco_class = onecopy.CocoVID
    if path is None:
        return [], len
    coco = coco_class(path)
    # In an array, so that the figure is not that of the caller's own list of a million ids.
    ids = array.array("i", coco.imgs)
    return ids, lambda i: len(coco.load_imgs(i)) * len(coco.load_anns(coco.get_ann_ids(i)))


def sample_every_frame(path: str) -> dict[str, Any]:
    """In a forked worker. Memory files count, since edits that are many would move into them."""

    def own_memory() -> int:
        return private_memory() + read_figures(Path("/proc/self/status"))["RssShmem"]

    coco = onecopy.CocoVID(path)

    def sample() -> dict[str, Any]:
        before, started = own_memory(), time.perf_counter()
        for image in coco.imgs.values():
            image["filename"] = image["file_name"]
            coco.ref_img_sampling(image, **_SELSA)
        each = 1e6 * (time.perf_counter() - started) / len(coco.imgs)
        kept = sum(image["filename"] == image["file_name"] for image in coco.imgs.values())
        return {"gain": own_memory() - before, "each": each, "is_whole": kept == len(coco.imgs)}

    return dict(in_forked_child(sample))


def measure(path: str) -> list[Row]:
    theirs = in_fresh_process(
        time_opening, "mmtrack.datasets.parsers", path, python=framework_python("mmtrack")
    )
    rows = opening_rows(
        lambda: in_fresh_process(time_opening, "onecopy", path), {"mmtracking": theirs}, ["mmtracking"]
    )
    sampling = in_fresh_process(sample_every_frame, path)
    gain = sampling["gain"] / MIB
    return [
        *rows,
        memory_row(open_for_a_pass, path, theirs["output"][0], 400),
        Row(
            "a worker's gain from sampling references for every frame",
            f"{gain:.1f} MiB",
            "not run",
            f"{sampling['each']:.0f} us a frame",
            "30 MiB",
            gain <= 30 and sampling["is_whole"],
        ),
    ]
