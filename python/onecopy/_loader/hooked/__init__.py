"""Our worker processes beneath torch's own iterator and torch's own worker loop.

torch gets a multiprocessing context whose processes, queues and event are ours. So the user's objects get
just the calls that torch makes, and a subclass finds in the iterator whatever torch put there.
"""

from onecopy._loader.hooked.context import Context
from onecopy._loader.hooked.replay import recorded, vouch_for_position

__all__ = ["Context", "recorded", "vouch_for_position"]
