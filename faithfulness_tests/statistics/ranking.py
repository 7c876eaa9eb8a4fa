"""Ranks among explainers that were scored on the same samples, and the fall of a score between two runs."""

import math
from collections.abc import Mapping
from itertools import combinations, takewhile

import numpy as np

from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.units import Units, Values

ROUNDING = 1e-6  # of the largest score: two methods that give one map differ by no more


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


def paired_fall(before: np.ndarray, now: np.ndarray, groups: np.ndarray, alpha: float) -> tuple[float, float, float]:
    """With its interval. Each has a score per sample."""
    found = Interval([before - now], alpha, Units([0], [np.arange(len(now))], [groups], [""]))
    return found.gain, found.low, found.high


def unpaired_fall(before: tuple[float, float], now: tuple[float, float]) -> tuple[float, float, float]:
    """From each run's score, and its interval's half-width."""
    fall, half = before[0] - now[0], math.hypot(before[1], now[1])
    return fall, fall - half, fall + half
