"""Waiting on several descriptors at once."""

import select


class Poller:
    def __init__(self) -> None:
        self._poll = select.poll()

    def watch(self, descriptor: int, *, for_writing_too: bool = False) -> None:
        self._poll.register(descriptor, select.POLLIN | select.POLLOUT if for_writing_too else select.POLLIN)

    def wait(self, seconds: float) -> set[int]:
        """The descriptors that are ready or closed, as soon as there are any."""
        return {descriptor for descriptor, _ in self._poll.poll(max(0.0, 1000 * seconds))}
