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
        """The grid counts the places along the input's last two axes. A line has none."""
        return (self.sides[-2], self.sides[-1]) if len(self.axes) > 1 else None

    @property
    def depth(self) -> int:
        """Only a grid over a volume has a depth. That of any other is 0."""
        return self.sides[0] if len(self.axes) == 3 and self.axes[0] + 1 == self.axes[1] else 0

    @property
    def has_frames(self) -> bool:
        return len(self.axes) == 3 and not self.depth

    def laid_out(self, values: Tensor) -> Tensor:
        """Turn [..., cells] into [..., *sides]. A place without a cell gets 0, and a class token is left out."""
        if self.cells:
            values = F.pad(values, (0, 1))[..., list(self.cells)]
        return values.unflatten(-1, self.sides)

    def in_own_order(self) -> "Places":
        """Put the cells in rising order, as someone who draws the mask would read it."""
        rising = iter(sorted(cell for cell in self.cells if cell != NO_CELL))
        return replace(self, cells=tuple(cell if cell == NO_CELL else next(rising) for cell in self.cells))


def traced_places(origin: Origin, shape: Sequence[int]) -> Places | None:
    """Find the places from an origin's planes [cells], for an input of that shape.

    Return None unless the cells cover a line or a grid, each place once.
    """
    lines = {axis: origin[axis] for axis in sorted(origin) if axis > SAMPLE and len(_levels(origin[axis])) > 1}
    axes = tuple(lines)
    rank = len(shape)
    image_axes = (rank - 2, rank - 1)
    volume_axes = (rank - 3, *image_axes)
    video_axes = (1, *image_axes)
    if len(axes) != 1 and axes not in (image_axes, volume_axes, video_axes):
        return None

    planes = torch.stack(list(lines.values()))
    located = planes.isfinite().all(0).nonzero()[:, 0]
    levels: list[Tensor] = []  # the distinct coordinates along each axis
    numbers = torch.zeros_like(located)  # each located cell's place, counted in the input's order
    for plane in planes:
        axis_levels, positions = plane[located].unique(return_inverse=True)
        levels.append(axis_levels)
        numbers = numbers * len(axis_levels) + positions
    sides = tuple(map(len, levels))
    if not len(located) or not len(located) == len(numbers.unique()) == math.prod(sides):
        return None

    cells = located[numbers.argsort()].tolist()
    count = planes.shape[1]
    if len(axes) == 1 and not levels[0][0] % 1 and levels[0].diff().eq(1).all():  # steps, though perhaps not all
        first = int(levels[0][0])
        side = shape[axes[0]]
        sides = (side,)
        is_padded = count == side and cells == list(range(first, first + len(cells)))
        cells = list(range(side)) if is_padded else ([NO_CELL] * first + cells + [NO_CELL] * side)[:side]
    elif not all(_cover(axis_levels, shape[axis]) for axis, axis_levels in zip(axes, levels, strict=True)):
        return None
    is_in_order = cells == list(range(count))
    return Places(axes, sides, () if is_in_order else tuple(cells))


def with_tokens_hidden(mask: Mask, places: Places | None, special: Tensor | None) -> Mask:
    """Cells that are no place, and the places that are `special` [N, L], then keep their weights under any control."""
    if mask.grid or not places:
        return mask
    count = mask.values.shape[2]
    device = mask.values.device
    kept = torch.zeros(1, math.prod(places.sides), dtype=torch.bool, device=device)
    if special is not None and places.axes == (1,) and special.shape[1] == places.sides[0]:
        kept = special
    hidden = torch.ones(len(kept), count + 1, dtype=torch.bool, device=device)  # NO_CELL writes to the last
    hidden[:, list(places.cells or range(count))] = kept
    return mask.hiding(hidden[:, :count])


def mean_row(mask: Mask, rows_read: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean weights [N, cells] of the rows that reach the output, and which cells those rows may see."""
    # A row counts for all samples that read any, since a gradient may be zero by chance. Padding is never read.
    rows = rows_read.any(0) if len(mask.visible) == 1 and rows_read.any() else rows_read
    rows = rows.expand(len(mask.values), -1)
    rows = torch.where(rows.any(1, keepdim=True), rows, True)[..., None]
    return (mask.values * rows).sum(1) / rows.sum(1), (mask.visible & rows).any(1)


def on_input(mask: Mask, places: Places, rows_read: Tensor, shape: Sequence[int]) -> Tensor:
    """Lay the mask over an input of that shape as [N, frames or depth, h, w], or along one axis as [N, places]."""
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
    """Turn one sample's `on_input` into a weight per place, or None if it lies along other axes than the features."""
    shape = cut.values.shape
    if places.depth:
        weights = resized(weights, shape[-3:])
    elif places.grid:
        leading = (len(weights), *[1] * (len(shape) - 3))[: len(shape) - 2]
        weights = resized(weights, shape[-2:]).reshape(*leading, *shape[-2:])
    else:
        axis = places.axes[0]
        weights = resized(weights, [shape[axis - 1]]).reshape(-1, *[1] * (len(shape) - axis))
    is_along = any(cut.ids.shape[axis - 1] > 1 for axis in places.axes)
    return cut.gathered(weights) if is_along or cut.count < 2 else None


def _levels(plane: Tensor) -> Tensor:
    return plane[plane.isfinite()].unique()


def _cover(levels: Tensor, side: int) -> bool:
    """Tell whether the levels span the side evenly. A map is stretched over the input, which misplaces a crop's."""
    even = (torch.arange(len(levels)) + 0.5) * side / len(levels) - 0.5
    gaps = [(levels - even).abs().max(), levels[0], side - 1 - levels[-1]]
    return bool(max(gaps) <= side * max(1 / len(levels), DRIFT))
