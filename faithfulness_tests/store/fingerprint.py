"""What an object's behaviour is made from: its values, the user's source files, and the packages that they use.

The walk follows references, not imports, so two models listed in one study don't depend on each other. Each of the
user's files that it reaches counts whole, which also catches what a module does as it is imported. It never enters
the code of an installed package, and imports nothing.
"""

import dis
import functools
import hashlib
import importlib.util
import random
import sys
import types
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faithfulness_tests.settings import DefaultCount
from faithfulness_tests.store import states
from faithfulness_tests.store.imports import imported_by, locate
from faithfulness_tests.store.packages import Owner, holds_networks, owner_of
from faithfulness_tests.store.revisions import NETWORKS, revisions

ATOMS = (type(None), bool, int, DefaultCount, float, complex, str, bytes, range, type(...))
# What a framework's closure may hold of the user's. The rest is the framework's own, and may never be the same twice.
ARGUMENTS = (
    *ATOMS,
    tuple,
    type,
    types.FunctionType,
    types.MethodType,
    functools.partial,
    torch.nn.Module,
    torch.Tensor,
)
# The global generators, which the suite seeds.
SEEDED = (random.random.__self__, np.random.rand.__self__, torch.default_generator)  # type: ignore[attr-defined]


@dataclass
class Fingerprint:
    values: str = ""
    # Its names are like "file a.py" and "package b". Each has its digest or version.
    sources: dict[str, Any] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)  # what the values leave out
    unseen_by_v1: bool = False  # holds state that the keys of store v1 left out


class Fingerprinter:
    def __init__(self, settings_files: Collection[str] = ()) -> None:
        """`settings_files` don't count whole, so that a threshold or another variant in them counts for nothing."""
        self.settings_files = settings_files
        # What is loaded later depends on which models happened to run, and must not change a key.
        self.loaded = frozenset(sys.modules)

    def __call__(self, *objects: Any) -> Fingerprint:
        """An object whose class has a `__fingerprint__` attribute stands for that value."""
        return _Walk(self).over(objects)


class _Walk:
    def __init__(self, fingerprinter: Fingerprinter) -> None:
        self.settings_files = fingerprinter.settings_files
        self.loaded = fingerprinter.loaded
        self.result = Fingerprint()
        self.scanned: set[str] = set()

    def over(self, objects: tuple[Any, ...]) -> Fingerprint:
        digest = hashlib.sha256()
        queue = deque(objects)
        name = ""
        seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is used twice
        while queue:
            item = queue.popleft()
            if type(item) in ATOMS:
                digest.update(repr(item).encode("utf-8", "backslashreplace") + b"\0")
            elif id(item) in seen:
                digest.update(b"@%d\0" % seen[id(item)][0])
            else:
                if type(item) not in (tuple, frozenset):  # equal constants may or may not be shared
                    seen[id(item)] = len(seen), item
                parts = self._readable_parts(item, name)
                digest.update(b"(%d\0" % len(parts))
                queue.extend(parts)
            name = item if type(item) is str else ""  # an attribute's name comes just before its value
        self.result.values = digest.hexdigest()
        return self.result

    def _readable_parts(self, item: Any, name: str) -> list[Any]:
        try:
            return list(self._parts(item))
        except Exception:  # any object's own methods may be asked, and raise anything
            where = f" in `{name}`" if name.isidentifier() else ""
            self.result.unreadable.append(f"a {type(item).__name__}{where}")
            return [type(item)]

    def _parts(self, item: Any) -> Iterator[Any]:
        if isinstance(item, types.ModuleType):
            owner = self._reach(item.__name__, vars(item).get("__file__"))
            yield item.__name__
            if owner.kind == "user":
                yield from states.attributes(vars(item))
        elif isinstance(item, type):
            yield from self._class(item)
        elif isinstance(item, types.FunctionType):
            yield from self._function(item)
        elif isinstance(item, types.CodeType):
            yield from (item.co_code, item.co_names, item.co_varnames, *item.co_consts)
        elif isinstance(item, torch.Tensor):
            yield from (type(item), states.tensor_digest(item), item.requires_grad)
        else:
            self.result.unseen_by_v1 |= _unseen_by_v1(item)
            yield from (type(item), *states.state_of(item))

    def _class(self, item: type) -> Iterator[Any]:
        owner = self._reach(str(item.__module__))
        yield item.__qualname__
        yield from vars(item).get("_keyed_bases", item.__bases__)  # a class may name the bases that stored keys hold
        yield None if owner.kind == "suite" else item.__module__  # the suite may move its files
        if owner.kind == "user":
            yield from states.attributes(vars(item))
        elif owner.kind != "python":  # a method that the user has patched in
            functions = {name: value for name, value in vars(item).items() if isinstance(value, types.FunctionType)}
            patched = {name: function for name, function in functions.items() if _is_users(function)}
            yield from states.attributes(patched)

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        # A decorator copies __module__ from what it wraps, but not the globals.
        namespace = function.__globals__
        owner = self._reach(namespace.get("__name__") or "", namespace.get("__file__"))
        cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
        yield function.__qualname__
        if owner.kind not in ("user", "installed"):
            yield vars(function).get("__wrapped__")
            yield from (cell for cell in cells if isinstance(cell, ARGUMENTS))
            return
        yield function.__defaults__
        yield function.__kwdefaults__
        yield from cells
        yield from states.attributes(vars(function))
        if owner.kind == "user":
            yield function.__code__
            for kind, name, members in _references(function.__code__):
                if kind == "import":
                    module = importlib.util.resolve_name(name, namespace.get("__package__"))
                    yield self._import(module, members)
                elif name in ("globals", "eval"):  # any name of the module may be looked up
                    yield from states.attributes(namespace)
                elif name not in states.NOISE:
                    yield self._member(namespace.get(name), members)

    def _import(self, module: str, members: list[str]) -> Any:
        """Follows an import inside a function. It may not have run yet, and may never, so it is not run here."""
        if module in self.loaded and all(member in vars(sys.modules[module]) for member in members):
            value = self._member(sys.modules[module], members)
            if not isinstance(value, types.ModuleType) or value.__name__ in self.loaded:
                return value
        self._scan([module, *(f"{module}.{member}" for member in members)])
        return None

    def _member(self, value: Any, members: list[str]) -> Any:
        """Returns what `module.a.b` names. It stops at a framework, whose version is enough."""
        for member in members:
            if not isinstance(value, types.ModuleType):
                break
            if self._reach(value.__name__, vars(value).get("__file__")).kind not in ("user", "installed"):
                break
            value = vars(value).get(member)
        return value

    def _reach(self, module: str, file: str | None = None) -> Owner:
        file = file or getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
        owner = self._count(module, file)
        if owner.kind == "installed":  # its RECORD says nothing of the other packages that it uses
            self._scan([module], within=owner.name)
        return owner

    def _count(self, module: str, file: str | None) -> Owner:
        """Adds what stands for a module's code to the sources, and returns whose code it is."""
        owner = owner_of(module, file)
        sources = self.result.sources
        if owner.kind == "suite":
            if holds_networks(module):
                sources |= revisions(*NETWORKS)
        elif owner.name:
            sources[f"package {owner.name}"] = owner.version
        if owner.kind in ("user", "installed") and file and file not in self.settings_files:
            # An installed file counts too, since an edit in place leaves the RECORD as it was.
            kind = "file" if owner.kind == "user" else "installed"
            name = f"{kind} {_shown_path(module, file)}"
            sources[name] = sources.get(name) or _source(file)
        return owner

    def _scan(self, modules: list[str], within: str = "") -> None:
        """Count these modules, and those they import in turn. It stops at third parties' packages."""
        while modules:
            module = modules.pop()
            if module in self.scanned:
                continue
            spec = locate(module)
            if not spec:
                continue
            self.scanned.add(module)
            file = spec.origin if spec.has_location else None
            owner = self._count(module, file)
            is_within = owner.kind == "installed" and owner.name == within
            if file and (owner.kind == "user" or owner.direct or is_within):
                modules += imported_by(module, file)


@functools.cache
def _references(code: types.CodeType) -> list[tuple[str, str, list[str]]]:
    """Lists the globals that code reads, each with the attributes taken from it, and the imports inside it."""
    references: list[tuple[str, str, list[str]]] = []
    chain: list[str] = []
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
            continue
        chain = []
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            references.append(("global", step.argval, chain))  # the next steps fill in the chain
        elif step.opname == "IMPORT_NAME":
            level = steps[position - 2].argval
            names = steps[position - 1].argval
            module = "." * level + step.argval
            if names:
                references += [("import", module, [name]) for name in names]
            else:
                references.append(("import", module, []))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            references += _references(constant)
    return references


def _is_users(function: types.FunctionType) -> bool:
    file = function.__globals__.get("__file__")
    return bool(file) and owner_of(function.__globals__.get("__name__") or "", file).kind == "user"


def _unseen_by_v1(item: Any) -> bool:
    if isinstance(item, states.CONTAINERS):
        held = getattr(item, "__dict__", {})
        return held is not item and bool(held.keys() - {"_metadata"})  # which every state dict has
    generators = random.Random, np.random.Generator, np.random.RandomState, torch.Generator
    return isinstance(item, (*states.SCRIPTED, *generators)) and not any(item is seeded for seeded in SEEDED)


def _shown_path(module: str, file: str) -> str:
    """The path starts at the top of the file's package, so that it is the same in any checkout."""
    path = Path(file)
    depth = module.count(".") + 1
    if path.stem == "__init__":
        depth += 1
    return "/".join(path.parts[-depth:])


def _source(file: str) -> str:
    path = Path(file)
    if not path.is_file():
        return ""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
