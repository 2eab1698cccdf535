"""Waiting on several sockets at once."""

import sys

if sys.platform == "win32":
    from onecopy._os.windows.polling import *
else:
    from onecopy._os.posix.polling import *
