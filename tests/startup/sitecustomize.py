"""Runs in every Python that the tests start, and halves the time in which it imports torch and exits.

The garbage collector would walk torch's objects again and again. What a program makes later is collected as
usual.
"""

import gc
import sys


def is_being_imported(name):
    return getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False)


def freeze_libraries(phase, _):
    if phase == "start" and (is_being_imported("torch") or is_being_imported("torchvision")):
        gc.freeze()


gc.callbacks.append(freeze_libraries)
