"""The angular error."""

import numpy as np
from numpy.typing import ArrayLike


def angular_error(estimates: ArrayLike, illuminants: ArrayLike) -> np.ndarray:
    """Degrees between colours [..., 3], in float64.

    A zero vector has no direction, and atan2 would score it as perfect. It counts as white: no correction.
    """
    a, b = (np.asarray(colours, dtype=np.float64) for colours in (estimates, illuminants))
    a, b = (np.where(colours.any(axis=-1, keepdims=True), colours, 1.0) for colours in (a, b))
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(axis=-1)))
