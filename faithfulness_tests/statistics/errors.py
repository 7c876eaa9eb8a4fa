"""The statistics of a model's errors that Rizzo et al. report."""

import numpy as np
from numpy.typing import ArrayLike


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
