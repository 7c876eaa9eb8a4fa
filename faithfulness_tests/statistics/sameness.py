"""Whether two maps are one, but for their sign and scale."""

from collections.abc import Sequence

import numpy as np

SAME = 0.999  # |Pearson's r|
FEWEST_FEATURES = 3  # any two maps of fewer are alike


def sameness(ours: np.ndarray, theirs: np.ndarray) -> float:
    """1 or 0, or NaN where either map is blank."""
    if len(ours) < FEWEST_FEATURES or not np.ptp(ours) or not np.ptp(theirs):
        return np.nan
    return float(abs(np.corrcoef(ours / np.ptp(ours), theirs / np.ptp(theirs))[0, 1]) >= SAME)


def share_the_same(folds: Sequence[np.ndarray]) -> float:
    """Of the samples on which neither map is blank. One such sample tells nothing."""
    known = np.ma.masked_invalid(np.concatenate(folds)).compressed()
    return float(known.mean()) if len(known) > 1 else 0.0


def are_mostly_the_same(folds: Sequence[np.ndarray]) -> bool:
    return share_the_same(folds) > 0.5
