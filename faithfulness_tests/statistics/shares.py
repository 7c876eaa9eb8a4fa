"""The share of samples on which something holds, with Clopper and Pearson's interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from faithfulness_tests.statistics.units import Units, Values


@dataclass(frozen=True)
class Share:
    """Samples of one group may all agree, so the interval rests on the effective number of groups."""

    value: float
    samples: int
    groups: float
    alpha: float  # two-sided

    @classmethod
    def of(cls, outcomes: Values, units: Units, alpha: float) -> "Share":
        """Each outcome lies between 0 and 1. All models' samples are pooled, and repeats are averaged first."""
        strata = [stratum for stratum in units.strata(outcomes) if len(stratum.values)]
        if not strata:
            return cls(np.nan, 0, 0.0, alpha)
        values = np.concatenate([stratum.values for stratum in strata])
        sizes = np.concatenate([stratum.sizes for stratum in strata])
        return cls(float(values.mean()), len(values), float(sizes.sum() ** 2 / np.square(sizes).sum()), alpha)

    @property
    def low(self) -> float:
        hits = self.value * self.groups
        return float(betaincinv(hits, self.groups - hits + 1, self.alpha / 2)) if self.value > 0 else 0.0

    @property
    def high(self) -> float:
        hits = self.value * self.groups
        return float(betaincinv(hits + 1, self.groups - hits, 1 - self.alpha / 2)) if self.value < 1 else 1.0
