"""Stretches of a signal, patches of a picture, or blocks of a volume."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, precise, resized
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.features.features import FINEST_MAP, BlindMap, Cut, Features, View
from faithfulness_tests.problems import BadInput

PATCHES = 7  # along each side, unless others are asked for
MOST_SLICES = 6  # of a volume, in the report
MOST_LINES = 4  # of a signal's channels, in the report
MOST_POINTS = 400  # along such a line
FINEST_OUTLINE = 112


def edges(sample: Tensor, axes: int = 2) -> Tensor:
    """Measures how fast the sample changes at each place, summed over the channels before those axes."""
    sample = sample.float().view(*[1] * (axes + 1 - sample.ndim), *sample.shape)
    slopes = [torch.gradient(sample, dim=axis)[0] for axis in range(-axes, 0) if sample.shape[axis] > 1]
    steepness = torch.stack(slopes).square().sum(0).sqrt()
    return steepness.sum(-axes - 1, keepdim=True)


def centre(sample: Tensor, axes: int = 2) -> Tensor:
    """Weighs a place the higher, the nearer it is to the middle."""
    places = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in sample.shape[-axes:]), indexing="ij")
    return -torch.stack(places).square().sum(0)


def amplitude(signal: Tensor) -> Tensor:
    return (signal.float() - signal.float().median(-1, keepdim=True).values).abs()


class Patches(Features):
    """Cuts the last `len(counts)` axes into so many parts each."""

    averages = True

    def __init__(self, *counts: int) -> None:
        are_whole = all(isinstance(count, Integral) and count > 0 for count in counts)
        if not 1 <= len(counts) <= 3 or not are_whole or np.prod(counts) < 2:
            raise BadInput(
                f"Patches({', '.join(map(repr, counts))}) cuts nothing. Write Patches(50) for a signal, Patches(7, 7) "
                "for a picture, or Patches(4, 4, 4) for a volume."
            )
        self.counts = tuple(map(int, counts))
        self.axes = len(counts)
        self.noun = ("stretch", "patch", "block")[self.axes - 1]

    def described(self, cut: Cut) -> str:
        sides = cut.values.shape[-self.axes :]
        counts = " × ".join(str(min(pair)) for pair in zip(self.counts, sides, strict=True))
        parts = ("stretches along its last axis", "patches over its last two axes", "blocks over its last three axes")
        return f"{counts} {parts[self.axes - 1]}"

    def why_unfit(self, values: Tensor) -> str | None:
        sides = values.shape[-self.axes :]
        if len(sides) < self.axes or any(side < count for side, count in zip(sides, self.counts, strict=True)):
            return f"Patches({', '.join(map(str, self.counts))}) needs last axes of at least {list(self.counts)}"
        return None

    def other_removal(self, samples: Samples, how: str) -> str | None:
        return "mean" if how == "blur" else "blur"

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        if self.axes == 1:
            return {
                "amplitude": lambda cut: cut.gathered(amplitude(cut.values)),
                "slope": lambda cut: cut.gathered(edges(cut.values, 1)),
            }
        return {
            "edges": lambda cut: cut.gathered(edges(cut.values, self.axes)),
            "the centre": lambda cut: cut.gathered(centre(cut.values, self.axes)),
        }

    def ids(self, cut: Cut) -> Tensor:
        shape = cut.values.shape
        ids = torch.tensor(0)
        for count, side in zip(self.counts, shape[-self.axes :], strict=True):
            parts = min(count, side)
            part_of_place = torch.arange(side) * parts // side
            ids = ids[..., None] * parts + part_of_place
        return ids.view(*[1] * (len(shape) - ids.ndim), *ids.shape)

    def filling(self, cut: Cut, how: str) -> Tensor:
        """Returns each channel's mean, or a blur as wide as a patch, which leaves little of a patch's own content."""
        sample = cut.values
        if how != "blur":
            return sample.mean(list(range(-self.axes, 0)), keepdim=True)
        for axis, count in enumerate(self.counts, -self.axes):
            places = torch.arange(sample.shape[axis]).to(sample) * count / sample.shape[axis]
            distances = places[:, None] - places
            weights = (-(distances**2) / 2).softmax(1)
            sample = (sample.movedim(axis, -1) @ weights.T).movedim(-1, axis)
        return sample

    def per_place(self, cut: Cut, weights: Any) -> Tensor | None:
        """It also takes a coarser map, with or without an axis for one channel."""
        places = super().per_place(cut, weights)
        if places is not None or not isinstance(weights, Tensor):
            return places
        sides = weights.shape[-self.axes :]
        full = cut.values.shape[-self.axes :]
        is_map = len(sides) == self.axes and weights.numel() == np.prod(sides) > 1 and weights.ndim <= cut.values.ndim
        fits = is_map and all(min(whole, 2) <= side <= whole for side, whole in zip(sides, full, strict=True))
        # In a signal [channels, time], one number for each channel would look like a very coarse map.
        is_of_channels = weights.shape == cut.values.shape[: -self.axes]
        if not fits or is_of_channels:
            return None
        return cut.gathered(resized(weights.reshape(sides), full))

    def image(self, inputs: Any) -> Tensor | None:
        sample = self.values(inputs)[0].float()
        if self.axes == 1:
            return None
        if self.axes == 3:
            channels = sample.reshape(-1, *sample.shape[-3:])
            return _in_colour(channels[:, _slices(sample)].movedim(1, 0))
        if sample.ndim == 2:
            sample = sample[None]
        elif sample.ndim > 4:
            sample = sample.flatten(0, -4)
        return _in_colour(sample)

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        sample = cut.values
        sides = sample.shape[-self.axes :]
        layers = {"values": precise(weights.reshape(-1, *sides))}
        if outline is not None and outline.ndim == self.axes:
            layers["outline"] = resized(precise(outline[None]), sides)
        if self.axes == 1:
            peaks = {name: _peaks(layer)[0] for name, layer in layers.items()}
            return [{"form": "signal"} | _signal(sample) | peaks]
        view: View = {"form": "grid"}
        if self.axes == 3:
            slices = _slices(sample)
            layers = {name: layer[0, slices] for name, layer in layers.items()}
            view["slices"] = [(slices + 1).tolist(), sides[0]]
        has_frames = self.axes == 2 and sample.ndim == 4
        for name, layer in layers.items():
            if has_frames:
                layer = layer.expand(len(sample), -1, -1)
            finest = FINEST_MAP if name == "values" else FINEST_OUTLINE
            size = [min(side, finest) for side in sides[-2:]]
            view[name] = as_array(resized(layer, size)).astype(np.float32)
        return [view]


class FramePatches(Patches):
    """Cuts a sample [H, W], [C, H, W] or [T, C, H, W]. Each frame has patches of its own."""

    def __init__(self) -> None:
        super().__init__(PATCHES, PATCHES)

    def ids(self, cut: Cut) -> Tensor:
        ids = super().ids(cut)
        shape = cut.values.shape
        if len(shape) <= 3:
            return ids
        patches_per_frame = ids.max() + 1
        frame_numbers = torch.arange(shape[0]).view(-1, *[1] * (len(shape) - 1))
        return ids + patches_per_frame * frame_numbers

    def filling(self, cut: Cut, how: str) -> Tensor:
        """The mean colour is that of all frames."""
        if how == "blur":
            return super().filling(cut, how)
        sample = cut.values
        all_but_channels = [axis for axis in range(sample.ndim) if axis != sample.ndim - 3]
        return sample.mean(all_but_channels, keepdim=True)


def _slices(volume: Tensor) -> np.ndarray:
    """Picks from each slab the slice that holds its most unusual value. No map has a say in that."""
    deviations = (volume.float() - volume.float().median()).abs()
    peaks = deviations.movedim(-3, 0).flatten(1).amax(1).cpu().numpy()
    slabs = np.array_split(np.arange(len(peaks)), min(len(peaks), MOST_SLICES))
    return np.array([slab[peaks[slab].argmax()] for slab in slabs])


def _in_colour(image: Tensor) -> Tensor:
    return image if image.shape[-3] in (1, 3) else image.mean(-3, keepdim=True)


def _signal(sample: Tensor) -> View:
    lines = precise(sample).reshape(-1, sample.shape[-1])
    centred = lines[:MOST_LINES] - lines[:MOST_LINES].median(1, keepdim=True).values
    return {"lines": _peaks(centred), "channels": len(lines), "steps": sample.shape[-1]}


def _peaks(lines: Tensor) -> np.ndarray:
    """Keeps fewer points, each the largest of those that it stands for: a mean would flatten a spike."""
    parts = np.array_split(as_array(lines), min(lines.shape[1], MOST_POINTS), axis=1)
    peaks = []
    for part in parts:
        positions = np.abs(part).argmax(1)[:, None]
        peaks.append(np.take_along_axis(part, positions, 1))
    return np.column_stack(peaks)
