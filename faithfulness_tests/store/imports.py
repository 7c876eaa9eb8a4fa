"""What a module would import, read from its source without running it."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


def locate(module: str) -> ModuleSpec | None:
    """Finds a module and imports nothing. `importlib.util.find_spec` would import a submodule's parents."""
    if loaded := sys.modules.get(module):
        return vars(loaded).get("__spec__")
    parent, _, name = module.rpartition(".")
    if not parent:
        return importlib.util.find_spec(module)
    package = locate(parent)
    folders = list(package.submodule_search_locations or ()) if package else []
    return PathFinder.find_spec(name, folders)


def imported_by(module: str, file: str) -> Iterator[str]:
    """Each name is a module, or may be: `from a import b` gives both a and a.b."""
    package = module if Path(file).stem == "__init__" else module.rpartition(".")[0]
    deepest_level = package.count(".") + 1 if package else 0
    for level, name, members in _statements(file):
        if level <= deepest_level:
            base = importlib.util.resolve_name("." * level + name, package)
            yield base
            for member in members:
                yield f"{base}.{member}"


@cache
def _statements(file: str) -> list[tuple[int, str, list[str]]]:
    """Lists a file's imports. Each has its number of leading dots, its module, and the names taken from that."""
    if not file.endswith(".py"):
        return []
    try:
        tree = ast.parse(Path(file).read_bytes())
    except SyntaxError:  # the model meets it too, if it ever imports this
        return []
    plain_imports: list[tuple[int, str, list[str]]] = []
    from_imports: list[tuple[int, str, list[str]]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            plain_imports += [(0, alias.name, []) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            members = [alias.name for alias in node.names]
            from_imports.append((node.level, node.module or "", members))
    return plain_imports + from_imports
