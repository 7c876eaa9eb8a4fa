"""Ranks: of a map's cells, and of explainers that were scored on the same samples."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from faithfulness_tests.statistics.discriminants import standardised
from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.units import Units, Values

ROUNDING = 1e-6  # of the largest score: two methods that give one map differ by no more


def rank_similarity(learned: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return |Spearman's ρ| along the last axis: a map that is only inverted has not changed."""
    return np.abs(rank_correlation(learned, other))


def rank_correlation(learned: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return Spearman's ρ along the last axis.

    A learned map that is flat has nothing to lose, so it counts as unchanged. Against another that is flat, the
    result is NaN: a gain that fell to zero hides the pattern, and doesn't show that the pattern was learned.
    """
    from scipy.stats import rankdata

    first = standardised(rankdata(np.nan_to_num(learned), axis=-1))
    second = standardised(rankdata(np.nan_to_num(other), axis=-1))
    similarity = np.where(second.any(axis=-1), (first * second).sum(axis=-1), np.nan)
    return np.where(standardised(learned).any(axis=-1), similarity, 1.0)


def similarity_where_marked(learned: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return each pair's rank similarity, without the cells that are zero in both: many methods are on any black pixel.

    Leaving those out makes unrelated sparse maps look opposed, so an inversion is read from the whole maps.
    """
    marked = (learned != 0) | (other != 0)
    within = [
        rank_correlation(a[kept], b[kept]) if kept.any() else 1.0
        for a, b, kept in zip(learned, other, marked, strict=True)
    ]
    inversion = -rank_correlation(learned, other)
    return np.maximum(np.maximum(np.array(within), inversion), 0)


def known_mean(similarities: ArrayLike, axis: int) -> np.ndarray:
    """Average the values that aren't NaN. The mean is NaN where all are."""
    return np.ma.masked_invalid(similarities).mean(axis).filled(np.nan)


def ranks(scores: Mapping[str, Values], units: Units, alpha: float, delta: float = 0.0) -> dict[str, int]:
    """Rank 1 has the highest scores, down to the first that another leads clearly, and by δ. Rank 2 begins there.

    So a noisy score, which nothing beats clearly, never ranks above a higher one.
    α is shared among all pairs, as by Bonferroni.
    """
    pairs = list(combinations(scores, 2))
    least = ROUNDING * max(abs(units.mean(values)) for values in scores.values())
    beats: set[tuple[str, str]] = set()
    for pair in pairs:
        for one, other in (pair, pair[::-1]):
            gains = list(map(np.ma.subtract, scores[one], scores[other]))
            lead = Interval(gains, alpha / len(pairs), units)
            if lead.wary_low > least and lead.gain >= delta:
                beats.add((one, other))

    rank_of: dict[str, int] = {}
    rank = 1
    unranked = sorted(scores, key=lambda name: -units.mean(scores[name]))
    while unranked:
        unbeaten: list[str] = []
        for name in unranked:
            if any((other, name) in beats for other in unranked):
                break
            unbeaten.append(name)
        rank_of |= dict.fromkeys(unbeaten or unranked, rank)
        unranked = [name for name in unranked if name not in rank_of]
        rank += 1
    return rank_of
