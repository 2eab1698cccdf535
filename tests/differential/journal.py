"""What each process of a program did, in order: one file for each role."""

import multiprocessing
import os
from pathlib import Path

from torch.utils.data import get_worker_info

FOLDER, TRAINER_PID = "DIFFERENTIAL_FOLDER", "DIFFERENTIAL_TRAINER"
TRAINER = "trainer"
PROCESSES = "processes"  # what the trainer sees of its workers, which a kill may change
ABANDONED = "abandoned"  # the workers that were stopped with work in hand
KILLS = "kills"
DEV_SHM = "dev-shm"


def start(folder):
    os.environ.update({FOLDER: str(folder), TRAINER_PID: str(os.getpid())})


def worker_role(worker_id, seed):
    """The seed tells one iterator's workers from another's."""
    return f"worker {worker_id} with seed {seed}"


def own_role():
    if os.getpid() == int(os.environ[TRAINER_PID]):
        return TRAINER
    if info := get_worker_info():
        return worker_role(info.id, info.seed)
    return f"{multiprocessing.current_process().name} outside its loop"


def note(*facts, role=None):
    note_lines([" ".join(map(str, facts))], role)


def note_lines(lines, role=None):
    with open(f"{os.environ[FOLDER]}/{role or own_role()}", "a") as file:
        file.writelines(f"{line}\n" for line in lines)


def read(folder):
    """The lines of each role. A worker that was terminated may have left half a line."""
    return {path.name: path.read_text().split("\n")[:-1] for path in Path(folder).iterdir()}
