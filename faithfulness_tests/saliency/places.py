"""Where in the input a mask's cells lie, as far as the shapes tell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from faithfulness_tests.saliency.masks import Mask

CLASS_TOKENS = (0, 1, 2, 5)  # before an image's patches: none, one, one more for distillation, or four registers more


@dataclass(frozen=True)
class Places:
    grid: tuple[int, int] | None = None  # over the input's last two axes
    axis: int = 1  # of the input, without a grid
    first: int = 0  # the cells before it are class tokens


def places_of(mask: Mask, shape: Sequence[int], weighs_steps: bool) -> Places | None:
    """For an input of that shape. None for a channel gate: only weights that sum to 1 are matched by size alone."""
    cells = mask.values.shape[2]
    if mask.grid:
        return Places(mask.grid) if len(shape) > 2 else None
    if len(shape) < 2:
        return None
    if cells == shape[1] and weighs_steps:
        return Places()
    if not mask.sums_to_one:
        return None
    if len(shape) == 4:
        for first in CLASS_TOKENS:
            height = round(math.sqrt(max(cells - first, 0) * shape[2] / shape[3]))
            if height > 1 and height * round(height * shape[3] / shape[2]) == cells - first:
                return Places((height, (cells - first) // height), first=first)
    if cells == shape[1] + 1 and weighs_steps:
        return Places(first=1)
    return Places(axis=2) if len(shape) == 3 and cells == shape[2] else None
