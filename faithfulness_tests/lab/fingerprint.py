"""A digest of everything that an object's behaviour is made from: its values, its code, and what that code uses.

The walk follows references, not imports, so two models listed in one study don't depend on each other. Each
source file that it reaches is hashed whole, which also catches what a module does as it is imported.
"""

import dis
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import re
import sys
import sysconfig
import types
from argparse import Namespace
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

# These stand for their version, and are not read. Any other installed package may be the user's own.
LIBRARIES = {
    name: name
    for name in ("torch", "torchvision", "numpy", "scipy", "pandas", "captum", "zennit", "av", "imagecodecs", "mlxtend")
} | {"sklearn": "scikit-learn", "skimage": "scikit-image", "PIL": "pillow", "tifffile": "tifffile", "_pytest": "pytest"}
ATOMS = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
# Bookkeeping that Python changes by itself, or that holds a path or a line number.
NOISE = {
    "__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "__annotations__", "_abc_impl",
    "__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "__orig_bases__", "__builtins__",
    "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__",
}  # fmt: skip


def fingerprint(*objects: Any, settings_files: Collection[str] = ()) -> str:
    """`settings_files` are not hashed whole, so that a threshold or another variant in them counts for nothing.

    An object with a `__fingerprint__` attribute stands for that value.
    """
    digest = hashlib.sha256()
    seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is used twice
    files: set[str] = set()
    queue = deque(objects)
    while queue:
        item = queue.popleft()
        if type(item) in ATOMS:
            digest.update(repr(item).encode("utf-8", "backslashreplace") + b"\0")
        elif id(item) in seen and type(item) not in (tuple, frozenset):  # equal constants may or may not be shared
            digest.update(b"@%d\0" % seen[id(item)][0])
        else:
            if type(item) not in (tuple, frozenset):
                seen[id(item)] = len(seen), item
            parts = list(_parts(item, files))
            digest.update(b"(%d\0" % len(parts))
            queue.extend(parts)
    digest.update(repr(sorted(_source(file) for file in files if file not in settings_files)).encode())
    return digest.hexdigest()


def _parts(item: Any, files: set[str]) -> Iterator[Any]:
    if isinstance(item, types.ModuleType):
        yield item.__name__
        if (version := _library(item.__name__)) is not None:
            yield version
        else:
            files.add(getattr(item, "__file__", None) or "")
            yield from _attributes(vars(item))
    elif isinstance(item, type):
        yield from (item.__module__, item.__qualname__)
        if (version := _library(str(item.__module__))) is not None:
            yield version
        else:
            files.add(getattr(sys.modules.get(str(item.__module__)), "__file__", None) or "")
            yield from item.__bases__
            yield from _attributes(vars(item))
    elif isinstance(item, types.FunctionType):
        yield from _function(item, files)
    elif isinstance(item, types.CodeType):
        yield from (item.co_code, item.co_names, item.co_varnames, *item.co_consts)
    else:
        yield type(item)
        yield from _state(item)


def _state(item: Any) -> Iterator[Any]:
    if hasattr(type(item), "__fingerprint__"):
        yield item.__fingerprint__
    elif isinstance(item, torch.utils.hooks.RemovableHandle):  # only a hook's number
        return
    elif isinstance(item, torch.Tensor):
        if not torch.nn.parameter.is_lazy(item):
            raw = item.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8).numpy()
            yield from (str(item.dtype), tuple(item.shape), item.requires_grad, hashlib.sha256(raw.data).digest())
    elif isinstance(item, np.ndarray):
        yield from (str(item.dtype), item.shape)
        yield item.tolist() if item.dtype == object else hashlib.sha256(item.tobytes()).digest()
    elif isinstance(item, functools.partial | functools.partialmethod):
        yield from (item.func, item.args, item.keywords)
    elif isinstance(item, types.MethodType):
        yield from (item.__func__, item.__self__)
    elif isinstance(item, property):
        yield from (item.fget, item.fset)
    elif isinstance(item, functools.cached_property):
        yield item.func
    elif isinstance(item, dict | types.MappingProxyType):
        yield from (part for pair in item.items() for part in pair)
    elif isinstance(item, list | tuple | deque):
        yield from item
    elif isinstance(item, set | frozenset):
        yield from sorted(item, key=_plain_repr)
    elif _library(str(type(item).__module__)) == "" and not isinstance(item, types.SimpleNamespace | Namespace):
        # Inside a logger or a lock lies state that differs from run to run.
        yield getattr(item, "__wrapped__", None) or _plain_repr(item)
    elif hasattr(item, "__dict__"):
        yield from _attributes(vars(item))
    else:
        slots = [name for owner in type(item).__mro__ for name in getattr(owner, "__slots__", ())]
        yield from (_plain_repr(item), *(getattr(item, name, None) for name in slots))


def _function(function: types.FunctionType, files: set[str]) -> Iterator[Any]:
    yield function.__qualname__
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    # A decorator copies __module__ from what it wraps, but not the globals.
    if (version := _library(function.__globals__.get("__name__", ""))) is not None:
        yield from (version, getattr(function, "__wrapped__", None))
        yield from (cell for cell in cells if isinstance(cell, types.FunctionType | type))
        return
    files.add(function.__globals__.get("__file__") or "")
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, *cells)
    yield from _attributes(vars(function))
    for kind, name, attributes in _references(function.__code__):
        if kind == "global":
            value = function.__globals__.get(name)
            if name in ("globals", "eval"):  # any name of the module may be looked up
                yield from _attributes(function.__globals__)
        else:
            name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
            value = _library(name)
            value = _imported(name, attributes) if value is None else value
        for attribute in attributes:
            if isinstance(value, types.ModuleType) and _library(value.__name__) is None:
                files.add(getattr(value, "__file__", None) or "")
                value = getattr(value, attribute, None)
        yield None if name in NOISE else value


@functools.cache
def _references(code: types.CodeType) -> list[tuple[str, str, list[str]]]:
    """The globals that code reads, each with the attributes taken from it, and the imports inside it."""
    found: list[tuple[str, str, list[str]]] = []
    chain: list[str] = []
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
            continue
        chain = []
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            found.append(("global", step.argval, chain))
        elif step.opname == "IMPORT_NAME":
            module, names = "." * steps[position - 2].argval + step.argval, steps[position - 1].argval
            found += [("import", module, [name]) for name in names] if names else [("import", module, [])]
    return found + [
        item for inner in code.co_consts if isinstance(inner, types.CodeType) for item in _references(inner)
    ]


def _imported(module: str, names: list[str]) -> types.ModuleType | None:
    try:
        __import__(module, fromlist=names)
    except ImportError:  # an optional import that the code itself handles
        return None
    return sys.modules[module]


@functools.cache
def _library(module: str) -> str | None:
    """A library's version, "" for Python's own modules, and None for code that may be the user's."""
    top = module.partition(".")[0]
    if top in LIBRARIES:
        return importlib.metadata.version(LIBRARIES[top])
    if top not in sys.stdlib_module_names:
        return None
    # The user's code.py or random.py may shadow Python's.
    file = getattr(sys.modules.get(top), "__file__", None)
    return "" if not file or file.startswith((sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))) else None


def _attributes(namespace: Mapping[str, Any]) -> Iterator[Any]:
    for name, value in sorted(namespace.items()):
        if name not in NOISE and not name.startswith("@"):  # pytest adds "@" names to the modules it rewrites
            is_hooks = name.startswith("_") and "_hooks" in name and isinstance(value, dict)
            yield from (name, tuple(value.values()) if is_hooks else value)  # torch numbers hooks across all models


def _plain_repr(item: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(item))


def _source(file: str) -> str:
    path = Path(file)
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() if path.is_file() else ""
