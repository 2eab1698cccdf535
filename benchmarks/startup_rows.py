"""What `onecopy run` adds to the start of a Python that imports no library of ours."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import onecopy
from harness import Row, framework_python, print_table, require_equal

_ROUNDS = 40
_TARGET_MILLISECONDS = 30
_IS_HOOKED = "import sys; print('onecopy._integrations.hooks' in sys.modules)"


def _rows(python: str, install: str) -> list[Row]:
    plain = {name: value for name, value in os.environ.items() if name != "ONECOPY_RUN"}
    ways = {
        "plain": ([], plain),
        "`onecopy run python -c pass`": ([str(Path(python).with_name("onecopy")), "run"], plain),
        "each Python beneath it": ([], {**plain, "ONECOPY_RUN": f"{os.getpid()}-00000000"}),
    }
    for name, (prefix, environment) in ways.items():
        answer = subprocess.check_output([*prefix, python, "-c", _IS_HOOKED], env=environment, text=True)
        require_equal(f"the hooks of {name}", answer.strip(), str(name != "plain"))
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(_ROUNDS):
        for name, (prefix, environment) in ways.items():
            started = time.perf_counter()
            subprocess.run([*prefix, python, "-c", "pass"], env=environment, check=True)
            times[name].append(1000 * (time.perf_counter() - started))
    medians = {name: statistics.median(each) for name, each in times.items()}
    base = medians.pop("plain")
    return [
        Row(
            f"{name}, {install}",
            f"{median:.0f} ms",
            f"plain {base:.0f} ms",
            f"{median - base:+.0f} ms",
            f"+{_TARGET_MILLISECONDS} ms",
            median - base <= _TARGET_MILLISECONDS,
        )
        for name, median in medians.items()
    ]


def measure() -> list[Row]:
    # pip does this, but not for an editable install.
    compileall.compile_dir(Path(onecopy.__file__).parent, quiet=1)
    return [*_rows(framework_python("peers"), "from the wheel"), *_rows(sys.executable, "editable")]


if __name__ == "__main__":
    print_table(measure())
