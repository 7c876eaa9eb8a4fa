"""The sizes and curves of still images are read from their headers before anything is decoded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from faithfulness_tests.data.folders import files_in
from faithfulness_tests.problems import BadInput
from tcc_models.data import curves, video
from tcc_models.data.curves import Curve
from tcc_models.data.encoding import Encoding, check_size
from tcc_models.data.sequences import Frames

USUAL_SUFFIXES = {".png", ".tif", ".tiff", ".jpg", ".jpeg"}
SUFFIXES = USUAL_SUFFIXES | {".bmp", ".webp", ".exr", ".ppm", ".pnm", ".pfm", ".dng"}
BY_PILLOW = {b"\xff\xd8": JpegImageFile, b"BM": BmpImageFile, b"RIFF": WebPImageFile}
BY_FFMPEG = (b"v/1\x01", b"P3", b"P6", b"PF")  # EXR, PPM and PFM
COLOUR_MODELS = {"SEPARATED": "CMYK", "YCBCR": "YCbCr", "CIELAB": "Lab", "ICCLAB": "Lab", "ITULAB": "Lab"}


@dataclass(frozen=True)
class Picture:
    """A picture's header has been read, but its pixels are not yet decoded."""

    file: Path
    size: tuple[int, int]
    curve: Curve
    decode: Callable[[], np.ndarray]
    maximum: int | None = None


def frames_in(folder: Path) -> list[Path]:
    """List a folder's frames.

    groundtruth.png is left out, since it shows the colour chart, and so the answer. Beside usual frames, another
    format is a preview.
    """
    files = [file for file in files_in(folder, SUFFIXES) if not file.stem.lower().startswith("groundtruth")]
    files = [file for file in files if file.suffix.lower() in USUAL_SUFFIXES] or files
    first: dict[int | str, Path] = {}
    for file in files:
        frame = int(file.stem) if file.stem.isdecimal() else file.stem
        twin = first.setdefault(frame, file)
        if twin != file:
            raise BadInput(f"{twin} and {file.name} are the same frame twice. Remove one of them.")
    return files


def of_files(files: Sequence[Path], origin: str, encoding: Encoding) -> Frames:
    """Make a sequence with one frame per file."""
    kept = [pictures_in(files[frame]) for frame in encoding.sample(len(files), origin)]
    for pages in kept:
        if len(pages) > 1:
            raise BadInput(f"{pages[0].file} has {len(pages)} pages, where one frame is expected. Save each apart.")
    return _checked([pages[0] for pages in kept], encoding)


def of_pages(pages: Sequence[Picture], origin: str, encoding: Encoding) -> Frames:
    return _checked([pages[frame] for frame in encoding.sample(len(pages), origin)], encoding)


def pictures_in(file: Path) -> list[Picture]:
    """Read the header of each picture in a file. Only a TIFF may have several."""
    with _reading(file):
        with file.open("rb") as stream:
            start = stream.read(4)
        if start.startswith((b"II", b"MM")):
            return _tiff_pages(file)
        if start == b"\x89PNG":
            return [_png(file)]
        if start.startswith(BY_FFMPEG):
            size, is_deep = video.still_header(file)
            return [Picture(file, size, curves.LINEAR if is_deep else curves.SRGB, partial(video.still_pixels, file))]
        for signature, opener in BY_PILLOW.items():
            if start.startswith(signature):
                return [_for_screens(file, opener)]
        raise ValueError("it is not a PNG, TIFF, JPEG, BMP, WebP, EXR or PPM")


def _checked(pictures: list[Picture], encoding: Encoding) -> Frames:
    first = pictures[0]
    for picture in pictures:
        check_size(*picture.size, str(picture.file))
        if picture.size != first.size:
            raise BadInput(
                f"{picture.file} is {picture.size[1]}×{picture.size[0]}, but {first.file.name} is {first.size[1]}×"
                f"{first.size[0]}. The frames of a sequence must have one size."
            )
    curve_names = dict.fromkeys(encoding.curve(picture.curve, picture.file).name for picture in pictures)
    return Frames(partial(_linear, pictures, encoding), len(pictures), tuple(curve_names))


def _linear(pictures: list[Picture], encoding: Encoding) -> Iterator[np.ndarray]:
    for picture in pictures:
        with _reading(picture.file):
            pixels = picture.decode()
        yield encoding.linear(pixels, str(picture.file), picture.curve, picture.maximum)


def _png(file: Path) -> Picture:
    """A PNG's chunks name its curve, in the standard's order. Without any, it is linear, as data sets' frames are."""
    with PngImageFile(file) as image:
        _require_still(image, file)
        with file.open("rb") as stream:
            _, is_coded, code = stream.read(image.tile[0][2]).partition(b"\x00\x00\x00\x04cICP")
        if is_coded:
            curve = curves.of_code(code[1])
        elif profile := image.info.get("icc_profile"):
            curve = curves.of_profile(profile)
        elif "srgb" in image.info:
            curve = curves.SRGB.declared()
        elif gamma := image.info.get("gamma"):
            curve = curves.power(1 / gamma).declared()
        else:
            curve = curves.LINEAR
        # Pillow would cut 16 bits to 8 without a word.
        return Picture(file, image.size[::-1], curve, lambda: imagecodecs.png_decode(file.read_bytes()))


def _for_screens(file: Path, opener: Any) -> Picture:
    def decode() -> np.ndarray:
        with opener(file) as image:  # libjpeg alone would fill a truncated file with grey
            return np.asarray(image.convert("RGB") if image.mode in ("CMYK", "P") else image)

    with opener(file) as image:
        _require_still(image, file)
        profile = image.info.get("icc_profile") if image.mode.startswith("RGB") else None
        return Picture(file, image.size[::-1], curves.of_profile(profile) if profile else curves.SRGB, decode)


def _require_still(image: Any, file: Path) -> None:
    if getattr(image, "is_animated", False):
        raise BadInput(f"{file} is an animation. Save its frames in a folder, or as a video.")


def _tiff_pages(file: Path) -> list[Picture]:
    def decode(number: int) -> np.ndarray:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages[number].aspage()
            return np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()

    pictures = []
    with tifffile.TiffFile(file) as tiff:
        if tiff.is_dng:
            raise BadInput(f"{file} is a raw file, whose first page is only a preview. Demosaic it to linear RGB.")
        for number, page in enumerate(entry.aspage() for entry in tiff.pages):
            if page.is_reduced or page.is_mask:  # a thumbnail, or transparency
                continue
            model = tifffile.PHOTOMETRIC(page.photometric).name
            is_jpeg = model == "YCBCR" and page.compression in (6, 7)  # which the codec turns into RGB
            is_bare = model == "MINISBLACK" and page.samplesperpixel >= 3  # as arrays are saved
            if model != "RGB" and not is_jpeg and not is_bare:
                raise BadInput(f"{file} is a TIFF in {COLOUR_MODELS.get(model, model.lower())}. Save it as RGB.")
            curve = curves.of_profile(page.iccprofile) if page.iccprofile else curves.LINEAR
            is_packed = page.dtype is not None and page.dtype.kind == "u" and page.bitspersample % 8
            maximum = 2**page.bitspersample - 1 if is_packed else None
            size = (page.imagelength, page.imagewidth)
            pictures.append(Picture(file, size, curve, partial(decode, number), maximum))
    if not pictures:
        raise ValueError("it has no page of full size")
    return pictures


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # each codec has errors of its own
        raise BadInput(f"The image {file} is corrupt or unreadable: {error}. Replace it.") from error
