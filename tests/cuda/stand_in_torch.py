"""Puts the stand-in library behind the few ways in which onecopy uses `torch.cuda`.

Its tensors behave as CUDA's do where a mistake could hide. They have no NumPy form and cannot be pinned, a
read sees only what the reader's stream has waited for, and to free one that another stream may still read is
a fault. A program under `onecopy run` calls `install()` first.
"""

import contextlib
import ctypes
import functools
import itertools
import os
import threading
import weakref
from unittest import mock

import torch

import stand_in_library
from onecopy.vision._engine import cuda_libraries, gpu

CUDA_IN_A_FORK = 70  # the exit status, where a real process would abort
_clock = itertools.count()
_active = []
# These read no values.
_VIEWS = {
    *("__get__", "__getitem__", "__len__", "as_strided", "data_ptr", "dim", "element_size", "is_contiguous"),
    *("is_floating_point", "numel", "reshape", "size", "stride", "unsafe_split_with_sizes", "view"),
}


@functools.cache
def _library():
    library = ctypes.CDLL(str(stand_in_library.built()))
    for name, result, *arguments in [
        ("allocate", ctypes.c_void_p, ctypes.c_size_t),
        ("free", None, ctypes.c_void_p),
        ("stream", ctypes.c_size_t),
        ("finish", None, ctypes.c_size_t),
        ("get", ctypes.c_long, ctypes.c_char_p),
        ("set", None, ctypes.c_char_p, ctypes.c_long),
    ]:
        function = getattr(library, f"stand_in_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Stream:
    """It is its own event too, which stands for all that was queued by the time that someone waits."""

    def __init__(self, index):
        self.index, self.cuda_stream = index, _library().stand_in_stream()
        self.waited = {}  # when it last waited for each other stream
        self.ended = -1  # when the host last waited for it

    def record_event(self):
        return self

    def wait_stream(self, other):
        self.waited[other] = next(_clock)

    wait_event = wait_stream

    def run(self, seen=()):
        for other in set(self.waited) - {self, *seen}:
            other.run({self, *seen})
        _library().stand_in_finish(self.cuda_stream)

    def synchronize(self):
        self.run()
        self.ended = next(_clock)


class Cuda:
    """This is as much of `torch.cuda` as onecopy uses.

    Attributes:
        held: The bytes that the program has on each GPU.
        contexts: The GPUs on which a context would have been started.
    """

    def __init__(self):
        self.held, self.contexts, self.count, self.current = {}, set(), 4, 0
        self._pid, self._local, self._defaults = os.getpid(), threading.local(), {}

    def _use(self, index):
        if self._pid != os.getpid():
            os._exit(CUDA_IN_A_FORK)
        self.contexts.add(index := getattr(index, "index", index))
        return index

    def hold(self, index, size=1 << 20):
        """Does what `model.to(f"cuda:{index}")` would."""
        self.held[self._use(index)] = size

    def is_initialized(self):
        return bool(self.contexts) and self._pid == os.getpid()

    def device_count(self):
        return self.count

    _device_count_nvml = device_count

    def memory_allocated(self, index):
        return self.held.get(index, 0)

    def current_device(self):
        return getattr(self._local, "device", self.current)

    def Stream(self, index, priority=0):
        return Stream(self._use(index))

    def current_stream(self, device=None):
        index = self._use(self.current_device() if device is None else device)
        chosen = getattr(self._local, "stream", None)
        if chosen is not None and chosen.index == index:
            return chosen
        return self._defaults.get(index) or self._defaults.setdefault(index, Stream(index))

    def device(self, device):
        return mock.patch.object(self._local, "device", self._use(device), create=True)

    def stream(self, stream):
        self._use(self.current_device())  # torch goes back to that one's stream afterwards
        return mock.patch.object(self._local, "stream", stream, create=True)


class _Block:
    def __init__(self, address, size, stream):
        self.addresses, self.stream = range(address, address + size), stream
        self.recorded, self.reads = set(), {}

    @property
    def queued_reads(self):
        return {reader: time for reader, time in self.reads.items() if reader.ended < time}

    def may_still_be_read(self):
        known = {self.stream, *self.recorded}
        return any(
            reader not in known and all(each.waited.get(reader, -1) < time for each in known)
            for reader, time in self.queued_reads.items()
        )


def _tensors_in(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from _tensors_in(value)
        elif isinstance(value, GpuTensor):
            yield value


class GpuTensor(torch.Tensor):
    is_cuda = True

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        if getattr(function, "__name__", "") not in _VIEWS:
            for tensor in _tensors_in(arguments):
                tensor._read()
        return super().__torch_function__(function, types, arguments, options or {})

    def _block(self):
        address = self.data_ptr()
        return next((each for each in list(_active[-1].blocks) if address in each.addresses), None)

    def _read(self):
        if block := self._block():
            stream = _active[-1].cuda.current_stream(block.stream.index)
            stream.run()
            block.reads[stream] = next(_clock)

    @property
    def device(self):
        return torch.device("cuda", block.stream.index if (block := self._block()) else 0)

    def record_stream(self, stream):
        if block := self._block():
            block.recorded.add(stream)

    def cpu(self):
        self._read()
        with torch._C.DisableTorchFunction():
            return self.clone()

    def numpy(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy.")

    __array__ = numpy

    def pin_memory(self, *_, **__):
        raise RuntimeError("cannot pin 'torch.cuda.ByteTensor' only dense CPU tensors can be pinned")


class StandIn:
    """It has the library's figures and settings, and in `faults` what torch's allocator would suffer."""

    def __init__(self):
        self.library, self.cuda, self.blocks, self.faults = _library(), Cuda(), [], []
        self._pid, self._settings = os.getpid(), {}

    def get(self, name):
        return self.library.stand_in_get(name.encode())

    def set(self, name, value):
        self._settings.setdefault(name, self.get(name))
        self.library.stand_in_set(name.encode(), value)

    def restore(self):
        for name, value in self._settings.items():
            self.library.stand_in_set(name.encode(), value)

    @property
    def _latest(self):
        return next(reversed(gpu._opened.values()), None)

    @property
    def counts(self):
        return gpu.report(self._latest)

    @property
    def problem(self):
        return self.counts["problem"]

    def _free(self, block):
        if self._pid != os.getpid():
            os._exit(CUDA_IN_A_FORK)
        if block.may_still_be_read():
            self.faults.append("a block was freed while a stream that torch does not know of may read it")
        self.blocks.remove(block)
        self.library.stand_in_free(block.addresses.start)

    def unfilled(self, size, device):
        if not (address := self.library.stand_in_allocate(size)):
            raise RuntimeError("CUDA out of memory.")
        self.blocks.append(block := _Block(address, size, self.cuda.current_stream(device)))
        memory = (ctypes.c_uint8 * size).from_address(address)
        weakref.finalize(memory, self._free, block).atexit = False
        return torch.frombuffer(memory, dtype=torch.uint8).as_subclass(GpuTensor)


def _copied_to(tensor, device):
    return tensor if tensor.is_cuda else torch.from_numpy(tensor.numpy().copy("K")).as_subclass(GpuTensor)


@contextlib.contextmanager
def installed(model_on=0):
    """Within the block this process has GPUs. Its program has a model on that one, unless that is None."""
    stand_in = StandIn()
    if model_on is not None:
        stand_in.cuda.hold(model_on)
    path = str(stand_in_library.built())
    changes = {
        "cuda": lambda: stand_in.cuda,
        "copied_to": _copied_to,
        "_unfilled": stand_in.unfilled,
        "_libraries": lambda: cuda_libraries.Libraries(path, path, path, 13),
        "_streams": {},
        "_opened": {},
    }
    _active.append(stand_in)
    misuses = stand_in.get("misuses")
    try:
        with mock.patch.multiple(gpu, **changes):
            yield stand_in
    finally:
        stand_in.restore()
        del _active[:-1]
    assert not stand_in.faults
    assert stand_in.get("misuses") == misuses


_for_good = contextlib.ExitStack()
# It must not be closed while Python ends, when its modules are half gone.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_for_good))


def install(model_on=0):
    """Gives this process the stand-in until it ends."""
    return _for_good.enter_context(installed(model_on))
