"""One form for every mask, and the controls that stand in for a learned one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput


@dataclass(frozen=True)
class Mask:
    """Rows of weights [N, rows, cells].

    A mask over a `grid` has a row per frame or channel. Any other has a row per step and head, or just one.
    """

    values: Tensor
    visible: Tensor  # bool [N or 1, rows, cells]: what each row may weigh; not all, if the mask is causal
    grid: tuple[int, int] | None = None
    growing: bool = False  # step k gave only k + 1 weights

    def holding(self, values: Tensor) -> "Mask":
        return replace(self, values=values)

    @property
    def sums_to_one(self) -> bool:
        return bool(((self.values.sum(2) - 1).abs() < 1e-3).all())

    def merged(self) -> "Mask":
        """The mean of its rows. A mask over a grid stays as it is."""
        return self if self.grid else Mask(self.values.mean(1, keepdim=True), self.visible.any(1, keepdim=True))

    def over(self, frames: int) -> "Mask":
        """As `merged`, but a mask over a grid gets one row for each of so many frames."""
        rows = self.values.shape[1]
        if not self.grid or rows == frames:
            return self.merged()
        values = self.values.unflatten(1, (1 if rows % frames else frames, -1)).mean(2).expand(-1, frames, -1)
        return Mask(values, torch.ones_like(values[:1], dtype=torch.bool), self.grid)

    def like(self, other: "Mask") -> "Mask":
        """This mask in the form that another model's site gives."""
        rows = other.values.shape[1]
        values = self.values if self.values.shape[1] == rows else self.over(rows).values.expand(-1, rows, -1)
        if self.grid and other.grid and self.grid != other.grid:
            values = F.interpolate(values.unflatten(2, self.grid), other.grid, mode="area").flatten(2)
        if values.shape[2] != other.values.shape[2]:
            raise BadInput(f"The model's mask weighs {values.shape[2]} cells, but its twin's {other.values.shape[2]}.")
        return replace(other, values=values * other.visible[:1], visible=other.visible[:1])

    def noise(self, generator: torch.Generator) -> Tensor:
        """Uniform draws for ordering cells: fresh for each row of a mask over a grid, but else shared by all."""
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
