"""Holds what a generated program has written itself: subclasses, filters, hooks and patches."""

import concurrent.futures
import contextlib
import functools

import torch
from PIL import Image, ImageFilter

calls = []  # what the program's own code has been asked, which recording must not change


class Counting(Image.Image):
    """It shares another image's attributes, as programs do to give an image methods of their own."""

    def __init__(self, image):
        image.load()
        vars(self).update(vars(image))

    def load(self):
        calls.append("load")
        return super().load()

    def _new(self, core):
        made = super()._new(core)
        made.__class__ = Counting
        return made


def twin(image):
    """Returns a second image with the same core, which was never assigned to its `im`."""
    image.load()
    made = Image.Image()
    vars(made).update(vars(image))
    return made


def _negative(core):
    return Image.core.new(core.mode, core.size).chop_difference(core).chop_invert()


class Negative(ImageFilter.Filter):
    def filter(self, image):
        return _negative(image)


class Widening(ImageFilter.GaussianBlur):
    def filter(self, image):
        return _negative(super().filter(image))


def with_attribute(thing, name, value):
    setattr(thing, name, value)
    return thing


def negative_blur():
    return with_attribute(ImageFilter.GaussianBlur(1), "filter", _negative)


def hooked(step):
    step.register_forward_hook(lambda *_: calls.append("hook"))
    return step


def noting(function, name):
    @functools.wraps(function)
    def noted(*arguments, **named):
        calls.append(name)
        return function(*arguments, **named)

    return noted


@contextlib.contextmanager
def watching(owner, name):
    """Patches a library's function with one that notes its calls."""
    is_own, before = name in vars(owner), getattr(owner, name)
    if isinstance(before, property):
        setattr(owner, name, property(noting(before.fget, name)))
    else:
        setattr(owner, name, noting(before, name))
    try:
        yield
    finally:
        setattr(owner, name, before) if is_own else delattr(owner, name)


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def hooking_all():
    return torch.nn.modules.module.register_module_forward_hook(lambda *_: calls.append("global hook"))


class Functions(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), named=None):
        calls.append(getattr(function, "__name__", None))
        return function(*arguments, **(named or {}))


class Operators(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        calls.append(str(function))
        return function(*arguments, **(named or {}))


def in_thread(function):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def in_threads(*functions):
    with concurrent.futures.ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(lambda function: function(), functions))
