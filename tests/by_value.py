"""Where there is no fork, lets the tests' lambdas and local classes reach other processes all the same.

It changes how torch's own workers are sent. onecopy's never go through it.
"""

import multiprocessing.reduction
import pickle
import sys

import cloudpickle


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value):
        reducer = multiprocessing.reduction.ForkingPickler._extra_reducers.get(type(value))
        return reducer(value) if reducer else super().reducer_override(value)


def install():
    multiprocessing.reduction.dump = lambda value, file, protocol=None: Pickler(file, protocol).dump(value)


if __name__ == "__main__":  # the child of children.in_child
    install()
    with open(sys.argv[1], "r+b") as file:
        sys.path[:] = pickle.load(file)
        function, arguments = pickle.load(file)
        file.seek(0)
        pickle.dump(function(*arguments), file)
