"""From a site's name to the places in a model that it stands for."""

import ast
import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from faithfulness_tests.problems import BadInput, require_known

NUMBER = r"[1-9]\d*"
FUNCTION = rf":(?P<function>\w+)(#(?P<number>{NUMBER}))?(@(?P<run>{NUMBER}))?"
NAME = re.compile(rf"(?P<path>.*?)({FUNCTION})?(?P<indices>(\[[^][]*\])*)", re.S)
ATTENTION = "attention"
COMPILED = "_orig_mod"  # the child in which torch.compile keeps a module


class WrongSite(BadInput):
    """Another site would do, so the message may go on to list some."""

    def __init__(self, message: str, site: str) -> None:
        super().__init__(message)
        self.site = site  # its name


@dataclass(frozen=True)
class Site:
    kind: str  # the mask's name
    name: str
    modules: frozenset[nn.Module]
    function: str | None = None  # called in one of them; without one, the mask is their output
    number: int | None = None  # of the call within one forward, from 1
    indices: tuple[Any, ...] = ()  # elements and slices, applied in turn
    run: int | None = None  # among the times that it runs in one pass, from 1

    @classmethod
    def find(cls, model: nn.Module, kind: str, name: str) -> "Site":
        modules = named_modules(model)
        parts = NAME.fullmatch(name)
        assert parts  # anything is a path
        if name in modules:  # a module's own name may hold any character
            path = name
            function = number = None
            indices = ()
        else:
            path = parts["path"]
            function = parts["function"]
            number = parts["number"]
            indices = tuple(_index(text, name) for text in re.findall(r"\[(.*?)\]", parts["indices"]))
        is_one_module = path in modules and (path or function)
        matches = [modules[path]] if is_one_module else _matching(modules, kind, path, name)
        if any(isinstance(module, torch.jit.ScriptModule) for module in matches):
            raise BadInput(
                f"The {kind} site {name!r} lies in TorchScript, where no mask can be imposed. Don't script it."
            )
        if not function and all(type(module).forward is nn.MultiheadAttention.forward for module in matches):
            # The weights that it returns are only a report.
            function = ATTENTION
            indices = ()
        run = int(parts["run"]) if parts["run"] and name not in modules else None
        return cls(kind, name, frozenset(matches), function, int(number) if number else None, indices, run)

    @property
    def in_tuple(self) -> bool:
        return any(isinstance(index, int | str) for index in self.indices)

    def is_wrong(self, how: str) -> WrongSite:
        return WrongSite(f"{self} {how}", self.name)

    def __str__(self) -> str:
        return f"The {self.kind} site {self.name!r}"


def named_modules(model: nn.Module) -> dict[str, nn.Module]:
    """Return the modules by their names in the model, and also by those before torch.compile. The root is ""."""
    by_name = dict(model.named_modules(remove_duplicate=False))
    by_uncompiled_name = {_uncompiled(name): module for name, module in by_name.items()}
    return by_name | by_uncompiled_name


def _uncompiled(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != COMPILED)


def _matching(modules: dict[str, nn.Module], kind: str, path: str, name: str) -> list[nn.Module]:
    pattern = re.compile(".*".join(map(re.escape, path.split("*"))), re.S)
    matches = [module for module_name, module in modules.items() if module_name and pattern.fullmatch(module_name)]
    try:
        if not matches:
            require_known(f"{kind} site", path, list(filter(None, modules)))
    except BadInput as problem:
        raise WrongSite(str(problem), name) from None
    return matches


def _index(text: str, name: str) -> Any:
    def value(node: ast.expr | None) -> Any:
        if isinstance(node, ast.Slice):
            return slice(value(node.lower), value(node.upper), value(node.step))
        if isinstance(node, ast.Tuple):
            return tuple(map(value, node.elts))
        return None if node is None else ast.literal_eval(node)

    try:
        subscript: Any = ast.parse(f"_[{text}]", mode="eval").body
        return value(subscript.slice)
    except (SyntaxError, ValueError):
        raise BadInput(f"In the site {name!r}, [{text}] is no index. Write one like [1] or [:, 3:4].") from None
