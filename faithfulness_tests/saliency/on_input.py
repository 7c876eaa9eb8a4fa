"""A mask as it lies on the input."""

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.saliency.places import Places


def mean_row(mask: Mask, rows_read: Tensor) -> tuple[Tensor, Tensor]:
    """The weights [N, cells] over the rows that reach the output, and which cells those rows may see."""
    # A row counts for all samples that read any, since a gradient may be zero by chance. Padding is never read.
    rows = rows_read.any(0) if len(mask.visible) == 1 and rows_read.any() else rows_read
    rows = rows.expand(len(mask.values), -1)
    rows = torch.where(rows.any(1, keepdim=True), rows, True)[..., None]
    return (mask.values * rows).sum(1) / rows.sum(1), (mask.visible & rows).any(1)


def on_input(mask: Mask, places: Places, rows_read: Tensor, shape: torch.Size) -> Tensor:
    """The mask as [N, steps, h, w] over an input of that shape, or as [N, places] along one of its axes."""
    if mask.grid:
        return mask.over(shape[1] if len(shape) > 4 else 1).values.unflatten(2, mask.grid)
    weights = mean_row(mask, rows_read)[0][:, places.first :]
    if not places.grid:
        return weights
    return weights.view(-1, 1, *places.grid).expand(-1, shape[1] if len(shape) > 4 else 1, -1, -1)


def enlarged(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(maps, size, mode="area" if maps.shape[-1] > size[-1] else "nearest-exact")
