"""PNG, TIFF and JPEG frames. Their sizes are read from the headers before anything is decoded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from faithfulness_tests.problems import BadInput
from faithfulness_tests.tasks.folders import files_in
from tcc_models.data.encoding import Encoding, check_size

SUFFIXES = {".png", ".tif", ".tiff", ".jpg", ".jpeg"}
SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8": "jpeg", b"II": "tiff", b"MM": "tiff"}


def frames_in(folder: Path) -> list[Path]:
    """groundtruth.png shows the colour chart, and so the answer."""
    files = [file for file in files_in(folder, SUFFIXES) if not file.stem.lower().startswith("groundtruth")]
    first: dict[int | str, Path] = {}
    for file in files:
        twin = first.setdefault(int(file.stem) if file.stem.isdecimal() else file.stem, file)
        if twin != file:
            raise BadInput(f"{twin} and {file.name} are the same frame twice. Remove one of them.")
    return files


def checked(files: Sequence[Path], origin: str, encoding: Encoding) -> list[Path]:
    """The frames that sampling keeps, once their headers have passed."""
    kept = [files[frame] for frame in encoding.sample(len(files), origin)]
    sizes = [_size(file) for file in kept]
    for file, (height, width) in zip(kept, sizes, strict=True):
        check_size(height, width, str(file))
        if (height, width) != sizes[0]:
            raise BadInput(
                f"{file} is {width}×{height}, but {kept[0].name} is {sizes[0][1]}×{sizes[0][0]}. The frames of a "
                "sequence must have one size."
            )
    return kept


def read_images(files: Sequence[Path], encoding: Encoding) -> Iterator[np.ndarray]:
    for file in files:
        with _reading(file) as kind:
            pixels = _pixels(file, kind)
        yield encoding.linear(pixels, str(file), "srgb" if kind == "jpeg" else "linear")


def _pixels(file: Path, kind: str) -> np.ndarray:
    if kind == "png":
        return imagecodecs.png_decode(file.read_bytes())  # Pillow would cut 16 bits to 8 without a word
    if kind == "jpeg":
        with JpegImageFile(file) as image:  # libjpeg alone would fill a truncated file with grey
            return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        return np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()


def _size(file: Path) -> tuple[int, int]:
    with _reading(file) as kind:
        if kind == "tiff":
            with tifffile.TiffFile(file) as tiff:
                return tiff.pages.first.imagelength, tiff.pages.first.imagewidth
        with (PngImageFile if kind == "png" else JpegImageFile)(file) as image:
            return image.height, image.width


@contextmanager
def _reading(file: Path) -> Iterator[str]:
    try:
        with file.open("rb") as stream:
            start = stream.read(4)
        kinds = [kind for signature, kind in SIGNATURES.items() if start.startswith(signature)]
        if not kinds:
            raise ValueError("it is not a PNG, TIFF or JPEG")
        yield kinds[0]
    except Exception as error:  # each codec has errors of its own
        raise BadInput(f"The image {file} is corrupt or unreadable: {error}. Replace it.") from error
