"""Where in the input a mask's cells lie, and the mask as it lies there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import resized
from faithfulness_tests.features.features import Cut
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.sites.tracing.origins import SAMPLE, Origin

NO_CELL = -1
DRIFT = 0.1  # of a side: how far a cell may lie from where an even spacing would put it, if that is over one cell


@dataclass(frozen=True)
class Places:
    axes: tuple[int, ...]  # of the input, with the batch's as 0
    sides: tuple[int, ...]  # places along each
    cells: tuple[int, ...] = ()  # at each place, in the input's order, if that isn't all of them in their own

    @property
    def grid(self) -> tuple[int, int] | None:
        """Over the input's last two axes."""
        return (self.sides[-2], self.sides[-1]) if len(self.axes) > 1 else None

    @property
    def depth(self) -> int:
        """Of a grid over a volume."""
        return self.sides[0] if len(self.axes) == 3 and self.axes[0] + 1 == self.axes[1] else 0

    @property
    def has_frames(self) -> bool:
        return len(self.axes) == 3 and not self.depth

    def laid_out(self, values: Tensor) -> Tensor:
        """From [..., cells] to [..., *sides]. A place without a cell gets 0, and a class token is left out."""
        if self.cells:
            values = F.pad(values, (0, 1))[..., list(self.cells)]
        return values.unflatten(-1, self.sides)

    def in_own_order(self) -> "Places":
        """As someone who draws the mask would read it."""
        rising = iter(sorted(cell for cell in self.cells if cell != NO_CELL))
        return replace(self, cells=tuple(cell if cell == NO_CELL else next(rising) for cell in self.cells))


def traced_places(origin: Origin, shape: Sequence[int]) -> Places | None:
    """From planes [cells], for an input of that shape. The cells must cover a line or a grid, each place once."""
    lines = {axis: origin[axis] for axis in sorted(origin) if axis > SAMPLE and len(_levels(origin[axis])) > 1}
    axes, rank = tuple(lines), len(shape)
    if len(axes) != 1 and axes not in (*(tuple(range(rank - k, rank)) for k in (2, 3)), (1, rank - 2, rank - 1)):
        return None
    planes = torch.stack(list(lines.values()))
    located = planes.isfinite().all(0).nonzero()[:, 0]
    levels, ranks = zip(*(plane[located].unique(return_inverse=True) for plane in planes), strict=True)
    sides, numbers = tuple(map(len, levels)), torch.zeros_like(located)
    for side, own in zip(sides, ranks, strict=True):
        numbers = numbers * side + own
    if not len(located) or not len(located) == len(numbers.unique()) == math.prod(sides):
        return None
    cells, count = located[numbers.argsort()].tolist(), planes.shape[1]
    if len(axes) == 1 and not levels[0][0] % 1 and levels[0].diff().eq(1).all():  # steps, though perhaps not all
        first, side = int(levels[0][0]), shape[axes[0]]
        is_padded = count == side and cells == list(range(first, first + len(cells)))
        sides, cells = (side,), [*range(side)] if is_padded else ([NO_CELL] * first + cells + [NO_CELL] * side)[:side]
    elif not all(_cover(own, shape[axis]) for axis, own in zip(axes, levels, strict=True)):
        return None
    return Places(axes, sides, () if cells == list(range(count)) else tuple(cells))


def with_tokens_hidden(mask: Mask, places: Places | None, special: Tensor | None) -> Mask:
    """Cells that are no place, and the places that are `special` [N, L], then keep their weights under any control."""
    if mask.grid or not places:
        return mask
    count, device = mask.values.shape[2], mask.values.device
    kept = torch.zeros(1, math.prod(places.sides), dtype=torch.bool, device=device)
    if special is not None and places.axes == (1,) and special.shape[1] == places.sides[0]:
        kept = special
    hidden = torch.ones(len(kept), count + 1, dtype=torch.bool, device=device)  # NO_CELL writes to the last
    hidden[:, list(places.cells or range(count))] = kept
    return mask.hiding(hidden[:, :count])


def mean_row(mask: Mask, rows_read: Tensor) -> tuple[Tensor, Tensor]:
    """The weights [N, cells] over the rows that reach the output, and which cells those rows may see."""
    # A row counts for all samples that read any, since a gradient may be zero by chance. Padding is never read.
    rows = rows_read.any(0) if len(mask.visible) == 1 and rows_read.any() else rows_read
    rows = rows.expand(len(mask.values), -1)
    rows = torch.where(rows.any(1, keepdim=True), rows, True)[..., None]
    return (mask.values * rows).sum(1) / rows.sum(1), (mask.visible & rows).any(1)


def on_input(mask: Mask, places: Places, rows_read: Tensor, shape: Sequence[int]) -> Tensor:
    """The mask as [N, frames or depth, h, w] over an input of that shape, or as [N, places] along one of its axes."""
    frames = shape[1] if len(shape) > 4 else 1
    if mask.grid and places.depth:
        return mask.values.reshape(len(mask.values), -1, *places.sides).mean(1)
    if mask.grid:
        return mask.over(frames).values.unflatten(2, mask.grid)
    weights = places.laid_out(mean_row(mask, rows_read)[0])
    if places.has_frames:
        return resized(weights.movedim(1, -1), [frames]).movedim(-1, 1)
    return weights[:, None].expand(-1, frames, -1, -1) if len(places.axes) == 2 else weights


def on_features(cut: Cut, places: Places, weights: Tensor) -> Tensor | None:
    """From one sample's `on_input` to a weight per place. None if it lies along other axes than the features do."""
    shape, axis = cut.values.shape, places.axes[0]
    if places.depth:
        weights = resized(weights, shape[-3:])
    elif places.grid:
        leading = (len(weights), *[1] * (len(shape) - 3))[: len(shape) - 2]
        weights = resized(weights, shape[-2:]).reshape(*leading, *shape[-2:])
    else:
        weights = resized(weights, [shape[axis - 1]]).reshape(-1, *[1] * (len(shape) - axis))
    is_along = any(cut.ids.shape[each - 1] > 1 for each in places.axes)
    return cut.gathered(weights) if is_along or cut.count < 2 else None


def _levels(plane: Tensor) -> Tensor:
    return plane[plane.isfinite()].unique()


def _cover(levels: Tensor, side: int) -> bool:
    """A map is stretched over the whole input, which would misplace that of a crop."""
    even = (torch.arange(len(levels)) + 0.5) * side / len(levels) - 0.5
    gaps = [(levels - even).abs().max(), levels[0], side - 1 - levels[-1]]
    return bool(max(gaps) <= side * max(1 / len(levels), DRIFT))
