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


def _to_grayscale(img: object, num_output_channels: int) -> object:
    if num_output_channels != 3 or (recorded := _large_pixels(img)) is None:
        return None
    return image_of(Recorded.merged([(recorded.grey(), 0)] * 3), "RGB")


def _permute_channels(image: object, permutation: Any) -> object:
    if type(permutation) is torch.Tensor:
        permutation = permutation.tolist()
    if (
        type(permutation) is not list
        or len(permutation) != 3
        or not all(each in (0, 1, 2) and type(each) is int for each in permutation)
    ):
        return None
    recorded = _large_pixels(image)
    return recorded and image_of(Recorded.merged([(recorded, each) for each in permutation]), "RGB")


def _for_tv_image(function: Callable[..., Any]) -> Callable[..., Any]:
    def meet(image: Any, *arguments: Any, **named: Any) -> object:
        result = function(image.as_subclass(torch.Tensor), *arguments, **named)
        return None if result is None else result.as_subclass(type(image))

    meet.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return meet


def _meeting(operation: str, ours: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that tries ours, which gives None for what it leaves to torchvision."""
    names = list(inspect.signature(ours).parameters)
    is_tracing = torch._C._get_tracing_state

    @functools.wraps(stock)
    def meet(*arguments: Any, **named: Any) -> Any:
        # A call that does not fit ours may be for a later release, or is an error for torchvision to raise.
        if STATE.serves(operation) and arguments and len(arguments) <= len(names) and not is_tracing():
            try:
                result = ours(*arguments, **named)
            except TypeError:
                result = None
            if result is not None:
                STATE.gains += 1
                return result
        return stock(*arguments, **named)

    return meet


def _is_bare(step: Any, *names: str) -> bool:
    """Tells whether it is of one of these classes, and that nothing of the program's would run with it."""
    kind, own = type(step), getattr(step, "__dict__", {})
    if full_name(kind) not in names or own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        return False
    methods = ("forward", "transform", "_transform") if isinstance(step, torch.nn.Module) else ("__call__",)
    return all(
        name not in own and is_of(getattr(kind, name), "torchvision")
        for name in methods
        if hasattr(kind, name)
    )


def _finish(
    steps: Sequence[Any], at: int, image: Any, met: Callable[[], bool]
) -> tuple[int, torch.Tensor] | None:
    """Makes the tensor of the converting and normalising steps from `at` on. Returns how many those are."""
    following: list[Any] = [*steps[at : at + 3], None, None]
    first, second, third = following[:3]
    if _is_bare(first, f"{_V1}.transforms.ToTensor") and torch.get_default_dtype() == torch.float32:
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
    return count, tensors.floats_of(recorded, whole, interleaves=count == 3)


def _composing(stock: Callable[..., Any], met: Callable[[], bool]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def compose(self: Any, *inputs: Any, **named: Any) -> Any:
        steps = getattr(self, "transforms", None)
        is_image = len(inputs) == 1 and not named and isinstance(inputs[0], Image.Image)
        if not is_image or type(steps) is not list or not steps or not STATE.serves("compose"):
            return stock(self, *inputs, **named)
        [value], at = inputs, 0
        while at < len(steps):
            is_leaving = type(steps[at]).__name__.endswith("ToTensor")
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
        for module in filter(None, (sys.modules.get(f"{_V1}.{each}") for each in modules)):
            if is_of(stock := getattr(module, name, None), "torchvision"):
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
        ("to_dtype", "to_dtype", tv_image, _for_tv_image(_to_dtype)),
        ("normalize", "normalize", torch.Tensor, _normalize),
        ("normalize", "normalize", tv_image, _for_tv_image(_normalize)),
    ]
    for operation, name, kind, ours in listed:
        kernels = registry.get(getattr(functional, name, None), {})
        if is_of(stock := kernels.get(kind), "torchvision"):
            yield Patch(kernels, kind, stock, _meeting(operation, ours, stock))


def patches() -> Iterator[Patch]:
    """Yields those for the parts of torchvision that the program has imported."""
    functions = [*_of_functions(), *_of_kernels()]
    yield from functions
    if not (functional := sys.modules.get(f"{_V1}.functional")):
        return
    needed = {
        name: next((each.ours for each in functions if each.owner is functional and each.name == name), None)
        for name in ("to_tensor", "pil_to_tensor", "convert_image_dtype", "normalize")
    }

    def met() -> bool:
        """If the program has patched one of these, the steps must call it."""
        return all(getattr(functional, name) is ours for name, ours in needed.items())

    for module, name in ((_V1, "__call__"), (_V2, "forward")):
        compose = getattr(sys.modules.get(module), "Compose", None)
        if is_of(stock := getattr(compose, name, None), "torchvision"):
            yield Patch(compose, name, stock, _composing(stock, met))
