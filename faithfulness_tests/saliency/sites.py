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
from faithfulness_tests.saliency.masks import Mask

Masks = Mapping[str, Mask]
ALLOWED = {
    "spatial": "[N, T, 1, h, w] or [N·T, 1, h, w] once, or [N, 1, h, w] once per frame",
    "temporal": "[N, T], [N, T, T] or [N, heads, T, T] once; [N, T] once per step; or [N] or [N, 1] once per frame",
}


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


def run(model: nn.Module, sites: list[Site], frames: Tensor, imposed: Masks) -> tuple[Tensor, dict[str, Mask]]:
    """The estimates with `imposed` in place of the model's masks, and the masks of the other sites."""
    taps = [_Tap(site, len(frames), frames.shape[1], imposed.get(site.kind)) for site in sites]
    with ExitStack() as hooks:
        if torch.is_grad_enabled():
            hooks.enter_context(whole_graph(model))
        for tap in taps:
            hooks.enter_context(tap.site.module.register_forward_hook(tap, with_kwargs=True))
        estimates = model(frames.clone())  # the model may change its input in place
    if not isinstance(estimates, Tensor) or estimates.shape != (len(frames), 3):
        raise BadInput(
            f"For frames of shape {list(frames.shape)}, the model returns {_describe(estimates)}. It must return "
            f"one tensor [N, 3], here {[len(frames), 3]}."
        )
    return estimates, {tap.site.kind: tap.mask() for tap in taps if tap.imposed is None}


class _Tap:
    """One site during one pass. However the site splits its mask among calls, each call takes the next values."""

    def __init__(self, site: Site, count: int, frames: int, imposed: Mask | None) -> None:
        self.site, self.count, self.frames, self.imposed = site, count, frames, imposed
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
            raise BadInput(f"{self.site} returns {_describe(output)}, which has no element {element}.")
        parts = list(output)
        if (replaced := self._visit(parts[element])) is None:
            return None
        parts[element] = replaced
        return getattr(type(output), "_make", type(output))(parts)

    def _visit(self, output: Any, allowed: Tensor | None = None) -> Tensor | None:
        if not isinstance(output, Tensor):
            hint = f" Name the element that is the mask, as in '{self.site.name}[1]'." * isinstance(
                output, tuple | list
            )
            raise BadInput(f"{self.site} returns {_describe(output)}, not a tensor.{hint}")
        if self.imposed is None:
            self.calls.append(output.clone())
            self.allowed += [] if allowed is None else [allowed]
            return None
        width = output.numel() // self.count
        taken, self.remaining = self.remaining[:, :width], self.remaining[:, width:]
        return taken.to(output.dtype).clone(memory_format=torch.contiguous_format).view(output.shape)

    def mask(self) -> Mask:
        if not self.calls:
            raise BadInput(
                f"{self.site} never runs. Name a submodule that the model calls, as module(x) and not "
                f"module.forward(x), and that returns {ALLOWED[self.site.kind]}."
            )
        mask = self._spatial() if self.site.kind == "spatial" else self._temporal()
        if mask is None:
            shapes = ", ".join(map(str, dict.fromkeys(str(list(call.shape)) for call in self.calls)))
            raise BadInput(
                f"{self.site} gives shape {shapes} in {len(self.calls)} call(s), for N={self.count} sequences of "
                f"T={self.frames} frames. The shapes allowed: {ALLOWED[self.site.kind]}."
            )
        return mask

    def _spatial(self) -> Mask | None:
        n, frames, shape = self.count, self.frames, self.calls[0].shape
        layouts = [(1, (n, frames, 1)), (1, (n * frames, 1)), (frames, (n, 1))]
        if (len(self.calls), shape[:-2]) not in layouts or any(call.shape != shape for call in self.calls):
            return None
        values = self._joined(self.calls, shape[-2] * shape[-1]).float()
        return Mask(values, torch.ones_like(values[:1], dtype=torch.bool), grid=(shape[-2], shape[-1]))

    def _temporal(self) -> Mask | None:
        n, frames = self.count, self.frames
        shapes = [_squeezed(call.shape) for call in self.calls]
        growing = frames > 1 and shapes == [_squeezed((n, step + 1)) for step in range(frames)]
        if growing:
            rows = [F.pad(call.reshape(n, -1), (0, frames - call.numel() // n)) for call in self.calls]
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
        return torch.cat([call.reshape(self.count, -1) for call in calls], dim=1).view(self.count, -1, cells)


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


def _describe(value: Any) -> str:
    return f"shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
