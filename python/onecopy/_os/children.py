"""Starting a worker as a new interpreter, where it cannot be forked."""

import sys

if sys.platform == "win32":
    from onecopy._os.windows.children import *
else:
    from onecopy._os.posix.children import *
