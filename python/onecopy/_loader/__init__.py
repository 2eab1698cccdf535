"""Worker processes, for onecopy.DataLoader and for torch's loader under `onecopy run`.

`trainer` and `worker` hold what those processes run. `protocol`, `transport`, `spawn` and `rng` serve both.
Each has its own front door, and this one stays empty, so that a worker imports nothing of the trainer's.
"""
