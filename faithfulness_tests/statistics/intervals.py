"""The interval of a mean gain, for each kind of claim, and what it would take to narrow it enough."""

import math
from collections.abc import Callable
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
    return (RecipeInterval if units.of_recipe and len(gains) > 1 else Interval)(gains, alpha, units)


class Interval:
    """For a claim about these trained models: the units are held-out samples, or their groups, within each fold."""

    def __init__(self, gains: Values, alpha: float, units: Units) -> None:
        self.alpha, self.units, self.strata = alpha, units, units.strata(gains)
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
        self.low, self.high = self.gain - self.half, self.gain + self.half
        self.wary_low = self.gain - self.wary_half  # what a pass must clear

    def needed(self, undecided: Undecided) -> Needed:
        """What would probably decide the comparison."""
        for growth in GROWTHS:
            if self._decides(self.sampling / growth, growth * self.freedom, undecided):
                return Needed(growth)
        return Needed(GROWTHS[-1])

    def _spread(self, gains: Values) -> tuple[float, float]:
        """The gain's variance, and its degrees of freedom."""
        return self.sampling, sum(self.groups) - len(self.groups)

    def _wary_half(self) -> float:
        """Student's bound is too hopeful where groups are uneven, or a few samples lose far more than any gains."""
        count = len(self.strata)
        variance = sum(stratum.jackknife_variance for stratum in self.strata) / count**2
        t = float(stdtrit(max(sum(stratum.effective_groups - 1 for stratum in self.strata), 1), 1 - self.alpha / 2))
        cubes = (np.concatenate([stratum.pulls for stratum in self.strata]) / count / (self.sampling**0.5 or 1)) ** 3
        skew = UNSEEN_TAIL * (cubes.sum() - math.sqrt(np.square(cubes).sum()) / 2)  # less half its standard error
        return math.sqrt(variance) * (t + max(-skew, 0) * (2 * t**2 + 1) / 6)  # Cornish and Fisher's term

    def _decides(self, variance: float, freedom: float, undecided: Undecided) -> bool:
        """The next gain is uncertain both by its own error and by this one's."""
        spread = math.sqrt(self.variance + variance) or 1e-300
        ends = (np.array(undecided(self._half_width(variance, freedom))) - self.gain) / spread
        return bool(np.diff(stdtr(self.freedom, ends))[0] <= 1 - LIKELY)

    def _half_width(self, variance: float, freedom: float) -> float:
        return float(stdtrit(freedom, 1 - self.alpha / 2)) * math.sqrt(variance)


class RecipeInterval(Interval):
    """For a claim about a recipe: the units are trainings. Repeats don't shrink the error of the samples they share."""

    def _spread(self, gains: Values) -> tuple[float, float]:
        # Repeats of a checkpoint, or of a model that learns nothing, are one training.
        distinct = list({(fold, gains[k].tobytes()): k for k, fold in enumerate(self.units.folds)}.values())
        alone = [self.units.stratum(gains, [training]) for training in distinct]
        self.training = 0.0
        if len(alone) == 1:
            return super()._spread(gains)
        between = float(np.var([stratum.values.mean() for stratum in alone], ddof=1))
        self.training = max(between - float(np.mean([stratum.variance for stratum in alone])), 0.0)
        variance, means = self.training / len(alone) + self.sampling, [s.values.mean() for s in self.strata]
        if len(means) > 1:  # a fold's repeats also share their training data, and whatever that does to them
            variance = max(variance, float(np.var(means, ddof=1)) / len(means))
        return variance, len(alone) - 1

    def _wary_half(self) -> float:
        return self.half

    def needed(self, undecided: Undecided) -> Needed:
        folds = len(self.strata)
        present = len(self.units.folds) // folds
        choices = [(g, r) for g in (1, *GROWTHS) for r in range(present, max(present, MOST_REPEATS) + 1)][1:]

        def decides(growth: float, repeats: int) -> bool:
            variance = self.training / (folds * repeats) + self.sampling / growth
            return self._decides(variance, folds * repeats - 1, undecided)

        growth, repeats = next((choice for choice in choices if decides(*choice)), choices[-1])
        return Needed(growth, repeats if repeats > present else None)


def paired_fall(before: np.ndarray, now: np.ndarray, groups: np.ndarray, alpha: float) -> tuple[float, float, float]:
    """With its interval. Each has a score per sample."""
    found = Interval([before - now], alpha, Units([0], [np.arange(len(now))], [groups], [""]))
    return found.gain, found.low, found.high


def unpaired_fall(before: tuple[float, float], now: tuple[float, float]) -> tuple[float, float, float]:
    """From each run's score, and its interval's half-width."""
    fall, half = before[0] - now[0], math.hypot(before[1], now[1])
    return fall, fall - half, fall + half
