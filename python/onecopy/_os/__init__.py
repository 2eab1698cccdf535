"""What onecopy asks of the operating system, under names of purpose. No other package asks which one it is.

Each module here takes its functions from the one of that name in `windows`, or in `posix` and then `linux`.
`posix` uses only what Apple documents, and `linux` replaces the parts of it that Linux does better.

`onecopy run` imports this before every command, so it imports next to nothing.
"""

import os
import sys

# ONECOPY_OS=posix gives Linux the layer that macOS gets, so that it can be tested.
IS_LINUX = sys.platform == "linux" and os.environ.get("ONECOPY_OS") != "posix"
