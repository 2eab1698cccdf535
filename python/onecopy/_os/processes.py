"""Watching, signalling and forking processes."""

import sys

if sys.platform == "win32":
    from onecopy._os.windows.processes import *
else:
    from onecopy._os.posix.processes import *
