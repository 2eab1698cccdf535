"""Keeps a loader's driver between its iterators, so that an epoch does not wait for new threads."""

import weakref

from onecopy.vision._engine import Driver, default_threads


class IdleDriver:
    """It lends its driver to one iterator at a time. A second one at once gets a new driver."""

    def __init__(self, threads: int | None = None) -> None:
        """By default a driver has this rank's share of the cores."""
        self._threads = threads
        self._idle: Driver | None = None

    def borrow(self) -> Driver:
        driver, self._idle = self._idle, None
        threads = self._threads or default_threads()
        return driver if driver and driver.threads == threads else Driver(threads)

    def give_back(self, driver: Driver) -> None:
        driver.cancel()
        self._idle = driver


# By the loader's id, since an attribute would go into its pickles and copies.
_by_loader: dict[int, IdleDriver] = {}


def idle_driver_of(loader: object) -> IdleDriver:
    if id(loader) not in _by_loader:
        _by_loader[id(loader)] = IdleDriver()
        weakref.finalize(loader, _by_loader.pop, id(loader)).atexit = False
    return _by_loader[id(loader)]
