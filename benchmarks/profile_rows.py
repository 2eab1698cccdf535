"""What `onecopy profile` costs a job that waits for data, by the job's own clock."""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Row, print_table, require_equal

_EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_ROUNDS, _EPOCHS = 5, 6
_TARGET = 0.03


def _epochs(command: list[str | Path]) -> list[tuple[str, float]]:
    """The loss and the samples a second of each but the first, in which the workers start."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
    return [(loss, float(rate)) for loss, rate in re.findall(r"loss (\S+), (\S+) samples/s", done.stdout)][1:]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, _EXAMPLES / "draw_shapes.py", folder], check=True)
        job: list[str | Path] = [
            sys.executable,
            _EXAMPLES / "plain_training.py",
            folder,
            f"--epochs={_EPOCHS}",
        ]
        profiled = [sys.executable, "-m", "onecopy", "profile", "--steps=1000", "--", *job]
        rates: list[list[float]] = [[], []]
        for _ in range(_ROUNDS):
            runs = _epochs(job), _epochs(profiled)
            require_equal("the losses", *([loss for loss, _ in run] for run in runs))
            for found, run in zip(rates, runs, strict=True):
                found += [rate for _, rate in run]
    plain, ours = map(statistics.median, rates)
    cost = 1 - ours / plain
    name = "samples/s under `onecopy profile`"
    return [Row(name, f"{ours:.0f}", f"plain {plain:.0f}", f"{-cost:+.1%}", "-3%", cost < _TARGET)]


if __name__ == "__main__":
    print_table(measure())
