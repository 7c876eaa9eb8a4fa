"""One image file, as a viewer shows it."""

import numpy as np
from PIL import Image, ImageOps

from faithfulness_tests.problems import BadInput

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")
BITS_PER_SAMPLE = 258  # a TIFF's tag
NO_SCALE = "so the suite can't tell which is white. Save it with 8 bits, or give a Dataset that reads it"


def open_image(file: str) -> Image.Image:
    """Upright 8-bit RGB, on a white page."""
    try:
        with Image.open(file, formats=FORMATS) as stored:
            is_deep = ";16" in str([tile[3] for tile in stored.tile])
            bits = int(np.max(getattr(stored, "tag_v2", {}).get(BITS_PER_SAMPLE, 16 if is_deep else 8)))
            image = ImageOps.exif_transpose(stored)
    except Exception as error:  # each codec has errors of its own
        raise BadInput(f"the image {file} is corrupt, or in a form that Pillow can't read ({error})") from error
    may_be_shallow = bits == 16 and np.asarray(image).any()
    if image.mode[0] in "IF":  # converting such a grey would clip it
        image = _in_eight_bits(file, np.asarray(image), 16 if bits == 8 else bits)
    if may_be_shallow and np.asarray(image.convert("RGB")).max() <= 16:
        raise BadInput(f"the image {file} has 16 bits, and its values fill at most 12, {NO_SCALE}")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _in_eight_bits(file: str, values: np.ndarray, bits: int) -> Image.Image:
    """Floats lie in [0, 1], or are whole numbers up to 255. Integers of up to 16 bits fill those."""
    if values.dtype.kind == "f":
        white = 1 if values.max() <= 1 else 255 if (values % 1 == 0).all() else 0
    else:
        white = 2**bits - 1 if bits <= 16 else 0
    if not (white and values.min() >= 0 and values.max() <= white):
        raise BadInput(f"the image {file} holds {values.dtype} from {values.min():g} to {values.max():g}, {NO_SCALE}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
