"""Starts training_program.py in several modes at once, and lets them take turns."""

import contextlib
import dataclasses
import json
import os
import signal
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from harness import Row, python_of
from training_program import Settings

Figures = dict[str, float]


class Mode(NamedTuple):
    flags: tuple[str, ...] | None  # of `onecopy run`, or None for a plain run
    checkout: str | None = None  # whose onecopy runs, if not this one's


PLAIN, FAST, CACHED = "plain", "`--fast`", "`--fast --cache-pixels`"
MODES = {
    PLAIN: Mode(None),
    "`onecopy run`": Mode(()),
    FAST: Mode(("--fast",)),
    CACHED: Mode(("--fast", "--cache-pixels", "auto")),
}
GPU_CACHED, GPU_DECODING = "`--fast --gpu --cache-pixels`", "`--fast --gpu --gpu-decoding`"
GPU_MODES = {
    GPU_CACHED: Mode(("--fast", "--gpu", "--cache-pixels", "auto")),
    GPU_DECODING: Mode(("--fast", "--gpu", "--gpu-decoding")),
}


class Program(NamedTuple):
    process: "subprocess.Popen[str]"
    log: Path

    def figures(self) -> Figures:
        """Waits for the end of its turn."""
        result = next((line for line in self.process.stdout or () if line.startswith("RESULT")), None)
        said = self.log.read_text(errors="replace")
        if result is None or "without --fast" in said:
            raise SystemExit(
                f"{said[-4000:]}\n{self.process.args!r} failed, or --fast did not take its loader."
            )
        figures: Figures = json.loads(result.removeprefix("RESULT"))
        return figures

    def turn(self) -> Figures:
        print(file=self.process.stdin, flush=True)
        return self.figures()


@contextlib.contextmanager
def started(framework: str | None, mode: Mode, settings: Settings) -> Iterator[Program]:
    """Gives the program once it is ready for its first turn."""
    if "--cache-pixels" not in (mode.flags or ()):
        settings = dataclasses.replace(settings, skipped=0)
    settings = dataclasses.replace(settings, watches_gpu="--gpu" in (mode.flags or ()))
    python, variables = python_of(framework, mode.checkout)
    # A loader sizes itself by the cores that it finds at its start.
    command = ["taskset", "--cpu-list", ",".join(map(str, settings.loader_cores))]
    if mode.flags is not None:
        command += [python, "-m", "onecopy", "run", *mode.flags]
    script = Path(__file__).with_name("training_program.py")
    command += [python, str(script), json.dumps(dataclasses.asdict(settings))]
    with tempfile.TemporaryDirectory() as scratch, open(log := Path(scratch, "log"), "w") as errors:
        variables.update(YOLO_CONFIG_DIR=scratch, ONECOPY_CACHE=f"{scratch}/cache")
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | variables,
            start_new_session=True,
        ) as process:
            try:
                program = Program(process, log)
                program.figures()
                yield program
            finally:
                os.killpg(process.pid, signal.SIGKILL)


def turns_of(programs: Mapping[str, Program], turns: int) -> dict[str, list[Figures]]:
    rounds = [{name: program.turn() for name, program in programs.items()} for _ in range(turns)]
    return {name: [each[name] for each in rounds] for name in programs}


def take_turns(
    framework: str | None, modes: Mapping[str, Mode], settings: Settings, turns: int
) -> dict[str, list[Figures]]:
    with contextlib.ExitStack() as stack:
        programs = {
            name: stack.enter_context(started(framework, mode, settings)) for name, mode in modes.items()
        }
        return turns_of(programs, turns)


def median_of(turns: list[Figures], figure: str) -> float:
    return statistics.median(turn[figure] for turn in turns)


def share_rows(title: str, results: Mapping[str, list[Figures]], targets: Mapping[str, float]) -> list[Row]:
    """Gives a row for each mode. Its share is the median of each turn's rate against that turn's ceiling."""
    rows = []
    for mode, turns in results.items():
        shares = sorted(turn["rate"] / turn["ceiling"] for turn in turns)
        share, target = statistics.median(shares), targets.get(mode)
        rows.append(
            Row(
                f"{title}: {mode}",
                f"{median_of(turns, 'rate'):,.0f} images/s",
                f"ceiling {median_of(turns, 'ceiling'):,.0f}",
                f"{share:.1%} ({shares[0]:.0%} to {shares[-1]:.0%})",
                f"{target:.0%}" if target else "",
                share >= (target or 0),
            )
        )
    return rows
