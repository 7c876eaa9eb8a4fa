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
    # The same of transformers, whose first is a string's hash.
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
    """Raises if some of it can't be read, as of a generator or an open file."""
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
        yield from (getattr(item, "default_factory", None) if isinstance(item, dict) else None, *_own_attributes(item))
    elif (delegates := _delegates(item)) is not None:
        yield from delegates
    else:
        if any(owner_of(str(base.__module__)).kind not in ("user", "suite") for base in type(item).__mro__[:-1]):
            yield from _as_pickled(item)
        yield from _own_attributes(item)


def attributes(namespace: Mapping[str, Any]) -> Iterator[Any]:
    for name, value in sorted(namespace.items()):
        if name not in NOISE and not name.startswith("@"):  # pytest adds "@" names to the modules it rewrites
            is_hooks = name.startswith("_") and "_hooks" in name and isinstance(value, dict)
            yield from (name, tuple(value.values()) if is_hooks else value)  # torch numbers hooks across all models


def tensor_digest(tensor: torch.Tensor) -> str:
    if torch.nn.parameter.is_lazy(tensor):
        return "lazy"
    digest = hashlib.sha256(f"{tensor.dtype} {tuple(tensor.shape)}".encode())
    if not tensor.is_meta:
        plain = (tensor.dequantize() if tensor.is_quantized else tensor).detach().cpu().to_dense()
        digest.update(plain.resolve_conj().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _module(module: torch.nn.Module) -> Iterator[Any]:
    held = vars(module)
    compiled = "_orig_mod" in held["_modules"]
    if compiled or isinstance(module, torch.fx.GraphModule):  # the rest is the compiler's own
        kept = ("_modules", "_parameters", "_buffers", "_code")
        held = {
            name: v for name, v in held.items() if name in kept or "_hooks" in name or not (compiled or name[0] == "_")
        }
        held.pop("meta", None)
    return attributes(held)


def _scripted(item: Any) -> Iterator[Any]:
    """TorchScript keeps its code, weights and attributes outside Python."""
    is_module = isinstance(item, torch.nn.Module)
    for code in [item._c._get_method(name) for name in sorted(item._c._method_names())] if is_module else [item]:
        graph = code.inlined_graph  # held, as its nodes die with it
        yield re.sub(r" #.*|___torch_mangle_\d+\.", "", str(graph))
        constants = [node.output() for node in graph.findAllNodes("prim::Constant")]
        yield [constant.toIValue() for constant in constants if "Tensor" in str(constant.type())]
        for name in sorted(set(re.findall(r'GetAttr\[name="(\w+)"\]', str(graph)))):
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
    """For an object that only passes a call on to others."""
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
    reduced = reduce(item) if reduce else item.__reduce_ex__(4)
    if isinstance(reduced, str):
        yield reduced
    else:
        arguments, state = (*reduced, None)[1:3]
        yield arguments
        yield from attributes(state) if isinstance(state, dict) and all(type(key) is str for key in state) else [state]
        yield from (list(items) for items in reduced[3:5] if items is not None)


def _own_attributes(item: Any) -> Iterator[Any]:
    declared = [vars(owner) for owner in type(item).__mro__ if "__slots__" in vars(owner)]
    slots = [
        name for names in declared for name, member in names.items() if isinstance(member, types.MemberDescriptorType)
    ]
    return attributes({name: getattr(item, name, None) for name in slots} | dict(getattr(item, "__dict__", {})))
