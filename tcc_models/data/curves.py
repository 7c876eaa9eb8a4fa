"""A transfer curve turns stored values in [0, 1] into linear light."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np


@dataclass(frozen=True)
class Curve:
    name: str
    to_linear: Callable[[np.ndarray], np.ndarray] | None  # None for one that isn't known here

    def declared(self) -> "Curve":
        return replace(self, name=f"{self.name}, as declared")


def _srgb(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _hlg(values: np.ndarray) -> np.ndarray:
    """Return the scene's light, by ITU-R BT.2100."""
    return np.where(values <= 0.5, values**2 / 3, (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12)


def _pq(values: np.ndarray) -> np.ndarray:
    """This follows SMPTE ST 2084, with 10,000 cd/m² as white."""
    root = values ** (1 / 78.84375)
    return ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def power(exponent: float) -> Curve:
    if abs(exponent - 1) < 1e-4:
        return LINEAR
    return Curve(f"gamma {exponent:.3g}", lambda values: values**exponent)


LINEAR = Curve("linear", lambda values: values)
SRGB = Curve("sRGB", _srgb)
HLG = Curve("HLG", _hlg)
PQ = Curve("PQ", _pq)
BY_SETTING = {"linear": LINEAR, "srgb": SRGB, "hlg": HLG, "pq": PQ}
UNSPECIFIED = (0, 2)
ORDINARY_VIDEO = (1, 6, 7, 11, 12, 14, 15)  # BT.709 and its kin, which a screen shows much as it shows sRGB


def of_code(code: int) -> Curve:
    """Look a curve up by its number in ITU-T H.273, which videos and a PNG's cICP chunk use."""
    if code in (*UNSPECIFIED, *ORDINARY_VIDEO):
        return SRGB
    known = {4: power(2.2), 5: power(2.8), 8: LINEAR, 13: SRGB, 16: PQ, 18: HLG}
    return known[code].declared() if code in known else Curve(f"the transfer curve number {code} of H.273", None)


@cache
def of_profile(profile: bytes) -> Curve:
    """Return an ICC profile's curve for grey. Its primaries are left alone, as a camera's are."""
    import imagecodecs

    ramp = np.linspace(0, 1, 4096, dtype=np.float32)
    try:
        greys = np.repeat(ramp, 3).reshape(1, -1, 3)
        target = imagecodecs.cms_profile("xyz")
        light = imagecodecs.cms_transform(greys, profile, target, colorspace="rgb", outcolorspace="xyz")[0, :, 1]
    except Exception:  # each fault of a profile has an error of its own
        return Curve("an ICC profile that isn't one of RGB, or can't be read", None)
    light = (light - light[0]) / (light[-1] - light[0])
    for curve in (LINEAR, SRGB):
        if curve.to_linear and np.abs(curve.to_linear(ramp) - light).max() < 1e-3:
            return curve.declared()
    return Curve("its ICC profile's", lambda values: np.interp(values, ramp, light).astype(np.float32))


def srgb_encoded(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
