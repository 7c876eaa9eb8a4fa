"""The paper's augmentation is done as one resampling, on the frames' own device."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

MAX_ROTATION = math.radians(30)
SMALLEST_CROP = 0.8


def augment(frames: Tensor) -> Tensor:
    """Rotate, crop and flip square frames [N, T, 3, S, S]: the same way for all frames of a sequence."""
    turn, zoom, flip, across, down = torch.rand(5, len(frames))
    angle = (2 * turn - 1) * MAX_ROTATION
    crop = SMALLEST_CROP + (1 - SMALLEST_CROP) * zoom
    mirror = torch.where(flip < 0.5, -1.0, 1.0)
    cos = crop * angle.cos()
    sin = crop * angle.sin()
    shift_x = (2 * across - 1) * (1 - crop)
    shift_y = (2 * down - 1) * (1 - crop)
    affine = torch.stack([mirror * cos, -sin, shift_x, mirror * sin, cos, shift_y], dim=1).view(-1, 2, 3)
    stacked = frames.flatten(1, 2)
    with torch.autocast(frames.device.type, enabled=False):  # bfloat16 can't tell 512 positions apart
        grid = F.affine_grid(affine.to(frames), list(stacked.shape), align_corners=False)
        return F.grid_sample(stacked, grid, padding_mode="reflection", align_corners=False).view(frames.shape)
