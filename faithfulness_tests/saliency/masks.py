"""One form for every mask, and the controls that stand in for a learned one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Mask:
    """Rows of weights [N, rows, cells].

    A spatial mask has a row per frame. A temporal one has a row per step and head, or just one, over the frames.
    """

    values: Tensor
    visible: Tensor  # bool [N or 1, rows, cells]: what each row may weigh; not all, if the mask is causal
    grid: tuple[int, int] | None = None  # None for a temporal mask
    growing: bool = False  # step k gave only k + 1 weights

    def holding(self, values: Tensor) -> "Mask":
        return replace(self, values=values)

    def per_frame(self) -> "Mask":
        """A temporal mask as one weight per frame, the mean of its rows. A spatial mask as it is."""
        return self if self.grid else Mask(self.values.mean(1, keepdim=True), self.visible.any(1, keepdim=True))

    def like(self, other: "Mask") -> "Mask":
        """This mask in the form that another model's site gives."""
        values = self.values
        if self.grid and other.grid and self.grid != other.grid:
            values = F.interpolate(values.unflatten(2, self.grid), other.grid, mode="area").flatten(2)
        elif values.shape[1:] != other.values.shape[1:]:
            values = self.per_frame().values.expand(-1, other.values.shape[1], -1)
        return Mask(values * other.visible[:1], other.visible[:1], other.grid, other.growing)

    def noise(self, generator: torch.Generator) -> Tensor:
        """Uniform draws for ordering cells: fresh for each frame, but shared by all rows of a temporal mask."""
        n, rows, cells = self.values.shape
        draws = torch.rand(n, rows if self.grid else 1, cells, generator=generator)
        return draws.to(self.values.device).expand(n, rows, cells)


Control = Callable[[Mask, torch.Generator], Mask]


def random(mask: Mask, generator: torch.Generator) -> Mask:
    """Uniform on [0, 1), and summing to 1 wherever the learned mask does."""
    values = torch.rand(mask.values.shape, generator=generator).to(mask.values) * mask.visible
    for dimensions in ((2,), (1, 2)):
        if ((mask.values.sum(dimensions) - 1).abs() < 1e-3).all():
            return mask.holding(values / values.sum(dimensions, keepdim=True).clamp_min(1e-30))
    return mask.holding(values)


def permuted(mask: Mask, generator: torch.Generator) -> Mask:
    """The learned values, shuffled among the cells that each row may see."""
    hidden = ~mask.visible.expand_as(mask.values)
    sources = mask.noise(generator).masked_fill(hidden, 2.0).argsort(dim=2, stable=True)
    targets = hidden.byte().argsort(dim=2, stable=True)
    return mask.holding(torch.zeros_like(mask.values).scatter(2, targets, mask.values.gather(2, sources)))


def constant(mask: Mask, generator: torch.Generator) -> Mask:
    """Each row's mean."""
    return mask.holding(mask.values.sum(2, keepdim=True) / mask.visible.sum(2, keepdim=True) * mask.visible)


CONTROLS: dict[str, Control] = {"random": random, "permuted": permuted, "constant": constant}
DRAWS = 5
