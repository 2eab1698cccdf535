"""Runs programs plain and under the hooks, and prints the first difference of each.

    PYTHONPATH=tests python -m differential.judge --seeds 0 100 [--kills] [--start-method spawn] [--shrink]

torch is imported once, and every run is a fork of this process, which never has the hooks itself.
"""

import argparse
import dataclasses
import faulthandler
import gc
import itertools
import os
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

import onecopy
from children import SECONDS, in_child
from differential import journal
from differential.programs import generate, simplifications
from differential.training import train
from systems import WINDOWS

SECONDS_FOR_A_RUN = {"fork": 45, "forkserver": 300, "spawn": 300}  # past which it counts as hung


def _run_here(program, is_hooked, folder, output):
    with open(output, "w") as file:
        os.dup2(file.fileno(), 2)
    warnings.simplefilter("ignore")
    if WINDOWS:
        faulthandler.dump_traceback_later(SECONDS, exit=True)
    else:  # a thread of faulthandler's would not outlast a fork
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(SECONDS_FOR_A_RUN[program.start_method])
    journal.start(folder)
    if is_hooked:
        onecopy.install()
    train(program)


def run(program, *, is_hooked):
    """The journal. A run that fails raises ChildProcessError, with what it printed."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        output = Path(other, "output")
        try:
            in_child(_run_here, program, is_hooked, folder, output)
        except ChildProcessError as error:
            how = "under the hooks" if is_hooked else "plain"
            raise ChildProcessError(f"{how}, {error}:\n{output.read_text()[-3000:]}") from None
        return journal.read(folder)


def first_difference(plain, hooked, roles):
    for role in roles:
        # How far a worker has got when its iterator is dropped is a race in torch too.
        pair_up = zip if role in plain.get(journal.ABANDONED, ()) else itertools.zip_longest
        for number, (expected, found) in enumerate(pair_up(plain.get(role, ()), hooked.get(role, ()))):
            if expected != found:
                return f"{role}, line {number + 1}:\n  plain:  {expected}\n  hooked: {found}"
    return None


def verdict(program, *, is_hooked=True):
    """What is wrong, or None. A run with kills answers to the plain run without them."""
    try:
        plain = run(dataclasses.replace(program, kills=()), is_hooked=False)
        hooked = run(program, is_hooked=is_hooked)
    except ChildProcessError as error:
        return str(error)
    if program.kills and journal.KILLS not in hooked:
        return "no worker was there to be killed"
    others = sorted({*plain, *hooked} - {journal.TRAINER, journal.DEV_SHM})
    if difference := first_difference(plain, hooked, [journal.TRAINER, *([] if program.kills else others)]):
        return difference
    if is_hooked and journal.DEV_SHM in hooked:
        return f"a batch came through /dev/shm, at {hooked[journal.DEV_SHM][0]}"
    return None


def shrunk(program, fault, is_hooked):
    """The plainest program that still goes wrong, and how."""
    for simpler in simplifications(program):
        if (found := verdict(simpler, is_hooked=is_hooked)) and not found.startswith(("no worker", "plain")):
            return shrunk(simpler, found, is_hooked)
    return program, fault


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FIRST", "END"), required=True)
    parser.add_argument("--kills", action="store_true", help="kill workers of the hooked run")
    parser.add_argument("--start-method", default="fork")
    parser.add_argument("--shrink", action="store_true", help="look for a plainer program that fails")
    parser.add_argument("--no-hooks", action="store_true", help="compare torch with itself")
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    # What these import is then paid for once.
    np.random.seed(0)
    torch.manual_seed(0)
    list(torch.utils.data.DataLoader([0]))
    gc.freeze()
    failures = 0
    for seed in range(*options.seeds):
        program = generate(seed, with_kills=options.kills, start_method=options.start_method)
        if fault := verdict(program, is_hooked=not options.no_hooks):
            if options.shrink:
                program, fault = shrunk(program, fault, not options.no_hooks)
            failures += 1
            print(f"seed {seed}: {program}\n{fault}\n", flush=True)
    print(f"{failures} of {len(range(*options.seeds))} programs differ")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
