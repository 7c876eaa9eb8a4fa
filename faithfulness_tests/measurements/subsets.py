"""Parts of a fold, for measurements that would be too dear on the whole."""

import numpy as np

MOST_FITTED = 2000


def spread_over(indices: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the indices, evenly spaced and in order."""
    return indices[np.unique(np.linspace(0, len(indices) - 1, most).astype(int))]


def for_linear_fit(indices: np.ndarray) -> np.ndarray:
    """Every n-th, so that a regression's memory doesn't grow with the data."""
    return indices[:: -(-len(indices) // MOST_FITTED)]
