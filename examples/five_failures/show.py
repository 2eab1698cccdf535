"""Runs each failure plain and under `onecopy run`, prints the table, and draws memory over time."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from supervisor import Run, supervise

_HERE = Path(__file__).resolve().parent
_FRAMEWORKS = _HERE.parents[1] / "build/frameworks"
_MIB = 2**20
_AMPLE = 12 * 2**30


@dataclass(frozen=True)
class Failure:
    script: str
    title: str
    environment: str | None  # None for this one
    budget: int  # MiB
    symptom: str  # a pattern
    launcher: tuple[str, ...] = ()
    way_round: tuple[str, ...] = ()  # arguments with which it runs plain


_TORCHRUN = ("-m", "torch.distributed.run", "--nproc_per_node=4")
FAILURES = {
    "F1": Failure(
        "f1_truncated_pickle.py", "mmdetection, spawn", "mmtrack", 2000, "pickle data was truncated"
    ),
    "F2": Failure("f2_too_many_ranks.py", "mmtracking, 4 ranks", "mmtrack", 2000, "exitcode: -9", _TORCHRUN),
    "F3": Failure(
        "f3_dict_keys.py",
        "mmdetection3d, spawn",
        "mmtrack",
        2000,
        "cannot pickle 'dict_keys'",
        (),
        ("--fork",),
    ),
    "F4": Failure("f4_killed_midway.py", "CocoDetection, fork", None, 1600, "(killed by signal: )?Killed"),
    "F5": Failure("f5_bus_error.py", "detectron2, small /dev/shm", "detectron2", 2000, "[Bb]us error"),
}


def _small_shm(data: Path) -> dict[str, str]:
    if shutil.disk_usage("/dev/shm").total <= 64 * _MIB:
        return {}
    print("F5: /dev/shm is large here, so a preloaded library makes it act full, for F5's processes alone.")
    library = str(data / "small_shm.so")
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, _HERE / "small_shm.cpp"], check=True)
    return {"LD_PRELOAD": library}


def _samples(run: Run) -> list[str]:
    return sorted(re.findall(r"samples (\w{64})", run.output)) if run.status == 0 else []


def _compare(name: str, data: Path, may_use_cgroup: bool) -> tuple[Run, Run, Run]:
    """Plain, under `onecopy run`, and plain with nothing in its way, which tells the right samples."""
    failure = FAILURES[name]
    python = str(_FRAMEWORKS / failure.environment / "bin/python") if failure.environment else sys.executable
    annotations = {"F2": "vid.json", "F3": "infos.pkl"}.get(name, "coco.json")
    if not (data / annotations).exists():  # by that Python, whose NumPy must be able to read it
        subprocess.run([python, _HERE / "make_data.py", data, annotations], check=True)
    command = [python, *failure.launcher, str(_HERE / failure.script), str(data)]
    common = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    tight = common | (_small_shm(data) if name == "F5" else {})
    plain, hooked = (
        supervise([*prefix, *command], tight, failure.budget * _MIB, may_use_cgroup=may_use_cgroup)
        for prefix in ([], [python, "-m", "onecopy", "run"])
    )
    return plain, hooked, supervise([*command, *failure.way_round], common, _AMPLE, may_use_cgroup=False)


def _symptom(name: str, plain: Run) -> str | None:
    said = plain.output + "Killed" * (plain.status == -9)  # as a shell says it
    found = re.search(FAILURES[name].symptom, said) if plain.status else None
    steps = re.findall(r"^step (\d+)", plain.output, re.MULTILINE)
    return found and f"`{found[0]}`" + (f", after step {steps[-1]}" if steps else "")


def _draw(runs: dict[str, tuple[Run, Run, Run]], path: Path) -> None:
    figure = Figure(figsize=(2.4 * len(runs), 2.9), layout="constrained")
    [panels] = figure.subplots(1, len(runs), sharey=True, squeeze=False)
    for axes, (name, (plain, hooked, _)) in zip(panels, runs.items(), strict=True):
        axes.axhline(FAILURES[name].budget, color="grey", linestyle=":", label="memory budget")
        for run, colour, label in ((plain, "#c0392b", "plain"), (hooked, "#1f6fb4", "onecopy run")):
            # A failed run is drawn up to its peak, after which it only winds down.
            near_peak = [at for at, size in enumerate(run.memory) if size >= 0.99 * max(run.memory)]
            end = near_peak[0] + 1 if run.status else len(run.memory)
            mebibytes = [size / _MIB for size in run.memory[:end]]
            marker = "x" if run.status else ""
            axes.plot(run.seconds[:end], mebibytes, color=colour, label=label, marker=marker, markevery=[-1])
        axes.set(xlabel="seconds", ylim=(0, 2300))
        axes.set_title(f"{name}: {FAILURES[name].title}", fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("MiB, all processes")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FAILURES, default=list(FAILURES))
    parser.add_argument("--plot", type=Path, default=Path("build/five_failures.png"))
    parser.add_argument("--no-cgroup", action="store_true", help="enforce the budget ourselves in any case")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as data:
        runs = {name: _compare(name, Path(data), not options.no_cgroup) for name in options.only}
    print(
        "| | Plain | Under `onecopy run` | Peak, with no budget | Peak under `onecopy run` "
        "|\n|---|---|---|---|---|"
    )
    surprises = []
    for name, (plain, hooked, free) in runs.items():
        symptom, is_same = _symptom(name, plain), bool(_samples(free)) and _samples(hooked) == _samples(free)
        after = (
            "finishes, with the same samples" if is_same else f"exit status {hooked.status}, other samples"
        )
        peaks = " | ".join(f"{max(run.memory) / _MIB:,.0f} MiB" for run in (free, hooked))
        print(
            f"| {name}: {FAILURES[name].title} | {symptom or f'exit status {plain.status}'} | {after} | "
            f"{peaks} |"
        )
        surprises += ([] if symptom else [plain]) + ([] if is_same else [hooked, free])
    _draw(runs, options.plot)
    print(f"\nThe budget was enforced by {plain.enforcer}. Memory over time: {options.plot}")
    for run in surprises:
        print(f"\nUnexpected, with exit status {run.status}:\n{run.output[-3000:]}", file=sys.stderr)
    return int(bool(surprises))


if __name__ == "__main__":
    sys.exit(main())
