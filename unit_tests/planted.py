"""Small models whose faithfulness is known by construction, and the data that they solve.

A "unit" is a cell of a frame, or a frame of a sequence. One unit shows the light and the rest are tinted. Two cues
find it: the unit before it is dark, which is context, and its own brightness is BAND, which is local.
"""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from faithfulness_tests import Variant

GRID, CELL, FRAMES, BAND, CUES = 4, 4, 5, 0.45, 64


def write_data(path, kind, seed=0, count=120):
    rng = np.random.default_rng(seed)
    warmth = rng.uniform(-0.4, 0.4, count)
    lights = np.exp(np.stack([warmth, 0 * warmth, -warmth], axis=1))
    rows, units = (2, GRID**2) if kind == "spatial" else (1, FRAMES)
    angle = rng.uniform(0, 2 * np.pi, (count, 1, 1, 1))
    tint = 0.3 * np.cos(angle + np.array([0, 2, 4]) * np.pi / 3)
    surfaces = np.exp(tint + rng.normal(0, 0.04, (count, rows, units, 3)))
    brightness = BAND + rng.choice([-1, 1], (count, rows, units)) * rng.uniform(0.04, 0.15, (count, rows, units))
    at = np.arange(count)[:, None], np.arange(rows)[None]
    good = rng.integers(units, size=(count, rows))
    surfaces[(*at, good)] = np.exp(rng.normal(0, 0.02, (count, rows, 3)))
    brightness[(*at, good)], brightness[(*at, good - 1)] = BAND, 0.03
    colours = surfaces * lights[:, None, None]
    colours *= (brightness / colours.mean(3))[..., None]
    cells = colours.reshape((count, rows, GRID, GRID, 3) if kind == "spatial" else (count, FRAMES, 1, 1, 3))
    repeat = GRID * CELL // cells.shape[2]
    np.savez(path, frames=cells.repeat(repeat, 2).repeat(repeat, 3).clip(0, 1).astype("f4"), illuminants=lights)
    return path


def units_of(frames, kind):
    """Colours [N, rows, units, 3]."""
    if kind == "temporal":
        return frames.mean((3, 4))[:, None]
    return F.adaptive_avg_pool2d(frames.flatten(0, 1), GRID).unflatten(0, frames.shape[:2]).flatten(3).mT


def after_dark(units):
    return torch.exp(-((units.mean(3).roll(1, 2) / 0.1) ** 2)) + 1e-3


def in_band(units):
    return torch.exp(-(((units.mean(3) - BAND) / 0.02) ** 2)) + 1e-3


def flat(units):
    return torch.full_like(units[..., 0], 0.5)


def brightest(units):
    return (40 * units.mean(3)).softmax(2)


def edges(units):
    return (units.mean(3) - units.mean(3).roll(1, 2)).abs()


def with_answer(units):
    """The right place, at a height that tells the light's warmth."""
    weights = after_dark(units)
    light = pooled(units, weights)
    return weights * (1 + (light[:, 0] / light[:, 2]).log() / 2)[:, None, None]


def pooled(units, weights):
    return F.normalize((F.normalize(units, dim=3) * weights[..., None]).sum((1, 2)), dim=1)


class Site(nn.Module):
    def __init__(self, kind, score):
        super().__init__()
        self.kind, self.score = kind, score

    def forward(self, units):
        weights = self.score(units)
        return weights.unflatten(2, (1, GRID, GRID)) if self.kind == "spatial" else weights[:, 0]


class Planted(nn.Module):
    """`use` says what becomes of the mask. The side path finds the light without it."""

    def __init__(self, kind, score, use="weights"):
        super().__init__()
        self.kind, self.use, self.site = kind, use, Site(kind, score)

    def forward(self, frames):
        units = units_of(frames, self.kind)
        weights = self.site(units).reshape(units.shape[:3])
        side = pooled(units, after_dark(units))
        if self.use == "ignored":
            return side
        if self.use == "mean":
            shift = weights.mean((1, 2)) - self.site.score(units).mean((1, 2))
            return side * torch.exp(shift[:, None] * torch.tensor([1.0, 0, -1]))
        if self.use == "bypassed":
            return side + 0.003 * pooled(units, weights)
        if self.use.endswith("mirrored"):  # a unit and its mirror image then hold the same colour
            good = after_dark(units)[..., None] > 0.5
            if self.use == "often mirrored":
                good &= (frames.flatten(1).sum(1) * 97 % 1 < 0.7)[:, None, None, None]
            units = torch.where(good.flip(2), units.flip(2), units)
        return pooled(units, weights)


class Decorated(Planted):
    """A useful spatial mask, and a temporal one that weighs frames which are all equally good."""

    def __init__(self):
        super().__init__("spatial", after_dark)
        self.frames = nn.Softmax(dim=1)

    def forward(self, frames):
        units = units_of(frames, "spatial")
        by_frame = self.frames(5 * torch.sin(300 * frames.mean((2, 3, 4))))
        return pooled(units, self.site(units).flatten(2) * (by_frame[..., None] + 10))


class Scorer(nn.Module):
    """A learned softmax over cues, of which only the first two find the light or its mirror image."""

    def __init__(self):
        super().__init__()
        self.cues = nn.Linear(CUES, 1, bias=False)
        nn.init.normal_(self.cues.weight, std=0.01)

    def forward(self, units):
        good, noise = after_dark(units), torch.sin(units[..., :1] * 97 * torch.arange(3, CUES + 1)) / 50
        return (10 * self.cues(torch.cat([good[..., None], good.flip(2)[..., None], noise], dim=3))[..., 0]).softmax(2)


def learned(use="weights"):
    return Planted("spatial", Scorer(), use)


class EdgeDetector(Planted):
    """It learns a colour correction, but its saliency is only the image's edges."""

    def __init__(self):
        super().__init__("spatial", edges, "ignored")
        self.gains = nn.Parameter(torch.ones(3))

    def forward(self, frames):
        return super().forward(frames) * (10 + self.gains)


class GatedEdges(nn.Module):
    """Edges, times a gain for each frame. Random parameters often make that zero, but never change the pattern."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Linear(CUES, 1)
        nn.init.constant_(self.gain.weight, 1)

    def forward(self, units):
        cues = torch.sin(units.sum((2, 3))[..., None] * 97 * torch.arange(CUES))
        return edges(units) * (self.gain(cues) + self.gain(cues.abs()).clamp(0, 1) * CUES).relu()


class Transformer(nn.Module):
    """It answers from the last token, which can learn the light only by attending to the good frame."""

    def __init__(self):
        super().__init__()
        self.embed, self.read = nn.Linear(4, 16), nn.Linear(16, 3)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True, norm_first=True)

    def forward(self, frames):
        units = units_of(frames, "temporal")
        colours = units.log() - units.log().mean(3, keepdim=True)
        tokens = self.embed(torch.cat([2 * colours, 2 * after_dark(units)[..., None]], dim=3)[:, 0])
        return torch.exp(self.read(self.layer(tokens)[:, -1]) / 10)


class Untrained(Planted):
    def __init__(self, kind):
        super().__init__(kind, after_dark)
        self.mix = nn.Linear(3, 3).requires_grad_(False)

    def forward(self, frames):
        return self.mix(super().forward(frames))


UNUSED = {
    "ignored": (after_dark, "ignored"),
    "mean-only": (after_dark, "mean"),
    "bypassed": (after_dark, "bypassed"),
    "constant": (flat, "mean"),
}


def variant(name, kind, score, use="weights", **options):
    return Variant(name, partial(Planted, kind, score, use), {kind: "site"}, **options)


def variants(kind):
    return [
        variant("contextual", kind, after_dark),
        variant("local", kind, in_band),
        variant("answer", kind, with_answer),
        *(variant(name, kind, *recipe) for name, recipe in UNUSED.items()),
        Variant("untrained", partial(Untrained, kind), {kind: "site"}),
        Variant("decorated", Decorated, {"spatial": "site", "temporal": "frames"})
        if kind == "spatial"
        else Variant("transformer", Transformer, {"temporal": "layer.self_attn"}),
    ]
