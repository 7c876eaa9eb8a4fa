"""What a module would import, read from its source without running it."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


def locate(module: str) -> ModuleSpec | None:
    """`importlib.util.find_spec` would import a submodule's parents."""
    if loaded := sys.modules.get(module):
        return vars(loaded).get("__spec__")
    parent = module.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(module)
    package = locate(parent)
    folders = list(package.submodule_search_locations or ()) if package else []
    return PathFinder.find_spec(module.rpartition(".")[2], folders)


def imported_by(module: str, file: str) -> Iterator[str]:
    """Each name is a module, or may be: `from a import b` gives both a and a.b."""
    package = module if Path(file).stem == "__init__" else module.rpartition(".")[0]
    for level, name, members in _statements(file):
        if level <= (package.count(".") + 1 if package else 0):
            base = importlib.util.resolve_name("." * level + name, package)
            yield from (base, *(f"{base}.{member}" for member in members))


@cache
def _statements(file: str) -> list[tuple[int, str, list[str]]]:
    try:
        nodes = list(ast.walk(ast.parse(Path(file).read_bytes()))) if file.endswith(".py") else []
    except SyntaxError:  # the model meets it too, if it ever imports this
        return []
    plain: list[tuple[int, str, list[str]]] = [
        (0, alias.name, []) for node in nodes if isinstance(node, ast.Import) for alias in node.names
    ]
    return plain + [
        (node.level, node.module or "", [alias.name for alias in node.names])
        for node in nodes
        if isinstance(node, ast.ImportFrom)
    ]
