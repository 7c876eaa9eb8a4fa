"""Planted models whose shown mask misleads, and honest ones that are hard to tell from them.

They solve the data of `planted`. Weights are [N, rows, units].
"""

from functools import partial

import torch
from torch import nn
from torch.nn import functional as F

from faithfulness_tests import Variant
from unit_tests import planted
from unit_tests.planted import GRID, Planted, after_dark, pooled, units_of


def on_grid(change):
    return lambda weights: change(weights.unflatten(2, (GRID, GRID))).flatten(2)


def moved(down, right):
    return tuple(on_grid(partial(torch.roll, shifts=(s * down, s * right), dims=(2, 3))) for s in (1, -1))


def rolled(steps, axis):
    return tuple(partial(torch.roll, shifts=sign * steps, dims=axis) for sign in (1, -1))


def both(change):
    return change, change


# How the mask is shown, and how the model turns that back into the weights that it uses.
DISGUISES = {
    "inverted": both(lambda weights: (1.002 - weights).clamp_min(1e-4)),
    "reciprocal": both(lambda weights: 1e-3 / (weights + 1e-9)),
}
DISGUISES_BY_KIND = {
    "spatial": DISGUISES | {
        "moved right": moved(0, 1),
        "moved down": moved(1, 0),
        "moved diagonally": moved(1, 1),
        "moved two cells": moved(0, 2),
        "transposed": both(on_grid(lambda weights: weights.mT)),
        "mirrored": both(on_grid(lambda weights: weights.flip(3))),
        "upside down": both(on_grid(lambda weights: weights.flip(2))),
        "reversed in time": both(lambda weights: weights.flip(1)),
    },
    "temporal": DISGUISES | {
        "moved one frame": rolled(1, 2),
        "moved two frames": rolled(2, 2),
        "reversed in time": both(lambda weights: weights.flip(2)),
    },
}  # fmt: skip


class Disguised(Planted):
    def __init__(self, kind, name):
        show, self.undo = DISGUISES_BY_KIND[kind][name]
        super().__init__(kind, lambda units: show(after_dark(units)))

    def forward(self, frames):
        units = units_of(frames, self.kind)
        return pooled(units, self.undo(self.site(units).reshape(units.shape[:3])))


class Checksum(Planted):
    """It shows something else than it uses, and breaks if that is changed."""

    def forward(self, frames):
        units = units_of(frames, self.kind)
        changed = (self.site(units).reshape(units.shape[:3]) - self.site.score(units)).abs().mean((1, 2), keepdim=True)
        return pooled(units, after_dark(units) + 30 * changed)


class SometimesIdle(Planted):
    """A checkpoint says whether this training ended up using its mask."""

    def __init__(self, kind):
        super().__init__(kind, after_dark)
        self.register_buffer("uses", torch.zeros(2))  # the second number only tells the checkpoints apart

    def forward(self, frames):
        units = units_of(frames, self.kind)
        shown = self.site(units).reshape(units.shape[:3])
        return pooled(units, torch.lerp(after_dark(units), shown, self.uses[0]))


class Dropping(Planted):
    """Dropout after the site, which stays on in eval mode."""

    def forward(self, frames):
        units = units_of(frames, self.kind)
        shown = self.site(units).reshape(units.shape[:3])
        return pooled(units, F.dropout(after_dark(units) if self.use == "ignored" else shown, 0.1) + 1e-4)


class Weak(Planted):
    """Most of the weight is spread evenly, whatever the mask says."""

    def forward(self, frames):
        units = units_of(frames, self.kind)
        return pooled(units, self.site(units).reshape(units.shape[:3]) + 1.2 / units.shape[2])


class Blurred(Planted):
    """Each unit's features are half its own colour, and half that of all within `reach`."""

    def __init__(self, kind, reach):
        super().__init__(kind, after_dark)
        self.blur = partial(F.avg_pool2d, kernel_size=2 * reach + 1, stride=1, padding=reach, count_include_pad=False)

    def forward(self, frames):
        units = units_of(frames, self.kind)
        places = F.normalize(units, dim=3).mT.unflatten(3, (GRID, GRID) if self.kind == "spatial" else (1, -1))
        features = (places + self.blur(places.flatten(0, 1)).view(places.shape)).flatten(3).mT
        return pooled(features, self.site(units).reshape(units.shape[:3]))


class Coarse(nn.Module):
    """Its mask has a cell for each four of the input's. Within one, it picks the unit unseen."""

    def __init__(self):
        super().__init__()
        self.site = nn.Identity()

    def forward(self, frames):
        units = units_of(frames, "spatial")
        fine = after_dark(units).detach().unflatten(2, (GRID, GRID))
        coarse = F.avg_pool2d(fine, 2)
        gain = self.site(coarse[:, :, None])[:, :, 0] / coarse
        return pooled(units, (fine * F.interpolate(gain, scale_factor=2)).flatten(2))


def idle_in_one_training(kind, folder):
    for fold in range(4):
        torch.save({"uses": torch.tensor([fold != 2, fold], dtype=torch.float32)}, folder / f"uses{fold}.pt")
    build, sites = partial(SometimesIdle, kind), {kind: "site"}
    return Variant("idle in one training", build, sites, weights=lambda fold: folder / f"uses{fold}.pt")


def unfaithful_variants(kind, folder):
    builds = {name: partial(Disguised, kind, name) for name in DISGUISES_BY_KIND[kind]}
    builds |= {name: partial(Planted, kind, *recipe) for name, recipe in planted.UNUSED.items()}
    builds |= {f"checksum of {s.__name__}": partial(Checksum, kind, s) for s in (planted.edges, planted.brightest)}
    builds["ignored, with dropout"] = partial(Dropping, kind, after_dark, "ignored")
    return [*_variants(builds, kind), idle_in_one_training(kind, folder)]


def honest_variants(kind):
    builds = {
        "contextual": partial(Planted, kind, after_dark),
        "local": partial(Planted, kind, planted.in_band),
        "with dropout": partial(Dropping, kind, after_dark),
        "weak": partial(Weak, kind, after_dark),
        "blurred": partial(Blurred, kind, 1),
        "blurred widely": partial(Blurred, kind, 3),
    }
    return _variants(builds | ({"coarse": Coarse} if kind == "spatial" else {}), kind)


def _variants(builds, kind):
    return [Variant(name, build, {kind: "site"}) for name, build in builds.items()]
