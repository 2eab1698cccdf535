"""Our worker processes beneath torch's own iterator, under `onecopy run`.

torch gets a multiprocessing context whose processes, queues and event are ours. So the user's objects get
just the calls that torch makes, and a subclass finds in the iterator whatever torch put there.
"""

from onecopy._loader.trainer.hooked.context import Context

__all__ = ["Context"]
