"""The angular error and its statistics."""

import numpy as np
from numpy.typing import ArrayLike


def angular_error(estimates: ArrayLike, illuminants: ArrayLike) -> np.ndarray:
    """Degrees between colours [..., 3], in float64.

    A zero vector has no direction, and atan2 would score it as perfect. It counts as white: no correction.
    """
    a, b = (np.asarray(colours, dtype=np.float64) for colours in (estimates, illuminants))
    a, b = (np.where(colours.any(axis=-1, keepdims=True), colours, 1.0) for colours in (a, b))
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(axis=-1)))


def error_statistics(errors: ArrayLike) -> dict[str, float]:
    ordered = np.sort(np.asarray(errors, dtype=np.float64))
    count = len(ordered)
    lower, median, upper, percentile_95 = np.percentile(ordered, [25, 50, 75, 95])
    statistics = {
        "mean": ordered.mean(),
        "median": median,
        "trimean": (lower + 2 * median + upper) / 4,
        "best_25": ordered[: max(1, count // 4)].mean(),
        "worst_25": ordered[-max(1, count // 4) :].mean(),
        "worst_5": ordered[-max(1, count // 20) :].mean(),
        "percentile_95": percentile_95,
    }
    return {name: float(value) for name, value in statistics.items()}
