"""The patches of a picture."""

from collections.abc import Mapping

import torch
from torch import Tensor

from faithfulness_tests.features.features import BlindMap, Cut, Features

PATCHES = 7  # along each side


def edges(image: Tensor) -> Tensor:
    """How fast the picture changes at each pixel. Takes [..., C, H, W], or [H, W]."""
    image = image.float().view(*[1] * (3 - image.ndim), *image.shape)
    slopes = [torch.gradient(image, dim=axis)[0] for axis in (-2, -1) if image.shape[axis] > 1]
    return torch.stack(slopes).square().sum(0).sqrt().sum(-3)


def centre(image: Tensor) -> Tensor:
    """The nearer the middle, the higher."""
    rows, columns = (torch.linspace(-1, 1, side) for side in image.shape[-2:])
    return -(rows[:, None] ** 2 + columns**2).expand(len(image) if image.ndim > 3 else 1, -1, -1)


class Patches(Features):
    """Of [H, W], [C, H, W] or [T, C, H, W]. Each frame has its own."""

    blind_maps: Mapping[str, BlindMap] = {
        "edges": lambda cut: edges(cut.values),
        "the centre": lambda cut: centre(cut.values),
    }
    averages = True

    def ids(self, cut: Cut) -> Tensor:
        shape = cut.values.shape
        rows, columns = (torch.arange(side) * min(PATCHES, side) // side for side in shape[-2:])
        ids = rows[:, None] * (columns[-1] + 1) + columns
        if len(shape) > 3:
            ids = ids + (ids.max() + 1) * torch.arange(shape[0]).view(-1, *[1] * (len(shape) - 1))
        return ids.view(*[1] * (len(shape) - ids.ndim), *ids.shape)

    def filling(self, cut: Cut, how: str) -> Tensor:
        """The mean colour, or a blur as wide as a patch, so that little of a patch's own content is left in it."""
        sample = cut.values

        def weights(side: int) -> Tensor:
            places = torch.arange(side).to(sample) * PATCHES / side
            return (-((places[:, None] - places) ** 2) / 2).softmax(1)

        if how == "blur":
            return weights(sample.shape[-2]) @ sample @ weights(sample.shape[-1]).T
        return sample.mean([axis for axis in range(sample.ndim) if axis != sample.ndim - 3], keepdim=True)
