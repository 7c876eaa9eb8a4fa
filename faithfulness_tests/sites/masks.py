"""One form for every mask, and the controls that stand in for a learned one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput


@dataclass(frozen=True)
class Layer:
    """A mask whose layers differ in size keeps the shape of each part in one of these."""

    rows: int
    cells: int
    grid: tuple[int, int] | None


@dataclass
class Accounts:
    """An explainer records here what a batch's maps cost, and what they add up to."""

    passes: float = 0  # forward, one for each input that the model ran
    sums: list[list[float]] = field(default_factory=list)  # what each map adds up to, and what it should


@dataclass(frozen=True)
class Mask:
    """A mask holds rows of weights [N, rows, cells].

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
        """Join the masks of several batches into that of one."""
        if len(parts) == 1:
            return parts[0]
        visible = torch.cat([part.visible.expand_as(part.values) for part in parts])
        if (visible == visible[:1]).all():
            visible = visible[:1]
        return replace(parts[0], values=torch.cat([part.values for part in parts]), visible=visible)

    def holding(self, values: Tensor) -> "Mask":
        return replace(self, values=values)

    def changed_to(self, values: Tensor) -> "Mask":
        """Return this mask with `values` in its visible cells. Hidden cells keep their weights."""
        return self.holding(torch.where(self.visible, values, self.values))

    def of_samples(self, rows: slice) -> "Mask":
        visible = self.visible if len(self.visible) == 1 else self.visible[rows]
        return replace(self, values=self.values[rows], visible=visible)

    def hiding(self, cells: Tensor) -> "Mask":
        """Return this mask with `cells` hidden too. They are bool [N or 1, cells]."""
        return replace(self, visible=self.visible & ~cells[:, None]) if cells.any() else self

    @property
    def movable(self) -> Tensor:
        """These are the weights of the visible cells, with 0 elsewhere."""
        return self.values * self.visible

    def by_layer(self) -> list["Mask"]:
        """Split the mask into parts whose rows are alike in size."""
        if not self.layers:
            return [self]
        rows = [layer.rows for layer in self.layers]
        parts = zip(self.layers, self.values.split(rows, 1), self.visible.split(rows, 1), strict=False)
        return [
            Mask(values[..., : layer.cells], visible[..., : layer.cells], layer.grid)
            for layer, values, visible in parts
        ]

    def on_one_grid(self) -> "Mask":
        """Average layers over grids of several sizes on the finest grid. Any other mask stays as it is."""
        grids = [layer.grid for layer in self.layers if layer.grid]
        if not grids:
            return self
        finest = max(grids)
        parts = self.by_layer()
        have_equal_rows = len({layer.rows for layer in self.layers}) == 1
        rows = parts[0].values.shape[1] if have_equal_rows else 1
        maps = [
            F.interpolate(part.over(rows).values.unflatten(2, grid), finest)
            for part, grid in zip(parts, grids, strict=True)
        ]
        return Mask.of(torch.stack(maps).mean(0).flatten(2), finest)

    def merged(self) -> "Mask":
        """Average the rows into one. A mask over a grid stays as it is."""
        if self.grid:
            return self
        return Mask(self.values.mean(1, keepdim=True), self.visible.any(1, keepdim=True))

    def over(self, frames: int) -> "Mask":
        """Give a mask over a grid one row for each of so many frames. Any other mask is `merged`."""
        rows = self.values.shape[1]
        if not self.grid or rows == frames:
            return self.merged()
        groups = 1 if rows % frames else frames
        values = self.values.unflatten(1, (groups, -1)).mean(2).expand(-1, frames, -1)
        return Mask.of(values, self.grid)

    def like(self, other: "Mask") -> "Mask":
        """Return this mask in the form that another model's site gives."""
        ours = self if self.layers == other.layers else self.on_one_grid()
        rows = other.values.shape[1]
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
        # A causal twin's rows get no weight for what lies ahead of them.
        ahead = (~other.visible & other.visible.any(1, keepdim=True)).any(0, keepdim=True)
        return replace(other, values=values * ~ahead)

    def noise(self, generator: torch.Generator) -> Tensor:
        """Draw uniform numbers for ordering cells. Over a grid each row has its own, and otherwise all share them."""
        n, rows, cells = self.values.shape
        draws = torch.rand(n, rows if self.grid else 1, cells, generator=generator)
        return draws.to(self.values.device).expand(n, rows, cells)


Control = Callable[[Mask, torch.Generator], Mask]


def is_one(sums: Tensor) -> bool:
    """Tell whether all the sums are 1, to within the rounding of weights in bfloat16."""
    return bool(((sums - 1).abs() < 1e-2).all())


def random(mask: Mask, generator: torch.Generator) -> Mask:
    """Draw weights that are uniform on [0, 1), and make them sum to 1 wherever the learned mask does."""
    values = torch.rand(mask.values.shape, generator=generator).to(mask.values) * mask.visible
    for dimensions in ((2,), (1, 2)):
        if is_one(mask.values.sum(dimensions)):
            hidden_weight = (mask.values * ~mask.visible).sum(dimensions, keepdim=True)
            weight_left = (1 - hidden_weight).clamp_min(0)
            drawn_weight = values.sum(dimensions, keepdim=True).clamp_min(1e-30)
            return mask.changed_to(values / drawn_weight * weight_left)
    return mask.changed_to(values)


def permuted(mask: Mask, generator: torch.Generator) -> Mask:
    """Shuffle the learned values among the cells that each row may see."""
    noise = mask.noise(generator)
    hidden = ~mask.visible
    if not mask.grid and (hidden == hidden[:, :1]).all():  # one sort then serves every row of an attention
        noise = noise[:, :1]
        hidden = hidden[:, :1]
    sources = noise.masked_fill(hidden, 2.0).argsort(dim=2, stable=True).expand_as(mask.values)
    targets = hidden.byte().argsort(dim=2, stable=True).expand_as(mask.values)
    return mask.holding(torch.zeros_like(mask.values).scatter(2, targets, mask.values.gather(2, sources)))


def constant(mask: Mask, generator: torch.Generator) -> Mask:
    """Give every visible cell its row's mean."""
    return mask.changed_to(mask.movable.sum(2, keepdim=True) / mask.visible.sum(2, keepdim=True).clamp_min(1))


CONTROLS: dict[str, Control] = {"random": random, "permuted": permuted, "constant": constant}
DRAWS = 5
