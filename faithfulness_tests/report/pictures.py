"""These functions turn arrays into the small images of a page."""

import io
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image

from faithfulness_tests.report.blocks import data_uri

# Orange and blue stay apart in colour blindness.
FOR = (255, 140, 0)
AGAINST = (0, 120, 255)
OPAQUE = 0.85
STRONGEST_TINT = 0.5  # light text on a dark page keeps a contrast of 4.5:1 over it
LOSSLESS_SIDE = 72
OUTLINE = (255, 255, 255, 255)
OUTLINED_SIDE = 160


def encoded(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    has_alpha = pixels.shape[2:] == (4,)
    is_small = min(pixels.shape[:2]) <= LOSSLESS_SIDE
    kind = "png" if has_alpha or is_small else "jpeg"
    Image.fromarray(pixels).save(file, kind)
    return data_uri(f"image/{kind}", file.getvalue())


def backdrop(picture: np.ndarray) -> np.ndarray:
    """Turn a picture dim grey, so that all colour over it is saliency."""
    return (0.6 * picture.mean(2) + 15).astype(np.uint8)


def overlay(shares: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
    """Turn values between −1 and 1 into RGBA pixels, with a line around the region."""
    colours = np.where(shares[..., None] < 0, AGAINST, FOR)
    pixels = np.dstack([colours, np.abs(shares) * OPAQUE * 255]).round().astype(np.uint8)
    if region is None:
        return pixels
    from skimage.segmentation import find_boundaries

    scale = -(-OUTLINED_SIDE // max(region.shape))
    inside = np.kron(region > 0.5, np.ones((scale, scale), bool))
    pixels = np.array(Image.fromarray(pixels).resize(inside.shape[::-1], Image.Resampling.NEAREST))
    pixels[find_boundaries(inside)] = OUTLINE
    return pixels


def overlaid(picture: np.ndarray, layer: np.ndarray) -> np.ndarray:
    size = max(picture.shape[1::-1], layer.shape[1::-1])
    below = Image.fromarray(backdrop(picture)).resize(size, Image.Resampling.NEAREST)
    above = Image.fromarray(layer).resize(size, Image.Resampling.NEAREST)
    return np.asarray(Image.alpha_composite(below.convert("RGBA"), above).convert("RGB"))


def polylines(lines: np.ndarray) -> list[str]:
    """Return each line's points for SVG. Each fills a lane of its own, 100 units high."""
    peaks = np.abs(lines).max(1, keepdims=True).clip(1e-300)
    lane_tops = 100 * np.arange(len(lines))[:, None]
    heights = 50 - 46 * lines / peaks + lane_tops
    return [" ".join(f"{x}.5,{y:.0f}" for x, y in enumerate(line)) for line in heights]


def bands(values: Iterable[Any]) -> list[tuple[int, int, Any]]:
    """Return the start, length and value of each run of equal values."""
    runs = []
    start = 0
    for value, run in groupby(np.asarray(values).tolist()):
        length = len(list(run))
        runs.append((start, length, value))
        start += length
    return runs


def tint(share: float) -> str:
    """Return a CSS colour that is light enough to read text over."""
    red, green, blue = AGAINST if share < 0 else FOR
    return f"rgba({red},{green},{blue},{STRONGEST_TINT * abs(share):.2f})"
