"""An encoding says how stored pixel values become linear light."""

from dataclasses import dataclass

import numpy as np

from faithfulness_tests.problems import BadInput
from tcc_models.data.curves import BY_SETTING, LINEAR, Curve

MAX_PIXELS = 200_000_000
MAX_FRAMES = 1000


@dataclass(frozen=True)
class Encoding:
    """None leaves a setting to the file: black 0, white at its maximum, and the curve that it declares or implies."""

    black_level: float | None = None
    white_level: float | None = None
    transfer: str | None = None
    frame_step: int = 1  # keep every n-th frame, counted back from the last, which is the shot

    def curve(self, own: Curve, origin: object) -> Curve:
        if self.transfer:
            return BY_SETTING[self.transfer]
        if not own.to_linear:
            raise BadInput(f"{origin} has {own.name}. Convert it, or set the study's `transfer`.")
        return own

    def linear(self, pixels: np.ndarray, origin: str, curve: Curve = LINEAR, maximum: int | None = None) -> np.ndarray:
        """Turn RGB or RGBA pixels into float32 RGB in [0, 1]. `maximum` is for files with fewer bits than the type."""
        if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or pixels.dtype.kind not in "uif":
            raise BadInput(f"{origin} holds {pixels.dtype} pixels of shape {pixels.shape}. Frames must be H×W×3 RGB.")
        pixels = pixels[..., :3]
        if not np.isfinite(pixels).all():
            raise BadInput(f"{origin} has NaN or infinite pixels. Replace them, or leave the sequence out.")
        is_float = pixels.dtype.kind == "f"
        black = self.black_level or 0
        white = self.white_level or maximum or (1.0 if is_float else np.iinfo(pixels.dtype).max)
        if self.white_level is None and not maximum and (is_float or pixels.itemsize > 2):
            _check_range(pixels, origin)
        if black >= white:
            raise BadInput(f"{origin}: the black level {black} is not below the white level {white}.")
        values = ((pixels.astype(np.float32) - black) / np.float32(white - black)).clip(0, 1)
        to_linear = self.curve(curve, origin).to_linear
        assert to_linear
        return to_linear(values)

    def sample(self, count: int, origin: str) -> range:
        """Return the frames to keep, out of `count`."""
        kept = range((count - 1) % self.frame_step, count, self.frame_step)
        if not count:
            raise BadInput(f"{origin} has no frames.")
        if len(kept) > MAX_FRAMES:
            raise BadInput(
                f"{origin} has {len(kept)} frames after sampling, and the limit is {MAX_FRAMES}. Raise the study's "
                "`frame_step`, or cut the sequence."
            )
        return kept

    def describe(self) -> str:
        white = "each file's maximum" if self.white_level is None else f"{self.white_level:g}"
        curve = self.transfer or "each file's own, and linear for arrays"
        step = f" One frame in {self.frame_step} is kept." if self.frame_step > 1 else ""
        return f"Black level: {self.black_level or 0:g}. White level: {white}. Transfer curve: {curve}.{step}"


def check_size(height: int, width: int, origin: str) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise BadInput(f"{origin} is {width}×{height}. A frame must have between 1 pixel and 200 megapixels.")


def _check_range(pixels: np.ndarray, origin: str) -> None:
    """Stop where the type's range is plainly not the data's: the frames would come out all white or all black."""
    low = pixels.min()
    high = pixels.max()
    is_float = pixels.dtype.kind == "f"
    beyond_unit_range = is_float and (low < -0.01 or high > 1.01)
    fits_in_16_bits = not is_float and 0 < high <= 65535
    if beyond_unit_range or fits_in_16_bits:
        raise BadInput(
            f"{origin} has {pixels.dtype} values from {low:g} to {high:g}. Save floats in [0, 1], or uint8 or "
            "uint16, or set the study's `white_level`."
        )
