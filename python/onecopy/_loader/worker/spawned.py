"""A worker that the trainer itself has started as a new interpreter, with no fork server between."""

import functools
import os
import pickle
import sys
from typing import NoReturn

from onecopy import _core
from onecopy._loader.spawn import load_payload
from onecopy._loader.worker.fork_server import bootstrap
from onecopy._os import children
from onecopy._os.descriptors import read_at


def run_spawned_worker() -> NoReturn:
    _core.die_with_parent()
    connection, sentinel, (start_file, status_file, *descriptors) = children.inherited()
    (setup, payload), process = pickle.loads(read_at(start_file, 0, os.fstat(start_file).st_size))
    os.close(start_file)
    load = functools.partial(load_payload, payload._replace(descriptors=descriptors))
    sys.exit(bootstrap(process, sentinel, setup, load, [connection, status_file], None))
