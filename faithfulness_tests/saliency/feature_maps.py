"""The last map of features in a network, wherever it is made and however it is laid out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from faithfulness_tests.data.inputs import tensors_in
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.several import ONE_INPUT, Several
from faithfulness_tests.problems import BadInput, NotApplicable, require_known
from faithfulness_tests.saliency.classifiers import Bound
from faithfulness_tests.saliency.gradients import hooked, prepared

Axes = tuple[int, ...]  # of a map's channels, rows and columns
CHANNELS_FIRST, CHANNELS_LAST = (1, 2, 3), (3, 1, 2)


@dataclass(frozen=True)
class Layout:
    """Of a map, by its `axes`; or of tokens [N, others + cells, C], by their `grid`."""

    axes: Axes = ()
    grid: tuple[int, int] = (0, 0)

    def as_map(self, values: Tensor) -> Tensor:
        if self.axes:
            return values.permute(0, *self.axes)
        return values[:, -math.prod(self.grid) :].mT.unflatten(2, self.grid)

    def through(self, tap: nn.Module, values: Tensor) -> Tensor:
        """`values`, of which the map has passed through `tap` as [N, C, h, w]."""
        result = values.clone()
        self.as_map(result).copy_(tap(self.as_map(values).clone()))
        return result


def tapped(
    model: nn.Module, images: Tensor, layer: str | None, cut: Cut | None
) -> tuple[Callable[[Tensor], Tensor], nn.Module]:
    """The model as a function, and a module through which it passes its last feature map, or that of `layer`."""
    step, layout, _ = _last_map(model, images, layer, cut)
    tap = nn.Identity()

    def visit(number: int, _: str, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
        if number != step:
            return result
        in_place = bool(arguments) and result is arguments[0]
        return result.copy_(layout.through(tap, result)) if in_place else layout.through(tap, result)

    def forward(inputs: Tensor) -> Tensor:
        with _Steps(visit):
            return model(inputs)

    return forward, tap


def layer_used(model: nn.Module, images: Tensor, layer: str | None, cut: Cut) -> str:
    with prepared(model):
        return _last_map(model, images, layer, cut)[2]


class _Steps(TorchFunctionMode):
    """Shows `visit` each call that returns a tensor: modules' hooks would miss a bare F.relu or permute."""

    def __init__(self, visit: Callable[[int, str, tuple[Any, ...], Tensor], Tensor]) -> None:
        super().__init__()
        self.visit, self.count = visit, 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if not isinstance(result, Tensor):
            return result
        self.count += 1
        return self.visit(self.count, getattr(function, "__name__", ""), args, result)


def _last_map(model: nn.Module, images: Tensor, layer: str | None, cut: Cut | None) -> tuple[int, Layout, str]:
    """The last that the logits depend on. After a class token's last attention, the other tokens count for nothing."""
    if cut and isinstance(cut.features, Several):
        raise NotApplicable(f"A class activation map lies over one input, and `features` names several. {ONE_INPUT}")
    if not (rank := cut.features.axes if cut else 2) or not images.is_floating_point():
        raise NotApplicable("A class activation map lies over time or space, so it needs Patches as its features.")
    is_dense = layer is None and isinstance(model, Bound) and model.output_is_a_map(rank)
    names = {module: name.removeprefix("unbound.") for name, module in model.named_modules()}
    if layer is not None:
        require_known("layer", layer, list(filter(None, names.values())))
    places: dict[int, str] = {}  # where each step's result comes from
    returned: dict[str, set[int]] = {}  # the steps whose results a module returns
    latest: dict[int, tuple[int, Tensor]] = {}  # holds each tensor, so that no id is used twice
    maps: list[tuple[int, Tensor, Layout]] = []
    tokens: list[tuple[int, Tensor, Layout]] = []
    known: dict[int, Axes] = {}

    def visit(number: int, name: str, arguments: tuple[Any, ...], result: Tensor) -> Tensor:
        if not result.requires_grad or result.shape[:1] != images.shape[:1]:
            return result
        places[number], latest[id(result)] = name, (number, result)
        if result.ndim == rank + 2 and (axes := _axes(name, arguments, result, known, images)):
            known[id(result)] = axes
            maps.append((number, result, Layout(axes)))
        elif (
            (result.ndim, rank) == (3, 2)
            and (layer or name in ("layer_norm", "rms_norm"))
            and min(grid := _grid(result, images)) > 1
        ):
            tokens.append((number, result, Layout(grid=grid)))
        return result

    def leave(module: nn.Module, _: Any, output: Any) -> None:
        returned[names[module]] = {latest[id(tensor)][0] for tensor in tensors_in(output) if id(tensor) in latest}

    with torch.enable_grad(), hooked(names, leave):
        inputs = images.detach().requires_grad_().clone()
        with _Steps(visit):
            logits = model(inputs)
        # A transformer's attention weights have four axes too, but its tokens outlast them.
        candidates = max(maps, tokens, key=lambda found: found[-1][0] if found else 0)
        if is_dense:
            candidates = _bottleneck(candidates, [number for number, name in places.items() if name.startswith("conv")])
        if layer is not None:
            candidates = [found for found in maps + tokens if found[0] in returned.get(layer, ())]
        for number, values, layout in reversed(candidates if logits.requires_grad else []):
            gradient = torch.autograd.grad(logits.square().sum(), values, retain_graph=True, allow_unused=True)[0]
            reaches_logits = gradient is not None and (layout.axes or layout.as_map(gradient).any())
            if reaches_logits and min(layout.as_map(values).shape[2:]) > 1:
                source = layer or next((name for name, steps in returned.items() if number in steps), None)
                place = f"the output of layer {source}" if source else _after_a_module(places[number], number, returned)
                return number, layout, f"{place} ({'×'.join(map(str, layout.as_map(values).shape[2:]))} cells)"
    if layer is not None:
        raise BadInput(f"The layer {layer!r} gives no map of features, or none that the class's score depends on.")
    raise NotApplicable(f"The network has no {rank}-D feature map for a class activation map.")


def _bottleneck(maps: list[tuple[int, Tensor, Layout]], convolutions: list[int]) -> list[tuple[int, Tensor, Layout]]:
    """The coarsest maps, last. A segmentation's last maps only repeat its output, as Seg-Grad-CAM's authors found."""
    inner = [found for found in maps if not convolutions or found[0] < convolutions[-1]]
    return sorted(inner, key=lambda found: -found[2].as_map(found[1])[0, 0].numel())


def _after_a_module(function: str, number: int, returned: dict[str, set[int]]) -> str:
    earlier = [(step, name) for name, steps in returned.items() for step in steps if step < number]
    return f"the call of {function} after {max(earlier)[1]}" if earlier else f"the call of {function}"


def _axes(name: str, arguments: tuple[Any, ...], result: Tensor, known: dict[int, Axes], images: Tensor) -> Axes:
    """Followed from the last convolution, since a shape alone can't tell channels from rows."""
    rank = result.ndim - 2
    if name in (f"conv{rank}d", f"conv_transpose{rank}d"):
        return tuple(range(1, result.ndim))
    source = next((value for value in arguments if isinstance(value, Tensor) and id(value) in known), None)
    if source is not None:
        axes = known[id(source)]
        ours, theirs = (list(zip(values.shape, values.stride(), strict=True)) for values in (result, source))
        is_view = result.data_ptr() == source.data_ptr() and sorted(ours[1:]) == sorted(theirs[1:])
        if is_view and len(set(ours[1:])) == rank + 1:  # a permutation, whose axes can be told apart
            return tuple(ours.index(theirs[axis], 1) for axis in axes)
        if (
            "pool" in name
            or name == "interpolate"
            or all(result.shape[axis] == source.shape[axis] for axis in axes[1:])
        ):
            return axes
    height, width = images.shape[-2:]
    for axes in (CHANNELS_FIRST, CHANNELS_LAST) if known and rank == 2 else ():
        if abs(result.shape[axes[1]] * width - result.shape[axes[2]] * height) < max(height, width):
            return axes
    return ()


def _grid(tokens: Tensor, images: Tensor) -> tuple[int, int]:
    height, width = images.shape[-2:]
    rows = math.isqrt(tokens.shape[1] * height // width)
    return rows, rows * width // height
