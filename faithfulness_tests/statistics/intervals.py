"""The interval of a mean gain, for each kind of claim, and what it would take to narrow it enough."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from faithfulness_tests.statistics.units import Units, Values

Undecided = Callable[[float], tuple[float, float]]  # from an interval's half-width to the gains that it leaves open
LIKELY = 0.9  # the chance with which following the advice should decide a comparison
GROWTHS = (1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 100)
MOST_REPEATS = 20
UNSEEN_TAIL = 4  # a sample that flatters the model has missed most of the tail, and so understates its skew


class Needed(NamedTuple):
    growth: float  # how many times as many samples
    repeats: int | None = None  # trainings per fold, if more are needed


def interval_of(gains: Values, alpha: float, units: Units) -> "Interval":
    if units.of_recipe and len(gains) > 1:
        return RecipeInterval(gains, alpha, units)
    return Interval(gains, alpha, units)


class Interval:
    """It serves a claim about these trained models. The units are each fold's held-out samples, or their groups."""

    def __init__(self, gains: Values, alpha: float, units: Units) -> None:
        self.alpha = alpha
        self.units = units
        self.strata = units.strata(gains)
        if not all(np.isfinite(stratum.values).all() for stratum in self.strata):
            raise FloatingPointError("A measurement holds NaN or infinity, so it can't be judged.")
        self.gain = float(np.mean([stratum.values.mean() for stratum in self.strata]))
        self.groups = [len(stratum.sizes) for stratum in self.strata]
        self.exists = min(self.groups) > 1
        self.half = self.wary_half = math.inf
        if self.exists:
            self.sampling = sum(stratum.variance for stratum in self.strata) / len(self.strata) ** 2
            self.variance, self.freedom = self._spread(gains)
            self.half = self._half_width(self.variance, self.freedom)
            self.wary_half = max(self.half, self._wary_half())
        self.low = self.gain - self.half
        self.high = self.gain + self.half
        self.wary_low = self.gain - self.wary_half  # what a pass must clear

    def needed(self, undecided: Undecided) -> Needed:
        """Work out what would probably decide the comparison."""
        for growth in GROWTHS:
            if self._decides(self.sampling / growth, growth * self.freedom, undecided):
                return Needed(growth)
        return Needed(GROWTHS[-1])

    def _spread(self, gains: Values) -> tuple[float, float]:
        """Return the gain's variance, and its degrees of freedom."""
        return self.sampling, sum(self.groups) - len(self.groups)

    def _wary_half(self) -> float:
        """Student's bound is too hopeful where groups are uneven, or a few samples lose far more than any gains."""
        count = len(self.strata)
        variance = sum(stratum.jackknife_variance for stratum in self.strata) / count**2
        freedom = max(sum(stratum.effective_groups - 1 for stratum in self.strata), 1)
        t = float(stdtrit(freedom, 1 - self.alpha / 2))
        pulls = np.concatenate([stratum.pulls for stratum in self.strata]) / count
        standard_error = self.sampling**0.5 or 1
        cubes = (pulls / standard_error) ** 3
        skew = UNSEEN_TAIL * (cubes.sum() - math.sqrt(np.square(cubes).sum()) / 2)  # less half its standard error
        return math.sqrt(variance) * (t + max(-skew, 0) * (2 * t**2 + 1) / 6)  # Cornish and Fisher's term

    def _decides(self, variance: float, freedom: float, undecided: Undecided) -> bool:
        """The next gain is uncertain both by its own error and by this one's."""
        spread = math.sqrt(self.variance + variance) or 1e-300
        open_gains = np.array(undecided(self._half_width(variance, freedom)))
        ends = (open_gains - self.gain) / spread
        chance_undecided = np.diff(stdtr(self.freedom, ends))[0]
        return bool(chance_undecided <= 1 - LIKELY)

    def _half_width(self, variance: float, freedom: float) -> float:
        return float(stdtrit(freedom, 1 - self.alpha / 2)) * math.sqrt(variance)


class RecipeInterval(Interval):
    """It serves a claim about a recipe, so the units are trainings.

    Repeats don't shrink the error of the samples that they share.
    """

    def _spread(self, gains: Values) -> tuple[float, float]:
        # Repeats of a checkpoint, or of a model that learns nothing, are one training.
        distinct = {(fold, gains[training].tobytes()): training for training, fold in enumerate(self.units.folds)}
        alone = [self.units.stratum(gains, [training]) for training in distinct.values()]
        self.training = 0.0
        if len(alone) == 1:
            return super()._spread(gains)
        between = float(np.var([stratum.values.mean() for stratum in alone], ddof=1))
        within = float(np.mean([stratum.variance for stratum in alone]))
        self.training = max(between - within, 0.0)
        variance = self.training / len(alone) + self.sampling
        means = [stratum.values.mean() for stratum in self.strata]
        if len(means) > 1:  # a fold's repeats also share their training data, and whatever that does to them
            variance = max(variance, float(np.var(means, ddof=1)) / len(means))
        return variance, len(alone) - 1

    def _wary_half(self) -> float:
        return self.half

    def needed(self, undecided: Undecided) -> Needed:
        folds = len(self.strata)
        present = len(self.units.folds) // folds
        repeat_counts = range(present, max(present, MOST_REPEATS) + 1)
        choices = list(product((1, *GROWTHS), repeat_counts))[1:]  # the first would change nothing

        def decides(growth: float, repeats: int) -> bool:
            variance = self.training / (folds * repeats) + self.sampling / growth
            return self._decides(variance, folds * repeats - 1, undecided)

        growth, repeats = next((choice for choice in choices if decides(*choice)), choices[-1])
        return Needed(growth, repeats if repeats > present else None)


def paired_fall(before: np.ndarray, now: np.ndarray, groups: np.ndarray, alpha: float) -> tuple[float, float, float]:
    """Return the mean fall and the ends of its interval. `before` and `now` each have a score per sample."""
    units = Units([0], [np.arange(len(now))], [groups], [""])
    interval = Interval([before - now], alpha, units)
    return interval.gain, interval.low, interval.high


def unpaired_fall(before: tuple[float, float], now: tuple[float, float]) -> tuple[float, float, float]:
    """Return the fall and the ends of its interval, from each run's score and its interval's half-width."""
    score_before, half_before = before
    score_now, half_now = now
    fall = score_before - score_now
    half = math.hypot(half_before, half_now)
    return fall, fall - half, fall + half
