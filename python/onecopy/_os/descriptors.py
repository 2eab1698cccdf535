"""File descriptors that other processes inherit or receive."""

import sys

from onecopy._os import IS_LINUX

if sys.platform == "win32":
    from onecopy._os.windows.descriptors import *
else:
    from onecopy._os.posix.descriptors import *

    if IS_LINUX:
        from onecopy._os.linux.descriptors import *
