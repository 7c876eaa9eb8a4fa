"""From an image's file to the model's input: what lies over the one is moved to lie over the other.

A transform is any function, so its geometry is found by giving it ramps, and is then checked on the image itself.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.datasets import CPU, DatasetSamples
from faithfulness_tests.data.samples import Samples
from faithfulness_tests.store.seeds import same_draws

MISFIT = 0.01  # of the file's side: how far the ramps may lie from a straight line, as their root mean square
ALIKE = 0.8  # the correlation of the moved image with the real input
FEWEST_PIXELS = 16


class Original:
    """It is one sample's image, before the task's transform."""

    def __init__(self, samples: DatasetSamples, index: int, image: Any) -> None:
        self.prepare = samples.read.prepare
        self.index = index
        self.image = image
        self.grey = _grey(image)
        self.size = tuple(self.grey.shape)

    @classmethod
    def of(cls, samples: Samples, index: int) -> "Original | None":
        """Returns None unless the sample is given as one image."""
        if not isinstance(samples, DatasetSamples):
            return None
        with same_draws(int(index), CPU):
            image = samples.read.data[int(index)][0]
        is_image = hasattr(image, "getbands") or (isinstance(image, Tensor | np.ndarray) and image.ndim in (2, 3))
        return cls(samples, int(index), image) if is_image else None

    def moved(self, values: Tensor) -> Tensor | None:
        """Moves [channels, h, w] from over the whole image to over the input. Padding gets 0.

        It returns None unless the transform resizes, crops, pads, flips or turns, whatever the image shows.
        """
        try:
            grid = self._grid()
            real = self._transformed(self.image)
        except Exception:  # a transform need not take the ramps
            return None
        if grid is None:
            return None
        expected = _sampled(self.grey[None], grid)[0]
        is_inside = (grid.abs() < 1).all(-1)
        pairs = torch.stack([expected[is_inside], real[is_inside]])
        if pairs.std(1).min() > 0 and torch.corrcoef(pairs)[0, 1].abs() < ALIKE:
            return None
        return _sampled(values, grid)

    def _grid(self) -> Tensor | None:
        """Tells where in the file each pixel of the input lies, from −1 to 1, as [H, W, 2]."""
        height, width = self.size
        across = ((torch.arange(width) + 0.5) / width).expand(height, width)
        down = ((torch.arange(height) + 0.5) / height)[:, None].expand(height, width)
        probes = (0 * across, 0 * across + 1, across, down)
        black, white, *ramps = (self._transformed(_like(self.image, probe)) for probe in probes)
        contrast = white - black
        is_inside = contrast.abs() > 0.99 * contrast.abs().max()
        if is_inside.sum() < FEWEST_PIXELS:
            return None
        places = torch.stack([(ramp - black) / contrast for ramp in ramps], -1)[is_inside]
        rows, columns = torch.meshgrid(*map(torch.arange, black.shape), indexing="ij")
        pixels = torch.stack([columns, rows, torch.ones_like(rows)], -1).double()
        affine = torch.linalg.lstsq(pixels[is_inside], places).solution
        misfit = (pixels[is_inside] @ affine - places).square().mean().sqrt()
        return 2 * pixels @ affine - 1 if misfit < MISFIT else None

    def _transformed(self, image: Any) -> Tensor:
        with same_draws(self.index, CPU):
            inputs = torch.as_tensor(self.prepare(image, None)[0]).double()
        return inputs.reshape(-1, *inputs.shape[-2:]).mean(0)


def _grey(image: Any) -> Tensor:
    """A tensor has its channels first, and an array or a PIL image has them last."""
    if isinstance(image, Tensor):
        return image.double().reshape(-1, *image.shape[-2:]).mean(0)
    pixels = torch.from_numpy(np.array(image, float))
    return pixels.mean(2) if pixels.ndim == 3 else pixels


def _like(image: Any, grey: Tensor) -> Any:
    """Makes an image of the same kind from values [H, W] between 0 and 1."""
    in_eight_bits = (255 * grey).round()
    if hasattr(image, "getbands"):
        from PIL import Image

        return Image.fromarray(in_eight_bits.byte().numpy()).convert(image.mode)
    if isinstance(image, Tensor):
        return (grey if image.is_floating_point() else in_eight_bits).to(image.dtype).expand(image.shape).clone()
    values = (grey if image.dtype.kind == "f" else in_eight_bits).numpy().astype(image.dtype)
    return np.broadcast_to(values[..., None] if image.ndim == 3 else values, image.shape).copy()


def _sampled(values: Tensor, grid: Tensor) -> Tensor:
    """Finer values are averaged first, or a thin line could fall between the input's pixels."""
    steps = torch.stack([grid[1, 0] - grid[0, 0], grid[0, 1] - grid[0, 0]]).abs().sum(0)
    finest = (2 / steps).round().flip(0).clamp_min(1)
    size = [int(min(side, most)) for side, most in zip(values.shape[1:], finest.tolist(), strict=True)]
    averaged = F.adaptive_avg_pool2d(values.double(), (size[0], size[1]))
    sampled = F.grid_sample(averaged[None], grid[None], padding_mode="border", align_corners=False)[0]
    return sampled * (grid.abs() < 1).all(-1)
