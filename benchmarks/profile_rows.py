"""What `onecopy profile` costs a job that waits for data, by the job's own clock."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Row, print_table, require_equal

_EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_ROUNDS, _EPOCHS = 4, 8
_TARGET = 0.03


def _epochs(command: list[str | Path], core: int) -> list[tuple[str, float]]:
    """The loss and the samples a second of each but the first, in which the workers start, and the last two,
    in which the other job may have ended."""
    pinned = ["taskset", "--cpu-list", str(core), *command]
    done = subprocess.run(pinned, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
    epochs = re.findall(r"loss (\S+), (\S+) samples/s", done.stdout)
    return [(loss, float(rate)) for loss, rate in epochs[1:-2]]


def measure() -> list[Row]:
    """The two run at once, on a core each, so that a slow spell of the machine falls on both alike."""
    cores, rounds = sorted(os.sched_getaffinity(0))[:2], []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        subprocess.run([sys.executable, _EXAMPLES / "draw_shapes.py", folder], check=True)
        job: list[str | Path] = [
            sys.executable,
            _EXAMPLES / "plain_training.py",
            folder,
            f"--epochs={_EPOCHS}",
        ]
        profiled = [sys.executable, "-m", "onecopy", "profile", "--steps=1000", "--seconds=600", "--", *job]
        for _ in range(_ROUNDS):
            cores.reverse()
            runs = list(pool.map(_epochs, [job, profiled], cores))
            require_equal("the losses", *([loss for loss, _ in run] for run in runs))
            rounds.append([statistics.harmonic_mean([rate for _, rate in run]) for run in runs])
    plain, ours = map(statistics.mean, zip(*rounds, strict=True))
    changes = [each / its_plain - 1 for its_plain, each in rounds]
    change, error = statistics.mean(changes), statistics.stdev(changes) / len(changes) ** 0.5
    figures = f"{ours:.0f}", f"plain {plain:.0f}", f"{change:+.1%}, with a standard error of {error:.1%}"
    return [Row("samples/s under `onecopy profile`", *figures, "-3%", -change < _TARGET)]


if __name__ == "__main__":
    print_table(measure())
