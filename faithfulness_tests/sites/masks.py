"""One form for every mask, and the controls that stand in for a learned one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput


@dataclass(frozen=True)
class Layer:
    """The shape of one part of a mask whose layers differ in size."""

    rows: int
    cells: int
    grid: tuple[int, int] | None


@dataclass
class Accounts:
    """Of making a batch's maps."""

    passes: float = 0  # forward, one for each input that the model ran
    sums: list[list[float]] = field(default_factory=list)  # what each map adds up to, and what it should


@dataclass(frozen=True)
class Mask:
    """Rows of weights [N, rows, cells].

    A mask over a `grid` has a row per frame or channel. Any other has a row per step and head, or just one.
    """

    values: Tensor
    # Bool [N or 1, rows, cells]: the cells that a control may change. Padding, special tokens and what a causal row
    # may not see keep their weights.
    visible: Tensor
    grid: tuple[int, int] | None = None
    growing: bool = False  # step k gave only k + 1 weights
    layers: tuple[Layer, ...] = ()  # only if they differ in size; the narrower rows then end in hidden cells
    sides: tuple[int, ...] = ()  # of the tensor that the site gave, without the batch's, if it gave just one
    in_windows: bool = False  # each row is about its own part of the input
    accounts: Accounts | None = None  # of an explainer

    @classmethod
    def of(cls, values: Tensor, grid: tuple[int, int] | None = None) -> "Mask":
        return cls(values, torch.ones_like(values[:1], dtype=torch.bool), grid)

    @classmethod
    def joined(cls, parts: Sequence["Mask"]) -> "Mask":
        """The masks of several batches, as those of one."""
        if len(parts) == 1:
            return parts[0]
        visible = torch.cat([part.visible.expand_as(part.values) for part in parts])
        visible = visible[:1] if (visible == visible[:1]).all() else visible
        return replace(parts[0], values=torch.cat([part.values for part in parts]), visible=visible)

    def holding(self, values: Tensor) -> "Mask":
        return replace(self, values=values)

    def changed_to(self, values: Tensor) -> "Mask":
        """As `holding`, but hidden cells keep their weights."""
        return self.holding(torch.where(self.visible, values, self.values))

    def of_samples(self, rows: slice) -> "Mask":
        visible = self.visible if len(self.visible) == 1 else self.visible[rows]
        return replace(self, values=self.values[rows], visible=visible)

    def hiding(self, cells: Tensor) -> "Mask":
        """`cells` is bool [N or 1, cells]."""
        return replace(self, visible=self.visible & ~cells[:, None]) if cells.any() else self

    @property
    def movable(self) -> Tensor:
        """The weights of the visible cells, and 0 elsewhere."""
        return self.values * self.visible

    def by_layer(self) -> list["Mask"]:
        """Parts whose rows are alike in size."""
        rows = [layer.rows for layer in self.layers] or [self.values.shape[1]]
        parts = zip(self.layers, self.values.split(rows, 1), self.visible.split(rows, 1), strict=False)
        return [Mask(v[..., : layer.cells], seen[..., : layer.cells], layer.grid) for layer, v, seen in parts] or [self]

    def on_one_grid(self) -> "Mask":
        """Layers over grids of several sizes, as their mean on the finest. Any other mask stays as it is."""
        grids = [layer.grid for layer in self.layers if layer.grid]
        if not grids:
            return self
        finest, parts = max(grids), self.by_layer()
        rows = parts[0].values.shape[1] if len({layer.rows for layer in self.layers}) == 1 else 1
        maps = [F.interpolate(p.over(rows).values.unflatten(2, g), finest) for p, g in zip(parts, grids, strict=True)]
        return Mask.of(torch.stack(maps).mean(0).flatten(2), finest)

    def merged(self) -> "Mask":
        """The mean of its rows. A mask over a grid stays as it is."""
        return self if self.grid else Mask(self.values.mean(1, keepdim=True), self.visible.any(1, keepdim=True))

    def over(self, frames: int) -> "Mask":
        """As `merged`, but a mask over a grid gets one row for each of so many frames."""
        rows = self.values.shape[1]
        if not self.grid or rows == frames:
            return self.merged()
        values = self.values.unflatten(1, (1 if rows % frames else frames, -1)).mean(2).expand(-1, frames, -1)
        return Mask.of(values, self.grid)

    def like(self, other: "Mask") -> "Mask":
        """This mask in the form that another model's site gives."""
        ours, rows = self if self.layers == other.layers else self.on_one_grid(), other.values.shape[1]
        values = ours.values if ours.values.shape[1] == rows else ours.over(rows).values.expand(-1, rows, -1)
        if ours.grid and other.grid and ours.grid != other.grid:
            values = F.interpolate(values.unflatten(2, ours.grid), other.grid, mode="area").flatten(2)
        # Only ours may have a class token.
        if values.shape[2] == other.values.shape[2] + 1 and not ours.visible[..., 0].any():
            values = F.normalize(values[..., 1:], p=1, dim=2)
        if values.shape[2] != other.values.shape[2]:
            raise BadInput(
                f"The model's mask weighs {values.shape[2]} cells, but its twin's {other.values.shape[2]}. Name a "
                "`twin` whose sites weigh the same."
            )
        ahead = (~other.visible & other.visible.any(1, keepdim=True)).any(0, keepdim=True)  # of a causal twin's rows
        return replace(other, values=values * ~ahead)

    def noise(self, generator: torch.Generator) -> Tensor:
        """Uniform draws for ordering cells: fresh for each row of a mask over a grid, but else shared by all."""
        n, rows, cells = self.values.shape
        draws = torch.rand(n, rows if self.grid else 1, cells, generator=generator)
        return draws.to(self.values.device).expand(n, rows, cells)


Control = Callable[[Mask, torch.Generator], Mask]


def is_one(sums: Tensor) -> bool:
    """To within the rounding of weights in bfloat16."""
    return bool(((sums - 1).abs() < 1e-2).all())


def random(mask: Mask, generator: torch.Generator) -> Mask:
    """Uniform on [0, 1), and summing to 1 wherever the learned mask does."""
    values = torch.rand(mask.values.shape, generator=generator).to(mask.values) * mask.visible
    for dimensions in ((2,), (1, 2)):
        if is_one(mask.values.sum(dimensions)):
            left = (1 - (mask.values * ~mask.visible).sum(dimensions, keepdim=True)).clamp_min(0)
            return mask.changed_to(values / values.sum(dimensions, keepdim=True).clamp_min(1e-30) * left)
    return mask.changed_to(values)


def permuted(mask: Mask, generator: torch.Generator) -> Mask:
    """The learned values, shuffled among the cells that each row may see."""
    noise, hidden = mask.noise(generator), ~mask.visible
    if not mask.grid and (hidden == hidden[:, :1]).all():  # one sort then serves every row of an attention
        noise, hidden = noise[:, :1], hidden[:, :1]
    sources = noise.masked_fill(hidden, 2.0).argsort(dim=2, stable=True).expand_as(mask.values)
    targets = hidden.byte().argsort(dim=2, stable=True).expand_as(mask.values)
    return mask.holding(torch.zeros_like(mask.values).scatter(2, targets, mask.values.gather(2, sources)))


def constant(mask: Mask, generator: torch.Generator) -> Mask:
    """Each row's mean."""
    return mask.changed_to(mask.movable.sum(2, keepdim=True) / mask.visible.sum(2, keepdim=True).clamp_min(1))


CONTROLS: dict[str, Control] = {"random": random, "permuted": permuted, "constant": constant}
DRAWS = 5
