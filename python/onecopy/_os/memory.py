"""How much memory processes use, and how much the machine or the cgroup has left."""

import sys

from onecopy._os import IS_LINUX
from onecopy._os.memory_figures import Budget as Budget

if sys.platform == "win32":
    from onecopy._os.windows.memory import *
else:
    from onecopy._os.posix.memory import *

    if IS_LINUX:
        from onecopy._os.linux.memory import *
