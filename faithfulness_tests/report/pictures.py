"""Arrays as the small images of a page."""

import io

import numpy as np
from PIL import Image

from faithfulness_tests.report.blocks import data_uri

FOR, AGAINST = (255, 140, 0), (0, 120, 255)  # orange and blue, which stay apart in colour blindness
OPAQUE = 0.85
LOSSLESS_SIDE = 72


def encoded(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    kind = "png" if pixels.shape[2:] == (4,) or min(pixels.shape[:2]) <= LOSSLESS_SIDE else "jpeg"
    Image.fromarray(pixels).save(file, kind)
    return data_uri(f"image/{kind}", file.getvalue())


def backdrop(picture: np.ndarray) -> np.ndarray:
    """In dim grey, so that all colour over it is saliency."""
    return (0.6 * picture.mean(2) + 15).astype(np.uint8)


def overlay(shares: np.ndarray) -> np.ndarray:
    """RGBA, from values between −1 and 1."""
    colours = np.where(shares[..., None] < 0, AGAINST, FOR)
    return np.dstack([colours, np.abs(shares) * OPAQUE * 255]).round().astype(np.uint8)


def overlaid(picture: np.ndarray, shares: np.ndarray) -> np.ndarray:
    below = Image.fromarray(backdrop(picture)).convert("RGBA")
    above = Image.fromarray(overlay(shares)).resize(below.size, Image.Resampling.NEAREST)
    return np.asarray(Image.alpha_composite(below, above).convert("RGB"))


def tint(share: float) -> str:
    """A CSS colour, light enough to read text over."""
    return f"rgba({','.join(map(str, AGAINST if share < 0 else FOR))},{0.7 * abs(share):.2f})"
