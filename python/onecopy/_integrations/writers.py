"""Lets writers that go by a value's exact type write a proxy, for code that never asked for one."""

import collections
import contextlib
import functools
import json.encoder
from typing import Any

from onecopy._integrations.stored_records import StoredRecords
from onecopy._integrations.watcher import rebind, when_imported
from onecopy._store.edits import EditableDict, EditableList, EditableListDict

_PROXIES = (EditableList, EditableDict, StoredRecords)
_SCALARS = (str, bytes, int, float, bool, type(None))
# Looking through a longer container would cost as much as saving it.
_MAX_LOOKED_THROUGH = 4096


def _is_proxy(value: Any) -> bool:
    return issubclass(type(value), _PROXIES)


def _real(proxy: Any) -> Any:
    if type(proxy) is EditableListDict:
        return collections.defaultdict(proxy.default_factory, proxy.items())
    return dict(proxy.items()) if isinstance(proxy, dict) else list(proxy)


def _hook_json() -> None:
    stock = vars(json.encoder).get("c_make_encoder")

    def make_encoder(markers: Any, default: Any, *others: Any) -> Any:
        def convert(value: Any) -> Any:
            return _real(value) if _is_proxy(value) else default(value)

        return stock(markers, convert, *others)  # type: ignore[misc]

    if stock:
        vars(json.encoder)["c_make_encoder"] = make_encoder


def _represent(dumper: Any, proxy: Any) -> Any:
    node = dumper.represent_data(_real(proxy))
    dumper.represented_objects[id(proxy)] = node  # so that meeting it again gives an alias
    return node


def _hook_yaml(library: Any) -> None:
    # Each class that has added a representer has its own copy of the table.
    kinds = [library.representer.BaseRepresenter]
    for kind in kinds:
        kinds += kind.__subclasses__()
        if "yaml_multi_representers" in vars(kind):
            kind.yaml_multi_representers.update(dict.fromkeys(_PROXIES, _represent))


class _NotPlainError(Exception):
    pass


def _with_real_containers(value: Any, leaves: tuple[type, ...], done: dict[int, Any]) -> Any:
    """Returns the value itself, or a copy of just those containers that lead to a proxy."""
    kind = type(value)
    if kind in _SCALARS or issubclass(kind, leaves):
        return value
    if id(value) in done:
        if done[id(value)] is None:  # it contains itself
            raise _NotPlainError
        return done[id(value)]
    if _is_proxy(value):
        return done.setdefault(id(value), _real(value) if value.is_hook_made else value)
    if kind not in (dict, collections.OrderedDict, list, tuple):
        raise _NotPlainError
    if len(value) > _MAX_LOOKED_THROUGH:
        return value
    done[id(value)] = None
    items = list(value.values() if isinstance(value, dict) else value)
    real = [_with_real_containers(item, leaves, done) for item in items]
    result = value
    if any(new is not old for new, old in zip(real, items, strict=True)):
        result = kind(zip(value, real, strict=True) if isinstance(value, dict) else real)
        if kind is collections.OrderedDict:
            vars(result).update(vars(value))  # a state_dict's _metadata
    done[id(value)] = result
    return result


def _hook_torch_save(torch: Any) -> None:
    """A proxy pickles as a call of `list`, which torch.load refuses by default. It refuses other
    objects too, so a value that has any is left as it is."""
    stock, leaves = torch.save, (torch.Tensor, torch.Size, torch.dtype, torch.device, set)

    @functools.wraps(stock)
    def save(obj: Any, *arguments: Any, **options: Any) -> Any:
        with contextlib.suppress(_NotPlainError, RecursionError):
            obj = _with_real_containers(obj, leaves, {})
        return stock(obj, *arguments, **options)

    rebind("save", stock, save)


@functools.cache
def let_libraries_write_proxies() -> None:
    """Hooks json, PyYAML and torch.save, whether they are imported yet or not."""
    _hook_json()
    when_imported("yaml", _hook_yaml)
    when_imported("torch", _hook_torch_save)
