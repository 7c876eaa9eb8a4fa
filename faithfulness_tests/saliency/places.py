"""Where in the input a mask's cells lie, as far as the shapes tell, and the mask as it lies there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import resized
from faithfulness_tests.features.features import Cut
from faithfulness_tests.saliency.masks import Mask

CLASS_TOKENS = (0, 1, 2, 5)  # before an image's patches: none, one, one more for distillation, or four registers more


@dataclass(frozen=True)
class Places:
    grid: tuple[int, int] | None = None  # over the input's last two axes
    axis: int = 1  # of the input, without a grid
    first: int = 0  # the cells before it are class tokens
    depth: int = 0  # of a grid over a volume


def places_of(mask: Mask, shape: Sequence[int], weighs_steps: bool, axes: int = 0) -> Places | None:
    """For an input of that shape, whose last so many `axes` are known to be those of time or space.

    None for a channel gate: only weights that sum to 1 are matched by size alone.
    """
    cells = mask.values.shape[2]
    if axes == 3:
        is_volume = len(mask.sides) >= 3 and min(mask.sides[-3:]) > 1 and not mask.layers
        return Places((mask.sides[-2], mask.sides[-1]), depth=mask.sides[-3]) if is_volume else None
    if axes == 1:
        return _along_time(mask, shape)
    if mask.grid:
        return Places(mask.grid) if len(shape) > 2 else None
    if len(shape) < 2 or mask.layers or mask.in_windows:
        return None
    if cells == shape[1] and weighs_steps:
        return Places()
    if not mask.sums_to_one:
        return None
    after_a_token = Places(first=1) if cells == shape[1] + 1 and weighs_steps else None
    if len(shape) == 4 or (len(shape) == 5 and not after_a_token):
        for first in CLASS_TOKENS:
            height = round(math.sqrt(max(cells - first, 0) * shape[-2] / shape[-1]))
            if height > 1 and height * round(height * shape[-1] / shape[-2]) == cells - first:
                return Places((height, (cells - first) // height), first=first)
    return after_a_token or (Places(axis=2) if len(shape) == 3 and cells == shape[2] else None)


def _along_time(mask: Mask, shape: Sequence[int]) -> Places | None:
    """A cell may stand for a stretch. A gate over channels has them before its last axis, or has no other."""
    cells, steps = mask.values.shape[2], shape[-1]
    if mask.layers or mask.in_windows or cells > steps + 1 or (cells != steps and cells in shape[1:-1]):
        return None
    if cells != steps and not mask.sums_to_one and not (len(mask.sides) > 1 and mask.sides[-1] == cells):
        return None
    is_self_attention = mask.values.shape[1] % cells == 0
    has_token = cells > steps or (is_self_attention and steps % cells > 0 and steps % (cells - 1) == 0)
    return Places(axis=len(shape) - 1, first=int(has_token))


def with_tokens_hidden(mask: Mask, places: Places | None, special: Tensor | None) -> Mask:
    """Class tokens, and the places that are `special` [N, L], then keep their weights under any control."""
    if mask.grid or not places:
        return mask
    cells = torch.arange(mask.values.shape[2], device=mask.values.device)[None]
    hidden = cells < places.first
    if special is not None and not places.grid and special.shape[1] == cells.shape[1] - places.first:
        hidden = hidden | F.pad(special, (places.first, 0))
    return mask.hiding(hidden)


def mean_row(mask: Mask, rows_read: Tensor) -> tuple[Tensor, Tensor]:
    """The weights [N, cells] over the rows that reach the output, and which cells those rows may see."""
    # A row counts for all samples that read any, since a gradient may be zero by chance. Padding is never read.
    rows = rows_read.any(0) if len(mask.visible) == 1 and rows_read.any() else rows_read
    rows = rows.expand(len(mask.values), -1)
    rows = torch.where(rows.any(1, keepdim=True), rows, True)[..., None]
    return (mask.values * rows).sum(1) / rows.sum(1), (mask.visible & rows).any(1)


def on_input(mask: Mask, places: Places, rows_read: Tensor, shape: Sequence[int]) -> Tensor:
    """The mask as [N, steps or depth, h, w] over an input of that shape, or as [N, cells] along one of its axes."""
    if places.depth and places.grid:
        return mask.values.reshape(len(mask.values), -1, places.depth, *places.grid).mean(1)
    if mask.grid:
        return mask.over(shape[1] if len(shape) > 4 else 1).values.unflatten(2, mask.grid)
    weights = mean_row(mask, rows_read)[0][:, places.first :]
    if not places.grid:
        return weights
    return weights.view(-1, 1, *places.grid).expand(-1, shape[1] if len(shape) > 4 else 1, -1, -1)


def on_features(cut: Cut, places: Places, weights: Tensor) -> Tensor | None:
    """From one sample's `on_input` to a weight per place. None if it lies along other axes than the features do."""
    shape = cut.values.shape
    if places.depth:
        weights = resized(weights, shape[-3:])
    elif places.grid:
        leading = (len(weights), *[1] * (len(shape) - 3))[: len(shape) - 2]
        weights = resized(weights, shape[-2:]).reshape(*leading, *shape[-2:])
    else:
        weights = resized(weights, shape[places.axis - 1 :][:1]).reshape(-1, *[1] * (len(shape) - places.axis))
    sides = zip(reversed(weights.shape), reversed(cut.ids.shape), strict=False)
    return cut.gathered(weights) if any(min(pair) > 1 for pair in sides) or cut.count < 2 else None
