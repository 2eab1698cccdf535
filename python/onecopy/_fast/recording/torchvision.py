"""Meets torchvision, v1 and v2, at the functions where it leaves Pillow for NumPy or for a tensor."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from PIL import Image

from onecopy._core import Recorded
from onecopy._fast.recording import tensors
from onecopy._fast.recording.bypassed import Bypassed, is_compiling, is_torch_watched
from onecopy._fast.recording.patches import Patch, is_of
from onecopy._fast.recording.pillow import image_of, recorded_of
from onecopy._fast.recording.state import STATE
from onecopy._fast.recording.tensors import DIVIDED, MULTIPLIED, Levels
from onecopy._fast.unsupported import full_name

_V1, _V2 = "torchvision.transforms", "torchvision.transforms.v2"


def _pixels(image: object) -> Recorded | None:
    recorded = recorded_of(image, "RGB")
    return recorded if tensors.is_plain(recorded) else None


def _large_pixels(image: object) -> Recorded | None:
    is_large = isinstance(image, Image.Image) and image.width * image.height >= STATE.least_pixels
    return _pixels(image) if is_large else None


def _to_tensor(pic: object) -> object:
    if torch.get_default_dtype() != torch.float32 or (recorded := _pixels(pic)) is None:
        return None
    return tensors.floats_of(recorded, DIVIDED, interleaves=False)


def _pil_to_tensor(pic: object) -> object:
    recorded = _pixels(pic)
    return recorded and tensors.bytes_of(recorded)


def _convert_dtype(image: Any, dtype: object = torch.float32) -> object:
    return tensors.scaled(image, torch.uint8, DIVIDED) if dtype is torch.float32 else None


def _to_dtype(image: Any, dtype: object = torch.float32, scale: bool = False) -> object:
    return tensors.scaled(image, torch.uint8, MULTIPLIED) if dtype is torch.float32 and scale else None


def _normalize(image: Any, mean: object, std: object, inplace: bool = False) -> object:
    return None if inplace else tensors.scaled(image, torch.float32, tensors.normalized(Levels(), mean, std))


def _adjust_hue(img: Any, hue_factor: object) -> object:
    if (
        not isinstance(hue_factor, float)
        or not -0.5 <= hue_factor <= 0.5
        or (recorded := _large_pixels(img)) is None
    ):
        return None
    return image_of(recorded.hue_shifted(int(hue_factor * 255) % 256), "RGB")


def _to_grayscale(img: Any, num_output_channels: object) -> object:
    if type(num_output_channels) is not int or num_output_channels != 3:
        return None
    # Pillow converts a transparent colour too, and may warn or raise for it.
    if (recorded := _large_pixels(img)) is None or "transparency" in img.info:
        return None
    return image_of(Recorded.merged([(recorded.grey(), 0)] * 3), "RGB")


def _permute_channels(image: object, permutation: Any) -> object:
    if type(permutation) is torch.Tensor and permutation.dtype == torch.int64:
        permutation = permutation.tolist()
    if (
        type(permutation) is not list
        or len(permutation) != 3
        or not all(type(each) is int and 0 <= each < 3 for each in permutation)
    ):
        return None
    recorded = _large_pixels(image)
    return recorded and image_of(Recorded.merged([(recorded, each) for each in permutation]), "RGB")


def _for_tv_image(kind: type[torch.Tensor], function: Callable[..., Any]) -> Callable[..., Any]:
    def meet(image: Any, *arguments: Any, **named: Any) -> object:
        if type(image) is not kind:  # a subclass may wrap results in its own way
            return None
        result = function(image.as_subclass(torch.Tensor), *arguments, **named)
        return None if result is None else result.as_subclass(type(image))

    meet.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return meet


def _module(name: str) -> Any:
    return sys.modules.get(f"{_V1}.{name}")


def _bypassed_by(operation: str) -> Bypassed:
    """Returns the functions that torchvision's own would call, beside those that read an image."""
    channels = _module("_functional_pil"), "get_image_num_channels"
    pillows = [
        (Image.Image, "convert split frombytes"),
        (Image, "merge new fromarray frombuffer frombytes _getdecoder"),
    ]
    colors = _module("v2.functional._color"), "pil_to_tensor to_pil_image permute_channels_image"
    places = {
        "to_tensor": [channels],
        "pil_to_tensor": [channels],
        "hue": pillows,
        "grey": pillows,
        "permute_channels": [*pillows, channels, colors],
    }
    return Bypassed(*places.get(operation, [(_module("_functional_tensor"), operation)]))


def _may_serve(operation: str) -> bool:
    return not is_compiling() and STATE.serves(operation) and not is_torch_watched()


def _meeting(operation: str, ours: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that tries ours, which gives None for what it leaves to torchvision."""
    most, bypassed = len(inspect.signature(ours).parameters), _bypassed_by(operation)

    @functools.wraps(stock)
    def meet(*arguments: Any, **named: Any) -> Any:
        # A call that does not fit ours may be for a later release, or is an error for torchvision to raise.
        if _may_serve(operation) and 0 < len(arguments) <= most and not bypassed.patched():
            try:
                result = ours(*arguments, **named)
            except TypeError:
                result = None
            if result is not None:
                STATE.gains += 1
                return result
        return stock(*arguments, **named)

    meet.__prepare_scriptable__ = lambda: stock  # type: ignore[attr-defined]
    return meet


@functools.cache
def _methods_of(kind: type) -> tuple[frozenset[str], Bypassed]:
    """Returns the names of a step's class, and the methods that calling it may run."""
    methods = "__call__ forward transform _transform _call_kernel _needs_transform_list"
    checks = "check_inputs _check_inputs make_params _get_params"
    return frozenset(dir(kind)), Bypassed((kind, methods), (kind, checks))


def _is_bare(step: Any, *names: str) -> bool:
    """Tells whether it is of one of these classes, and that nothing of the program's would run with it."""
    if full_name(type(step)) not in names:
        return False
    own, (inherited, methods) = vars(step), _methods_of(type(step))  # type: ignore[arg-type]
    has_hooks = own.get("_forward_hooks") or own.get("_forward_pre_hooks")
    return not has_hooks and inherited.isdisjoint(own) and not methods.patched()


def _finish(
    steps: Sequence[Any], at: int, image: Any, met: Callable[[], bool]
) -> tuple[int, torch.Tensor] | None:
    """Makes the tensor of the converting and normalising steps from `at` on. Returns how many those are."""
    following: list[Any] = [*steps[at : at + 3], None, None]
    first, second, third = following[:3]
    is_wrapped = _is_bare(first, f"{_V2}._type_conversion.ToImage")
    if is_wrapped:  # a step of v1 would unwrap it again
        if not _is_bare(second, f"{_V2}._misc.ToDtype") or not _is_bare(third, f"{_V2}._misc.Normalize"):
            return None
        if second.dtype is not torch.float32 or not second.scale:
            return None
        count, levels, last = 3, MULTIPLIED, third
    elif _is_bare(first, f"{_V1}.transforms.ToTensor") and torch.get_default_dtype() == torch.float32:
        count, levels, last = 2, DIVIDED, second
    elif not _is_bare(first, f"{_V1}.transforms.PILToTensor", f"{_V2}._type_conversion.PILToTensor"):
        return None
    elif _is_bare(second, f"{_V1}.transforms.ConvertImageDtype") and second.dtype is torch.float32:
        count, levels, last = 3, DIVIDED, third
    elif _is_bare(second, f"{_V2}._misc.ToDtype") and second.dtype is torch.float32 and second.scale:
        count, levels, last = 3, MULTIPLIED, third
    else:
        return None
    hooks: Any = torch.nn.modules.module
    if not _is_bare(last, f"{_V1}.transforms.Normalize", f"{_V2}._misc.Normalize") or not met():
        return None
    whole = tensors.normalized(levels, last.mean, last.std)
    if (
        hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or not whole
        or not (recorded := _pixels(image))
    ):
        return None
    STATE.gains += 1
    tensor = tensors.floats_of(recorded, whole, interleaves=count == 3)
    return count, tensor.as_subclass(sys.modules["torchvision.tv_tensors"].Image) if is_wrapped else tensor


def _composing(stock: Callable[..., Any], met: Callable[[], bool]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def compose(self: Any, *inputs: Any, **named: Any) -> Any:
        # A subclass may have a property of that name, which draws other steps each time.
        steps = None if hasattr(type(self), "transforms") else vars(self).get("transforms")
        is_image = len(inputs) == 1 and not named and isinstance(inputs[0], Image.Image)
        if not is_image or type(steps) is not list or not steps or not _may_serve("compose"):
            return stock(self, *inputs, **named)
        [value], at = inputs, 0
        while at < len(steps):
            is_leaving = type(steps[at]).__name__.endswith(("ToTensor", "ToImage"))
            count, value = (is_leaving and _finish(steps, at, value, met)) or (1, steps[at](value))
            at += count
        return value

    return compose


# Each is an operation's name, our function, and the modules and names that torchvision calls its own by.
_FUNCTIONS = (
    ("to_tensor", _to_tensor, "to_tensor", ("functional",)),
    (
        "pil_to_tensor",
        _pil_to_tensor,
        "pil_to_tensor",
        ("functional", "v2.functional", "v2.functional._type_conversion"),
    ),
    ("convert_image_dtype", _convert_dtype, "convert_image_dtype", ("functional",)),
    ("normalize", _normalize, "normalize", ("functional",)),
    ("hue", _adjust_hue, "adjust_hue", ("_functional_pil",)),
    ("grey", _to_grayscale, "to_grayscale", ("_functional_pil",)),
)


def _of_functions() -> Iterator[Patch]:
    for operation, ours, name, modules in _FUNCTIONS:
        for module in filter(None, map(_module, modules)):
            if is_of(stock := getattr(module, name, None), "torchvision") and stock.__name__ == name:
                yield Patch(module, name, stock, _meeting(operation, ours, stock))


def _of_kernels() -> Iterator[Patch]:
    """v2 finds the function for an input's type in a registry."""
    functional: Any = sys.modules.get(f"{_V2}.functional")
    registry = getattr(sys.modules.get(f"{_V2}.functional._utils"), "_KERNEL_REGISTRY", None)
    if not registry or "torchvision.tv_tensors" not in sys.modules:
        return
    tv_image = sys.modules["torchvision.tv_tensors"].Image
    listed: list[tuple[str, str, type, Callable[..., Any]]] = [
        ("hue", "adjust_hue", Image.Image, _adjust_hue),
        ("permute_channels", "permute_channels", Image.Image, _permute_channels),
        ("to_dtype", "to_dtype", torch.Tensor, _to_dtype),
        ("to_dtype", "to_dtype", tv_image, _for_tv_image(tv_image, _to_dtype)),
        ("normalize", "normalize", torch.Tensor, _normalize),
        ("normalize", "normalize", tv_image, _for_tv_image(tv_image, _normalize)),
    ]
    for operation, name, kind, ours in listed:
        kernels = registry.get(getattr(functional, name, None), {})
        if is_of(stock := kernels.get(kind), "torchvision") and name in stock.__name__:
            yield Patch(kernels, kind, stock, _meeting(operation, ours, stock))


def _checking(kernels: Sequence[Patch]) -> Callable[[], bool]:
    """Returns a function that tells whether Compose's last steps would call only torchvision's own."""
    bypassed = Bypassed(
        (_module("functional"), "to_tensor pil_to_tensor convert_image_dtype normalize"),
        (_module("v2.functional"), "pil_to_tensor to_image to_dtype normalize"),
        (_module("_functional_tensor"), "convert_image_dtype normalize"),
        (_module("_functional_pil"), "get_image_num_channels"),
    )
    for_tensors = [each for each in kernels if issubclass(each.name, torch.Tensor)]
    are_stock = len(for_tensors) == 4 or _module("v2") is None
    return lambda: (
        are_stock
        and not bypassed.patched()
        and all(each.owner[each.name] is each.ours for each in for_tensors)
    )


def patches() -> Iterator[Patch]:
    """Yields those for the parts of torchvision that the program has imported."""
    kernels = list(_of_kernels())
    yield from (*_of_functions(), *kernels)
    met = _checking(kernels)
    for module, name in ((_V1, "__call__"), (_V2, "forward")):
        compose = getattr(sys.modules.get(module), "Compose", None)
        if is_of(stock := getattr(compose, name, None), "torchvision"):
            yield Patch(compose, name, stock, _composing(stock, met))
