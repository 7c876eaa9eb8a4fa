"""Samples as pictures for the report: uint8 [frames, H, W, 3]."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import describe
from faithfulness_tests.problems import BadInput

LONGEST_SIDE = 224  # pixels
LONGEST_IN_A_SERIES = 112  # pixels


def is_image(sample: Tensor) -> bool:
    """An image has the shape [C, H, W] or [T, C, H, W], and is in grey or colour."""
    return (
        sample.is_floating_point()
        and sample.ndim in (3, 4)
        and sample.shape[-3] in (1, 3)
        and min(sample.shape[-2:]) > 1
    )


def as_pictures(sample: Tensor) -> np.ndarray:
    """Takes an image, or a series of them, whose values lie in [0, 1]."""
    frames = sample.detach().float().cpu()
    frames = frames.reshape(-1, *sample.shape[-3:]).expand(-1, 3, -1, -1)
    longest = LONGEST_SIDE if len(frames) == 1 else LONGEST_IN_A_SERIES
    scale = longest / max(frames.shape[2:])
    if scale < 1:
        size = [max(1, round(side * scale)) for side in frames.shape[2:]]
        frames = F.interpolate(frames, size, mode="bilinear", antialias=True)
    return (frames.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).numpy()


def channel_ranges(samples: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Returns each channel's lowest and highest value.

    They undo a normalisation, since a few photos together reach black and white in every channel.
    """
    channels = torch.cat([sample.movedim(-3, 0).flatten(1) for sample in samples], 1).cpu()
    low = channels.amin(1)[:, None, None]
    high = channels.amax(1)[:, None, None]
    if low.min() >= 0 and 0.2 < high.max() <= 1:  # these were not normalised
        return low * 0, low * 0 + 1
    return low, high


def users_picture(picture: Any) -> np.ndarray:
    is_pil_image = hasattr(picture, "getbands")
    pixels = torch.as_tensor(np.array(picture.convert("RGB")) if is_pil_image else picture)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels[..., :3]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3):
        raise BadInput(f"The task's `picture` returns {describe(picture)}, not a PIL image or an array [H, W, 3].")
    white = 1 if pixels.is_floating_point() else 255
    return as_pictures(pixels.permute(2, 0, 1) / white)
