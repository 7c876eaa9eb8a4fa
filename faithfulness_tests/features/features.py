"""The parts of an input that can be removed, and how much saliency each has."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

PATCHES = 7  # along each side
KEPT = -1  # a place that is in no feature: padding, or a special token


@dataclass(frozen=True)
class Features:
    """Of one sample. `ids` gives each place's feature, and broadcasts to the main input without its batch axis."""

    kind: str  # "patches", "words" or "items"
    ids: Tensor

    @classmethod
    def patches(cls, shape: torch.Size) -> "Features":
        """Of [H, W], [C, H, W] or [T, C, H, W]. Each frame has its own."""
        rows, columns = (torch.arange(side) * min(PATCHES, side) // side for side in shape[-2:])
        ids = rows[:, None] * (columns[-1] + 1) + columns
        if len(shape) > 3:
            ids = ids + (ids.max() + 1) * torch.arange(shape[0]).view(-1, *[1] * (len(shape) - 1))
        return cls("patches", ids.view(*[1] * (len(shape) - ids.ndim), *ids.shape))

    @classmethod
    def items(cls, shape: torch.Size, axis: int, special: Tensor | None) -> "Features":
        kept = torch.zeros(shape[axis], dtype=torch.bool) if special is None else special.cpu()
        ids = ((~kept).cumsum(0) - 1).masked_fill(kept, KEPT)
        return cls("items", ids.view([-1 if each == axis else 1 for each in range(len(shape))]))

    @property
    def count(self) -> int:
        return int(self.ids.max()) + 1

    def pooled(self, weights: Tensor, flat_as_zero: bool = True) -> np.ndarray:
        """From a weight per place. Patches may differ by a row of pixels, which must not count as saliency."""
        ids, values = self.ids.flatten().numpy(), weights.detach().cpu().double().flatten().numpy()
        ids, values = ids[ids != KEPT], values[ids != KEPT]
        if not len(values) or (flat_as_zero and np.ptp(values) <= 1e-6 * np.abs(values).max()):
            return np.zeros(self.count)  # a flat map marks no word, however many tokens that has
        sums = np.bincount(ids, values)
        return sums / np.bincount(ids) if self.kind == "patches" else sums

    def spread(self, values: np.ndarray) -> Tensor:
        """The reverse of `pooled`: a weight per place, like `ids`."""
        if self.kind != "patches":
            values = values / np.bincount(self.ids[self.ids != KEPT].numpy(), minlength=len(values))
        return torch.from_numpy(np.append(values, 0.0))[self.ids]  # KEPT reads the last

    def places(self, chosen: np.ndarray) -> Tensor:
        """Bool, like `ids`."""
        marks = torch.zeros(self.count + 1, dtype=torch.bool)  # KEPT reads the last
        marks[torch.from_numpy(chosen.copy())] = True
        return marks[self.ids]


def edges(image: Tensor) -> Tensor:
    """A blind map: how fast the picture changes at each pixel. Takes [..., C, H, W], or [H, W]."""
    image = image.float().view(*[1] * (3 - image.ndim), *image.shape)
    slopes = [torch.gradient(image, dim=axis)[0] for axis in (-2, -1) if image.shape[axis] > 1]
    return torch.stack(slopes).square().sum(0).sqrt().sum(-3)


def centre(image: Tensor) -> Tensor:
    """A blind map: the nearer the middle, the higher."""
    rows, columns = (torch.linspace(-1, 1, side) for side in image.shape[-2:])
    return -(rows[:, None] ** 2 + columns**2).expand(len(image) if image.ndim > 3 else 1, -1, -1)


def mean_filling(sample: Tensor, features: Features) -> Tensor:
    """The mean colour, or the mean item."""
    if features.kind == "patches":
        return sample.mean([axis for axis in range(sample.ndim) if axis != sample.ndim - 3], keepdim=True)
    axis = int(np.argmax(features.ids.shape))
    present = (features.ids != KEPT).to(sample)
    mean = (sample * present).sum(axis, keepdim=True) / present.sum()
    return mean.mean((2, 3), keepdim=True) if sample.ndim == 4 and axis == 0 else mean


def blurred(sample: Tensor) -> Tensor:
    """By a Gaussian as wide as a patch, so that little of a patch's own content is left in it."""

    def weights(side: int) -> Tensor:
        places = torch.arange(side).to(sample) * PATCHES / side
        return (-((places[:, None] - places) ** 2) / 2).softmax(1)

    return weights(sample.shape[-2]) @ sample @ weights(sample.shape[-1]).T
