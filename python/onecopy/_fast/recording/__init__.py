"""The second gear of `--fast`: the program's own `__getitem__` runs, and the images beneath it are ours.

Its random numbers and its labels stay its own, and each operation gives its library's bytes. So the batches
are those of a plain run.
"""

from onecopy._fast.recording.cache import find_decoders
from onecopy._fast.recording.recorder import RECORDER, current_setup

__all__ = ["RECORDER", "current_setup", "find_decoders"]
