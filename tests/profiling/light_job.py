"""A trainer without torch, which starts quickly. Its loader is measured as torch's is.

Its arguments are a folder, the length of an epoch, code to run at each step, and perhaps the epochs.
"""

import os
import sys
import time

from onecopy._profile.probe import timing


class Batches:
    def __init__(self, length):
        self.numbers = iter(range(length))

    @timing.waiting
    def __next__(self):
        number = next(self.numbers)
        time.sleep(1000 if str(number) == os.environ.get("HANG_AT") else 0.01)
        return {"number": number, "values": [number + int(os.environ.get("SHIFT", "0"))]}


class Loader:
    batch_size = 1

    def __len__(self):
        return int(sys.argv[2])

    @timing.starting
    def __iter__(self):
        return Batches(len(self))


os.chdir(sys.argv[1])
code = compile(sys.argv[3], "step", "exec")
loader = Loader()
for _ in range(int(sys.argv[4]) if sys.argv[4:] else 1):
    for step, batch in enumerate(loader):
        is_repeat = batch["number"] != step
        exec(code)
        time.sleep(0.01)
