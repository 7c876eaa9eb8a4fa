"""Reading and replacing a model's masks with forward hooks."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput, require_known
from faithfulness_tests.saliency import attention
from faithfulness_tests.saliency.gradients import whole_graph
from faithfulness_tests.saliency.inputs import call, describe, each_tensor, main_input
from faithfulness_tests.saliency.masks import Mask

Masks = Mapping[str, Mask]
ALLOWED = {
    "spatial": "[N, ..., h, w] or [N·T, ..., h, w] once, or [N, ..., h, w] once per frame",
    "temporal": "[N, T], [N, T, T] or [N, heads, T, T] once; [N, T] once per step; or [N] or [N, 1] once per frame",
}
ANY_OTHER = "[N, ..., cells], alike in each call"


@dataclass(frozen=True)
class Site:
    kind: str
    name: str
    module: nn.Module
    element: int | None  # of a tuple that the module returns

    @classmethod
    def find(cls, model: nn.Module, kind: str, name: str) -> "Site":
        indexed = re.fullmatch(r"(.+)\[(-?\d+)\]", name)
        path = indexed[1] if indexed else name
        modules = {path: module for path, module in model.named_modules(remove_duplicate=False) if path}
        require_known(f"{kind} site", path, modules)
        is_indexed = indexed and not attention.is_attention(modules[path])
        return cls(kind, name, modules[path], int(indexed[2]) if indexed and is_indexed else None)

    def __str__(self) -> str:
        return f"The {self.kind} site {self.name!r}"


def run(model: nn.Module, sites: list[Site], inputs: Any, count: int, imposed: Masks) -> tuple[Any, dict[str, Mask]]:
    """What the model returns for `count` samples with `imposed` in place of its masks, and its other masks."""
    taps = [_Tap(site, count, inputs, imposed.get(site.kind)) for site in sites]
    with ExitStack() as hooks:
        if torch.is_grad_enabled():
            hooks.enter_context(whole_graph(model))
        for tap in taps:
            hooks.enter_context(tap.site.module.register_forward_hook(tap, with_kwargs=True))
        returned = call(model, each_tensor(Tensor.clone, inputs))  # the model may change them in place
    return returned, {tap.site.kind: tap.mask() for tap in taps if tap.imposed is None}


class _Tap:
    """One site during one pass. However the site splits its mask among calls, each call takes the next values."""

    def __init__(self, site: Site, count: int, inputs: Any, imposed: Mask | None) -> None:
        self.site, self.count, self.imposed = site, count, imposed
        self.frames = main_input(inputs).shape[1] if site.kind == "temporal" else 0
        self.calls: list[Tensor] = []
        self.allowed: list[Tensor] = []
        if imposed is not None:
            self.remaining = imposed.values[:, imposed.visible[0]] if imposed.growing else imposed.values.flatten(1)

    def __call__(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        if attention.is_attention(module):
            return attention.intervene(module, args, kwargs, self._visit)
        element = self.site.element
        if element is None:
            return self._visit(output)
        if not isinstance(output, tuple | list) or not -len(output) <= element < len(output):
            raise BadInput(f"{self.site} returns {describe(output)}, which has no element {element}.")
        parts = list(output)
        if (replaced := self._visit(parts[element])) is None:
            return None
        parts[element] = replaced
        return getattr(type(output), "_make", type(output))(parts)

    def _visit(self, output: Any, allowed: Tensor | None = None) -> Tensor | None:
        if not isinstance(output, Tensor):
            hint = f" Name the element that is the mask, as in '{self.site.name}[1]'."
            hint = hint if isinstance(output, tuple | list) else ""
            raise BadInput(f"{self.site} returns {describe(output)}, not a tensor.{hint}")
        if self.imposed is None:
            self.calls.append(output.clone())
            self.allowed += [] if allowed is None else [allowed]
            return None
        width = output.numel() // self.count
        taken, self.remaining = self.remaining[:, :width], self.remaining[:, width:]
        return taken.to(output.dtype).clone(memory_format=torch.contiguous_format).view(output.shape)

    def mask(self) -> Mask:
        allowed = ALLOWED.get(self.site.kind, ANY_OTHER)
        if not self.calls:
            raise BadInput(
                f"{self.site} never runs. Name a submodule that the model calls, as module(x) and not "
                f"module.forward(x), and that returns {allowed}."
            )
        if (mask := self._temporal() if self.site.kind == "temporal" else self._over_last_axes()) is None:
            shapes = ", ".join(dict.fromkeys(str(list(part.shape)) for part in self.calls))
            frames = f" of T={self.frames} frames" if self.frames else ""
            raise BadInput(
                f"{self.site} gives shape {shapes} in {len(self.calls)} call(s), for N={self.count} samples{frames}. "
                f"The shapes allowed: {allowed}."
            )
        return mask

    def _over_last_axes(self) -> Mask | None:
        shape, is_grid = self.calls[0].shape, self.site.kind == "spatial" and not self.allowed
        if any(part.shape != shape for part in self.calls) or (self.count > 1 and (*shape, 1)[0] % self.count):
            return None
        if is_grid:
            if len(shape) < 2 + (self.count > 1):
                return None
            values = self._joined(self.calls, shape[-2] * shape[-1]).float()
            return Mask(values, torch.ones_like(values[:1], dtype=torch.bool), grid=(shape[-2], shape[-1]))
        sides = [side for side in (shape[0] // self.count, *shape[1:]) if side > 1] if shape else []
        cells = shape[-1] if self.allowed else sides[-1] if sides else len(self.calls)
        values = self._joined(self.calls, cells).float()
        return Mask(values, self._joined(self.allowed, cells) if self.allowed else _causal_or_all(values))

    def _temporal(self) -> Mask | None:
        n, frames = self.count, self.frames
        shapes = [_squeezed(part.shape) for part in self.calls]
        growing = frames > 1 and shapes == [_squeezed((n, step + 1)) for step in range(frames)]
        if growing:
            rows = [F.pad(part.reshape(n, -1), (0, frames - part.numel() // n)) for part in self.calls]
        elif shapes in ([(n,)] * frames, [(n * frames,)]) or all(map(self._is_rows, shapes)):
            rows = self.calls
        else:
            return None
        values = self._joined(rows, frames).float()
        visible = self._joined(self.allowed, frames) if self.allowed else _causal_or_all(values)
        return Mask(values, visible, growing=growing)

    def _is_rows(self, shape: tuple[int, ...]) -> bool:
        if shape[:1] != (self.count,) or len(self.calls) not in (1, self.frames):
            return False
        if self.frames == 1:
            return len(shape) <= 2
        any_queries = bool(self.allowed)
        return (
            2 <= len(shape) <= 4
            and shape[-1] == self.frames
            and (len(shape) == 2 or shape[-2] in (1, self.frames) or any_queries)
        )

    def _joined(self, calls: list[Tensor], cells: int) -> Tensor:
        return torch.cat([part.reshape(self.count, -1) for part in calls], dim=1).view(self.count, -1, cells)


def _causal_or_all(values: Tensor) -> Tensor:
    """A mask is causal if no step gives any weight to a later frame, or else none to an earlier one."""
    rows, frames = values.shape[1:]
    everything = torch.ones_like(values[:1], dtype=torch.bool)
    if rows % frames == 0:
        square = everything[0, :frames]
        for triangle in (square.tril(), square.triu()):
            visible = triangle.repeat(rows // frames, 1)[None]
            if not values.masked_select(~visible).any():
                return visible
    return everything


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without the trailing ones that a mask has for broadcasting."""
    shape = tuple(shape)
    return _squeezed(shape[:-1]) if len(shape) > 1 and shape[-1] == 1 else shape
