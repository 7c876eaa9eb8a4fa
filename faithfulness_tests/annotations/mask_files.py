"""Reading a mask, as tools save one."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from faithfulness_tests.problems import BadInput

LOSSY = ("JPEG", "WEBP")
FAINT = 32  # of 255: a lossy format leaves less than this on a black ground


def read_mask(file: Path) -> np.ndarray:
    """In a picture, whatever isn't black is marked. If the picture has a clear ground, whatever isn't clear is."""
    try:
        if file.suffix.lower() == ".npy":
            return np.load(file)
        with Image.open(file) as stored:
            is_lossy = stored.format in LOSSY
            image = ImageOps.exif_transpose(stored)
    except Exception as error:  # each codec has errors of its own
        raise BadInput(f"The mask {file} can't be read: {error}") from error
    if image.mode[0] in "IF":
        return np.array(image)
    pixels = np.array(image.convert("RGBA"))
    opacity = pixels[..., 3]
    if opacity.min() == 0:
        return opacity > 0
    brightness = pixels[..., :3].max(2)
    return brightness > max(brightness.max() // 2, FAINT) if is_lossy else brightness > 0
