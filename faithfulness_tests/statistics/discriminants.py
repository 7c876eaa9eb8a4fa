"""Linear discriminant analysis, and the correlations that compare saliency with its direction."""

from typing import Any

import numpy as np

SHRINKAGE = 0.5
NULL_DRAWS = 199


def fit_lda(features: np.ndarray, labels: np.ndarray) -> Any:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=SHRINKAGE).fit(features, labels)


def permuted_directions(features: np.ndarray, labellings: np.ndarray) -> np.ndarray:
    """Return `fit_lda`'s direction, up to scale, for each row of boolean labels, from one eigendecomposition.

    The within-class covariance is the total one less a term along the difference of the means. By the
    Sherman–Morrison formula that term only rescales the direction, so just the shrinkage target varies.
    """
    centred = features - features.mean(0)
    spread, axes = np.linalg.eigh(centred.T @ centred / len(features))
    share = labellings.mean(1, keepdims=True)
    differences = labellings @ centred / (len(features) * share * (1 - share)).clip(1e-30)
    target = (spread.sum() - share * (1 - share) * (differences**2).sum(1, keepdims=True)) / len(spread)
    shrunk = ((1 - SHRINKAGE) * spread + SHRINKAGE * target).clip(1e-30)
    return (differences @ axes / shrunk) @ axes.T


def batched_directions(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `fit_lda`'s direction, up to scale, for each set of features [sets, N, p] under one boolean labelling."""
    means = [features[:, side].mean(1, keepdims=True, dtype=np.float64) for side in (~labels, labels)]
    centred = features - np.where(labels[:, None], means[1], means[0])
    within = centred.mT @ centred / len(labels)
    target = np.trace(within, axis1=1, axis2=2)[:, None, None] / features.shape[2] * np.eye(features.shape[2])
    shrunk = (1 - SHRINKAGE) * within + SHRINKAGE * target
    return (np.linalg.pinv(shrunk) @ (means[1] - means[0]).mT)[..., 0]


def correlations(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return Pearson's r of each row with each of the others. A constant row scores 0."""
    return standardised(rows) @ standardised(others).T


def cosines(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return _unit(rows) @ _unit(others).T


def standardised(rows: np.ndarray) -> np.ndarray:
    """Centre each row and give it unit length. A row that varies only by float32 rounding becomes all zero."""
    rows = np.asarray(rows, dtype=np.float64)
    varies = np.ptp(rows, axis=-1, keepdims=True) > 1e-6 * np.abs(rows).max(axis=-1, keepdims=True)
    return _unit(rows - rows.mean(axis=-1, keepdims=True)) * varies


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-300)
