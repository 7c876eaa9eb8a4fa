"""What an object holds, for a fingerprint: the values that its behaviour may depend on, and no others."""

import contextvars
import functools
import hashlib
import io
import logging
import re
import threading
import types
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from copyreg import dispatch_table
from typing import Any

import numpy as np
import torch

from faithfulness_tests.store.packages import owner_of

# Bookkeeping that Python changes by itself, or that holds a path or a line number.
NOISE = {
    "__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "__annotations__", "_abc_impl",
    "__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "__orig_bases__", "__builtins__",
    "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__",
    # These are the bookkeeping of transformers. The first is a string's hash.
    "_original_object_hash", "transformers_version", "_commit_hash",
}  # fmt: skip
# What these hold differs from run to run, and decides nothing.
INERT = (
    logging.Logger, logging.Handler, type(threading.Lock()), type(threading.RLock()), threading.Condition,
    threading.local, Executor, contextvars.ContextVar, torch.utils.hooks.RemovableHandle,
    types.MemberDescriptorType, types.GetSetDescriptorType,
)  # fmt: skip
CONTAINERS = (dict, types.MappingProxyType, list, tuple, deque, set, frozenset)
SCRIPTED = (torch.jit.ScriptModule, torch.jit.ScriptFunction)


def state_of(item: Any) -> Iterator[Any]:
    """Yields what an object holds. It raises if some of that can't be read, as with a generator or an open file."""
    if hasattr(type(item), "__fingerprint__"):
        yield item.__fingerprint__
    elif isinstance(item, INERT) or (isinstance(item, io.IOBase) and (item.closed or item.writable())):
        return
    elif isinstance(item, np.ndarray):
        yield from (str(item.dtype), item.shape)
        yield item.tolist() if item.dtype == object else hashlib.sha256(item.tobytes()).digest()
    elif isinstance(item, SCRIPTED):
        yield from _scripted(item)
    elif isinstance(item, torch.nn.Module):
        yield from _module(item)
    elif isinstance(item, CONTAINERS):
        yield from _contents(item)
        yield getattr(item, "default_factory", None) if isinstance(item, dict) else None
        yield from _own_attributes(item)
    elif (delegates := _delegates(item)) is not None:
        yield from delegates
    else:
        classes = type(item).__mro__[:-1]  # all but `object`
        if any(owner_of(str(base.__module__)).kind not in ("user", "suite") for base in classes):
            yield from _as_pickled(item)
        yield from _own_attributes(item)


def attributes(namespace: Mapping[str, Any]) -> Iterator[Any]:
    for name, value in sorted(namespace.items()):
        if name in NOISE or name.startswith("@"):  # pytest adds "@" names to the modules it rewrites
            continue
        is_hooks = name.startswith("_") and "_hooks" in name and isinstance(value, dict)
        yield name
        yield tuple(value.values()) if is_hooks else value  # torch numbers hooks across all models


def tensor_digest(tensor: torch.Tensor) -> str:
    if torch.nn.parameter.is_lazy(tensor):
        return "lazy"
    digest = hashlib.sha256(f"{tensor.dtype} {tuple(tensor.shape)}".encode())
    if not tensor.is_meta:
        if tensor.is_quantized:
            tensor = tensor.dequantize()
        plain = tensor.detach().cpu().to_dense().resolve_conj()
        as_bytes = plain.contiguous().flatten().view(torch.uint8)
        digest.update(as_bytes.numpy().data)
    return digest.hexdigest()


def _module(module: torch.nn.Module) -> Iterator[Any]:
    held = vars(module)
    compiled = "_orig_mod" in held["_modules"]
    if compiled or isinstance(module, torch.fx.GraphModule):
        held = {name: value for name, value in held.items() if not _is_compilers(name, compiled)}
    return attributes(held)


def _is_compilers(name: str, compiled: bool) -> bool:
    """Tells whether an attribute of a compiled or traced module is only the compiler's own bookkeeping."""
    if name in ("_modules", "_parameters", "_buffers", "_code") or "_hooks" in name:
        return False
    return compiled or name[0] == "_" or name == "meta"


def _scripted(item: Any) -> Iterator[Any]:
    """TorchScript keeps its code, weights and attributes outside Python."""
    is_module = isinstance(item, torch.nn.Module)
    functions = [item._c._get_method(name) for name in sorted(item._c._method_names())] if is_module else [item]
    for function in functions:
        graph = function.inlined_graph  # it must be held, as its nodes die with it
        yield re.sub(r" #.*|___torch_mangle_\d+\.", "", str(graph))
        constants = [node.output() for node in graph.findAllNodes("prim::Constant")]
        yield [constant.toIValue() for constant in constants if "Tensor" in str(constant.type())]
        attributes_read = set(re.findall(r'GetAttr\[name="(\w+)"\]', str(graph)))
        for name in sorted(attributes_read):
            yield getattr(item, name, None)
    if is_module:
        yield from (dict(item.named_children()), dict(item.named_parameters()), dict(item.named_buffers()))


def _contents(container: Any) -> Iterator[Any]:
    if isinstance(container, dict | types.MappingProxyType):
        return (part for pair in container.items() for part in pair)
    if isinstance(container, set | frozenset):
        return iter(sorted(container, key=lambda item: re.sub(r" at 0x[0-9a-fA-F]+", "", repr(item))))
    return iter(container)


def _delegates(item: Any) -> tuple[Any, ...] | None:
    """Returns what an object passes its calls on to, if that is all that it does. For any other it returns None."""
    if isinstance(item, functools.partial | functools.partialmethod):
        return item.func, item.args, item.keywords
    if isinstance(item, types.MethodType):
        return item.__func__, item.__self__
    if isinstance(item, types.BuiltinFunctionType):
        return item.__qualname__, item.__self__
    if isinstance(item, property):
        return item.fget, item.fset
    if isinstance(item, functools.cached_property):
        return (item.func,)
    if isinstance(item, weakref.ref):
        return (item(),)
    if isinstance(item, staticmethod | classmethod | functools._lru_cache_wrapper):
        return (item.__wrapped__,)
    return None


def _as_pickled(item: Any) -> Iterator[Any]:
    """Pickling's protocol shows state outside attributes, such as a random generator's. Nothing is pickled."""
    reduce = dispatch_table.get(type(item))
    reduced: Any = reduce(item) if reduce else item.__reduce_ex__(4)
    if isinstance(reduced, str):
        yield reduced
        return
    arguments = reduced[1]
    state = reduced[2] if len(reduced) > 2 else None
    yield arguments
    if isinstance(state, dict) and all(type(key) is str for key in state):
        yield from attributes(state)
    else:
        yield state
    for items in reduced[3:5]:  # the items of a list, and then those of a dict
        if items is not None:
            yield list(items)


def _own_attributes(item: Any) -> Iterator[Any]:
    slots: list[str] = []
    for owner in type(item).__mro__:
        members = vars(owner)
        if "__slots__" in members:
            slots += [name for name, member in members.items() if isinstance(member, types.MemberDescriptorType)]
    in_slots = {name: getattr(item, name, None) for name in slots}
    in_dict = dict(getattr(item, "__dict__", {}))
    for name in getattr(type(item), "_keyed_if_set", ()):  # a setting that stored keys don't hold
        if in_dict[name] is None:
            del in_dict[name]
    return attributes(in_slots | in_dict)
