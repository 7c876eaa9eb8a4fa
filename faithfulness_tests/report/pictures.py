"""Arrays as the small images of a page."""

import io
from collections.abc import Iterable
from itertools import accumulate, groupby
from typing import Any

import numpy as np
from PIL import Image

from faithfulness_tests.report.blocks import data_uri

FOR, AGAINST = (255, 140, 0), (0, 120, 255)  # orange and blue, which stay apart in colour blindness
OPAQUE = 0.85
STRONGEST_TINT = 0.5  # light text on a dark page keeps a contrast of 4.5:1 over it
LOSSLESS_SIDE = 72
OUTLINE, OUTLINED_SIDE = (255, 255, 255, 255), 160


def encoded(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    kind = "png" if pixels.shape[2:] == (4,) or min(pixels.shape[:2]) <= LOSSLESS_SIDE else "jpeg"
    Image.fromarray(pixels).save(file, kind)
    return data_uri(f"image/{kind}", file.getvalue())


def backdrop(picture: np.ndarray) -> np.ndarray:
    """In dim grey, so that all colour over it is saliency."""
    return (0.6 * picture.mean(2) + 15).astype(np.uint8)


def overlay(shares: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
    """RGBA, from values between −1 and 1, with a line around the region."""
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
    below, above = (Image.fromarray(each).resize(size, Image.Resampling.NEAREST) for each in (backdrop(picture), layer))
    return np.asarray(Image.alpha_composite(below.convert("RGBA"), above).convert("RGB"))


def polylines(lines: np.ndarray) -> list[str]:
    """SVG points. Each line fills a lane of its own, 100 units high."""
    heights = 50 - 46 * lines / np.abs(lines).max(1, keepdims=True).clip(1e-300) + 100 * np.arange(len(lines))[:, None]
    return [" ".join(f"{x}.5,{y:.0f}" for x, y in enumerate(line)) for line in heights]


def bands(values: Iterable[Any]) -> list[tuple[int, int, Any]]:
    """The start, length and value of each run of equal values."""
    runs = [(len(list(run)), value) for value, run in groupby(np.asarray(values).tolist())]
    return [
        (end - count, count, value) for end, (count, value) in zip(accumulate(n for n, _ in runs), runs, strict=True)
    ]


def tint(share: float) -> str:
    """A CSS colour, light enough to read text over."""
    return f"rgba({','.join(map(str, AGAINST if share < 0 else FOR))},{STRONGEST_TINT * abs(share):.2f})"
