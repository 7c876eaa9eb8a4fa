"""The interval of a mean gain, for each kind of claim, and what it would take to narrow it enough."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import stdtr, stdtrit

from faithfulness_tests.statistics.units import Units, Values

Undecided = Callable[[float], tuple[float, float]]  # from an interval's half-width to the gains that it leaves open
LIKELY = 0.9  # the chance with which following the advice should decide a comparison
GROWTHS = (1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 100)
MOST_REPEATS = 20
UNSEEN_TAIL = 4  # a sample that flatters the model has missed most of the tail, and so understates its skew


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

    def remedy(self, undecided: Undecided) -> str:
        """A setting or an amount of data, after which the comparison is likely to be decided."""
        if not self.exists:
            fewer = sum(self.groups) // 2
            setting = f"set `folds={fewer}`, or " if 2 <= fewer < len(self.groups) else ""
            return f"every fold needs two independent held-out groups; {setting}add data from other groups"
        return f"{self._change(undecided)} would probably decide it"

    def remedy_around(self, bound: float) -> str:
        """For a rule that asks on which side of `bound` the interval lies."""
        return self.remedy(lambda half: (bound - half, bound + half))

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

    def _change(self, undecided: Undecided) -> str:
        enough = (g for g in GROWTHS if self._decides(self.sampling / g, g * self.freedom, undecided))
        return self._more_data(next(enough, GROWTHS[-1]))

    def _decides(self, variance: float, freedom: float, undecided: Undecided) -> bool:
        """The next gain is uncertain both by its own error and by this one's."""
        spread = math.sqrt(self.variance + variance) or 1e-300
        ends = (np.array(undecided(self._half_width(variance, freedom))) - self.gain) / spread
        return bool(np.diff(stdtr(self.freedom, ends))[0] <= 1 - LIKELY)

    def _more_data(self, growth: float) -> str:
        samples = sum(len(stratum.values) for stratum in self.strata)
        if self.units.cap:
            wanted = _round_up(growth * samples / self.units.share / len(set(self.units.folds)))
            where = " in each fold" if len(set(self.units.folds)) > 1 else ""
            if wanted > self.units.available:
                return f"more data, with about {wanted:,} held-out samples{where} and not {self.units.available:,.0f},"
            return f"`{self.units.cap}={wanted}`, with that many held-out samples{where},"
        count, what = (samples, "samples") if samples == sum(self.groups) else (sum(self.groups), "groups")
        return f"more data, with about {_round_up(growth * count):,} held-out {what}, instead of {count:,},"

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

    def _change(self, undecided: Undecided) -> str:
        folds = len(self.strata)
        present = len(self.units.folds) // folds
        choices = [(g, r) for g in (1, *GROWTHS) for r in range(present, max(present, MOST_REPEATS) + 1)][1:]

        def decides(growth: float, repeats: int) -> bool:
            variance = self.training / (folds * repeats) + self.sampling / growth
            return self._decides(variance, folds * repeats - 1, undecided)

        growth, repeats = next((choice for choice in choices if decides(*choice)), choices[-1])
        changes = [f"`repeats={repeats}`"] if repeats > present else []
        return " with ".join(changes + ([self._more_data(growth)] if growth > 1 else []))


def _round_up(count: float) -> int:
    """To two significant digits."""
    step = 10 ** max(0, int(math.log10(count)) - 1)
    return math.ceil(count / step) * step
