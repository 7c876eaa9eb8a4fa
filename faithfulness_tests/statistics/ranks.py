"""Ranks: of a map's cells, and of explainers that were scored on the same samples."""

from collections.abc import Mapping
from itertools import combinations, takewhile

import numpy as np
from numpy.typing import ArrayLike

from faithfulness_tests.statistics.discriminants import standardised
from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.units import Units, Values

ROUNDING = 1e-6  # of the largest score: two methods that give one map differ by no more


def rank_similarity(learned: np.ndarray, other: np.ndarray) -> np.ndarray:
    """|Spearman's ρ| along the last axis: a map that is only inverted has not changed."""
    return np.abs(rank_correlation(learned, other))


def rank_correlation(learned: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Spearman's ρ along the last axis.

    A learned map that is flat has nothing to lose, so it counts as unchanged. Against another that is flat, the
    result is NaN: a gain that fell to zero hides the pattern, and doesn't show that the pattern was learned.
    """
    from scipy.stats import rankdata

    first, second = (standardised(rankdata(np.nan_to_num(maps), axis=-1)) for maps in (learned, other))
    similarity = np.where(second.any(axis=-1), (first * second).sum(axis=-1), np.nan)
    return np.where(standardised(learned).any(axis=-1), similarity, 1.0)


def similarity_where_marked(learned: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each pair's rank similarity, without the cells that are zero in both: many methods are on any black pixel.

    Leaving those out makes unrelated sparse maps look opposed, so an inversion is read from the whole maps.
    """
    marked = (learned != 0) | (other != 0)
    within = [
        rank_correlation(a[kept], b[kept]) if kept.any() else 1.0
        for a, b, kept in zip(learned, other, marked, strict=True)
    ]
    return np.maximum(np.maximum(np.array(within), -rank_correlation(learned, other)), 0)


def known_mean(similarities: ArrayLike, axis: int) -> np.ndarray:
    """Over those that aren't NaN; NaN where all are."""
    return np.ma.masked_invalid(similarities).mean(axis).filled(np.nan)


def ranks(scores: Mapping[str, Values], units: Units, alpha: float) -> dict[str, int]:
    """Rank 1 has the highest scores, down to the first that another clearly beats. Rank 2 begins there, and so on.

    So a noisy score, which nothing beats clearly, never ranks above a higher one.
    α is shared among all pairs, as by Bonferroni.
    """
    pairs = list(combinations(scores, 2))
    least = ROUNDING * max(abs(units.mean(own)) for own in scores.values())
    beats = {
        (one, other)
        for pair in pairs
        for one, other in (pair, pair[::-1])
        if Interval(list(map(np.ma.subtract, scores[one], scores[other])), alpha / len(pairs), units).wary_low > least
    }
    found: dict[str, int] = {}
    by_score = sorted(scores, key=lambda name: -units.mean(scores[name]))
    while rest := [name for name in by_score if name not in found]:
        best = list(takewhile(lambda name: not any((other, name) in beats for other in rest), rest))
        found |= dict.fromkeys(best or rest, max(found.values(), default=0) + 1)
    return found
