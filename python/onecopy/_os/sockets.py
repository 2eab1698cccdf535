"""Bytes and descriptors over a local socket. A closed peer raises an exception, and never a signal."""

import sys

from onecopy._os import IS_LINUX

if sys.platform == "win32":
    from onecopy._os.windows.sockets import *
else:
    from onecopy._os.posix.sockets import *

    if IS_LINUX:
        from onecopy._os.linux.sockets import *
