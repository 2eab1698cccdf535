from onecopy import _core
from onecopy._os.resources import cores_of_rank

# Files that may be read at once, for each thread that decodes. That hides a latency of about as many
# images' work.
_READERS_PER_THREAD = 16
_MAX_READERS = 128
_MORE_FOR_REMOTE = 3
_MAX_DEFAULT_THREADS = 16


def default_threads() -> int:
    return min(cores_of_rank(), _MAX_DEFAULT_THREADS)


class Capacity:
    """How much is under way at once, and the memory for it."""

    def __init__(self, threads: int, images_per_batch: int, is_remote: bool = False) -> None:
        self.threads = threads
        self.readers = min(_READERS_PER_THREAD * threads, _MAX_READERS)
        if is_remote:
            self.readers *= _MORE_FOR_REMOTE
        # Two batches ahead, or more if it takes more to give every thread two images.
        self.depth = max(2, -(-2 * threads // images_per_batch))
        self.window = self.depth + 1 + -(-self.readers // images_per_batch)
        self._pools: dict[int | None, _core.SlabPool] = {}

    def pool(self, gpu: int | None) -> _core.SlabPool:
        """Pinned for that GPU, if there is one."""
        if gpu not in self._pools:
            self._pools[gpu] = _core.SlabPool(self.depth + 2, gpu)
        return self._pools[gpu]
