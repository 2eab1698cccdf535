"""Prints each mutant that passes, and a count of the outcomes.

PYTHONPATH=tests python -m mutants LIBRARY [LOADER ...] [--count 100] [--only TEXT] [--verbose]

LIBRARY names a file `of_LIBRARY.py` here, whose `subjects(folder)` gives a `Subject` for each loader's name.
"""

import argparse
import collections
import importlib
import sys
import tempfile
from pathlib import Path

from mutants.campaign import CAUGHT, PASSED_PIXELS, PASSED_WRONG, REDRAWN, Campaign

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("library")
parser.add_argument("loaders", nargs="*")
parser.add_argument("--count", type=int, default=100, help="of each loader")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--only", default="", help="a part of the mutants' names")
parser.add_argument("--verbose", action="store_true")
arguments = parser.parse_args()

counts, tried = collections.Counter(), set()
with tempfile.TemporaryDirectory() as folder:
    subjects = importlib.import_module(f"mutants.of_{arguments.library}").subjects(Path(folder))
    for name in arguments.loaders or subjects:
        campaign = Campaign(subjects[name])
        campaign.mutants = [
            each for each in campaign.mutants if arguments.only in each.name and each.name not in tried
        ]
        if not arguments.only:
            is_native = campaign.is_native_after_harmless_rewrites()
            counts["rewrites native" if is_native else "REWRITES REFUSED"] += 1
            print(f"{name}: {len(campaign.mutants)} new mutants. Native after harmless rewrites: {is_native}")
        for mutant in campaign.chosen(arguments.count, arguments.seed):
            tried.add(mutant.name)
            counts[outcome := campaign.outcome(mutant)] += 1
            if arguments.verbose or outcome in (PASSED_PIXELS, PASSED_WRONG, REDRAWN):
                print(f"{name}: {outcome}: {mutant.name}", flush=True)
print(f"{len(tried)} mutants: {dict(counts)}")
passed = counts[PASSED_PIXELS] + counts[PASSED_WRONG]
sys.exit(
    bool(counts[PASSED_WRONG] or counts["REWRITES REFUSED"] or passed > 0.05 * (passed + counts[CAUGHT]))
)
