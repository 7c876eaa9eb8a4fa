"""From the tensors that a site gives in one pass to a mask, and back."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.sites.calls import Weights
from faithfulness_tests.sites.masks import Layer, Mask

SHAPES = {
    "spatial": "[N, ..., h, w] or [N·T, ..., h, w] once, or [N, ..., h, w] once per frame",
    "temporal": "[N, T], [N, T, T] or [N, heads, T, T] once; [N, T] once per step; or [N] or [N, 1] once per frame",
}
ANY_OTHER = "[N, ..., cells]"


def as_mask(kind: str, calls: Sequence[Weights], count: int, frames: int) -> Mask | None:
    """Join a site's calls into the mask of `count` samples. Return None if the shapes fit no mask of that name."""
    if kind == "temporal" and not all(call.is_attention for call in calls):
        return _temporal(calls, count, frames)
    if count > 1 and not all(call.splits_among(count) for call in calls):
        return None
    layers = [_layer(kind, call, count) for call in calls]
    if not all(layers):
        return None
    known = tuple(layer for layer in layers if layer)
    in_windows = any(call.is_attention and call.values.ndim > 3 and len(call.values) != count for call in calls)
    if len({(layer.cells, layer.grid) for layer in known}) > 1:
        return replace(_uneven(calls, known, count), in_windows=in_windows)
    cells = known[0].cells
    if known[0].grid:
        return Mask.of(_joined([call.values for call in calls], count, cells).float(), known[0].grid)
    if cells <= 1 and not calls[0].is_attention:
        cells = len(calls)  # each call gives one weight
    return replace(_rows(calls, count, cells), in_windows=in_windows)


def as_stream(mask: Mask) -> Tensor:
    """Flatten a mask to [N, values], in the order in which the site's calls take them."""
    if mask.growing:
        return mask.values[:, torch.ones_like(mask.visible[0]).tril()]
    if mask.layers:
        return torch.cat([layer.values.flatten(1) for layer in mask.by_layer()], 1)
    return mask.values.flatten(1)


def _layer(kind: str, call: Weights, count: int) -> Layer | None:
    shape = call.values.shape
    grid = None
    if call.is_attention:
        cells = shape[-1]
    elif kind == "spatial":
        fewest_axes = 3 if count > 1 else 2
        if len(shape) < fewest_axes:
            return None
        cells = shape[-2] * shape[-1]
        grid = (shape[-2], shape[-1])
    else:
        sample_sides = (shape[0] // count, *shape[1:]) if shape else ()
        long_sides = [side for side in sample_sides if side > 1]
        cells = long_sides[-1] if long_sides else 1
    if not cells:
        return None
    rows = call.values.numel() // count // cells
    return Layer(rows, cells, grid)


def _uneven(calls: Sequence[Weights], layers: tuple[Layer, ...], count: int) -> Mask:
    widest = max(layer.cells for layer in layers)
    values: list[Tensor] = []
    visible: list[Tensor] = []
    for call, layer in zip(calls, layers, strict=True):
        padding = (0, widest - layer.cells)
        values.append(F.pad(call.values.reshape(count, -1, layer.cells).float(), padding))
        visible.append(F.pad(_allowed(call).reshape(count, -1, layer.cells), padding))
    return Mask(torch.cat(values, 1), torch.cat(visible, 1), layers=layers)


def _temporal(calls: Sequence[Weights], count: int, frames: int) -> Mask | None:
    shapes = [_squeezed(call.values.shape) for call in calls]
    if count == 1:  # a model that takes one sequence at a time may have no axis for the batch
        shapes = [shape if shape[:1] == (1,) else (1, *shape) for shape in shapes]
    if frames > 1 and shapes == [_squeezed((count, step + 1)) for step in range(frames)]:
        rows = [F.pad(call.values.reshape(count, -1), (0, frames - step)) for step, call in enumerate(calls, 1)]
        return replace(_rows([Weights(row) for row in rows], count, frames), growing=True)

    def is_rows(shape: tuple[int, ...]) -> bool:
        if shape[:1] != (count,):
            return False
        if frames == 1:
            return len(shape) <= 2
        return 2 <= len(shape) <= 4 and shape[-1] == frames and (len(shape) == 2 or shape[-2] in (1, frames))

    is_a_weight_per_frame = shapes in ([(count,)] * frames, [(count * frames,)])
    if is_a_weight_per_frame or all(map(is_rows, shapes)):
        return _rows(calls, count, frames)
    return None


def _rows(calls: Sequence[Weights], count: int, cells: int) -> Mask:
    values = _joined([call.values for call in calls], count, cells).float()
    if all(call.allowed is None for call in calls):
        return Mask(values, _causal_or_all(values))
    return Mask(values, _joined([_allowed(call) for call in calls], count, cells))


def _allowed(call: Weights) -> Tensor:
    return torch.ones_like(call.values, dtype=torch.bool) if call.allowed is None else call.allowed


def _joined(parts: list[Tensor], count: int, cells: int) -> Tensor:
    return torch.cat([part.reshape(count, -1) for part in parts], dim=1).view(count, -1, cells)


def _causal_or_all(values: Tensor) -> Tensor:
    """A mask is causal if no step gives any weight to a later frame, or else none to an earlier one."""
    rows, frames = values.shape[1:]
    everything = torch.ones_like(values[:1], dtype=torch.bool)
    if rows % frames == 0:
        square = everything[0, :frames]
        for triangle in (square.tril(), square.triu()):
            if not values.unflatten(1, (-1, frames)).masked_fill(triangle, 0).any():
                return triangle.repeat(rows // frames, 1)[None]
    return everything


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Drop the trailing ones that a mask has for broadcasting."""
    shape = tuple(shape)
    while len(shape) > 1 and shape[-1] == 1:
        shape = shape[:-1]
    return shape
