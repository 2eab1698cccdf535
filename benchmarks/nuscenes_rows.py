"""onecopy.NuScenes beside the devkit's."""

import importlib
import time
from multiprocessing.reduction import ForkingPickler
from typing import Any

import onecopy
from harness import Row, in_fresh_process, opening_rows
from summed_memory import Pass, memory_row

_VERSION = "v1.0-trainval"


def time_opening(module: str, root: str) -> dict[str, Any]:
    nuscenes_class = importlib.import_module(module).NuScenes
    started = time.perf_counter()
    nusc = nuscenes_class(_VERSION, root, False)
    seconds = time.perf_counter() - started
    pickled = module == "onecopy" and len(ForkingPickler.dumps(nusc))
    sample = nusc.sample[-1]
    records = [
        nusc.get("sample_data", sample["data"]["CAM_FRONT"]),
        nusc.get("sample_annotation", sample["anns"][0]),
    ]
    return {
        "seconds": seconds,
        "output": [len(nusc.sample_annotation), sample, records],
        "pickled": pickled,
    }


def open_for_a_pass(root: str | None) -> Pass:
    nuscenes_class = onecopy.NuScenes
    if root is None:
        return [], len
    nusc = nuscenes_class(_VERSION, root, False)

    def read(row: int) -> int:
        """A sample's boxes, and all its sweeps up to the next sample, with their poses."""
        sample = nusc.sample[row]
        for token in sample["data"].values():
            while token and (sweep := nusc.get("sample_data", token))["sample_token"] == sample["token"]:
                nusc.get("ego_pose", sweep["ego_pose_token"])
                nusc.get("calibrated_sensor", sweep["calibrated_sensor_token"])
                token = sweep["next"]
        return len([nusc.get("sample_annotation", token) for token in sample["anns"]])

    return range(len(nusc.sample)), read


def measure(root: str) -> list[Row]:
    theirs = in_fresh_process(time_opening, "nuscenes", root)
    rows = opening_rows(
        lambda: in_fresh_process(time_opening, "onecopy", root), {"devkit": theirs}, ["devkit"]
    )
    return [*rows, memory_row(open_for_a_pass, root, theirs["output"][0], 1536)]
