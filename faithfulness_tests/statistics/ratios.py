"""A ratio of two sums over pairs of samples, such as the share of a difference that survives, with its interval."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

LEAST_SKEW = 0.01  # below it, a normal quantile serves


@dataclass(frozen=True)
class Ratio:
    """Pairs that share a sample or a group aren't independent, so the variance is dyadic (Aronow et al., 2015)."""

    value: float
    variance: float
    third_cumulant: float
    groups: float  # Kish's count, by how much each adds to the denominator
    pairs: int

    @classmethod
    def of(cls, numerators: np.ndarray, denominators: np.ndarray, groups: np.ndarray) -> "Ratio":
        """`groups` is [pairs, 2]. The two of a pair are in different groups."""
        total = denominators.sum()
        value = numerators.sum() / total
        residuals = (numerators - value * denominators) / total
        members = np.unique(groups, return_inverse=True)[1].reshape(-1)
        pulls = np.bincount(members, residuals.repeat(2))
        weights = np.bincount(members, denominators.repeat(2))
        independent = np.square(residuals).sum()
        dyadic = np.square(pulls).sum() - independent  # each pair is in two groups' pulls
        return cls(
            value=float(value),
            variance=float(max(dyadic, independent)),
            third_cumulant=float(2 * (pulls**3).sum()),
            groups=float(weights.sum() ** 2 / np.square(weights).sum()),
            pairs=len(numerators),
        )

    def high(self, alpha: float, unseen: float = 1.0) -> float:
        """It allows for one more group, whose share is `unseen`, as Clopper and Pearson's bound does."""
        return self._bound(alpha, max(unseen, self.value), side=1)

    def low(self, alpha: float) -> float:
        return self._bound(alpha, min(0.0, self.value), side=-1)

    def grown(self, times: float) -> "Ratio":
        """Return the same ratio, as so many times the data would give it."""
        cumulants = {"variance": self.variance / times, "third_cumulant": self.third_cumulant / times**2}
        return replace(self, groups=self.groups * times, pairs=self.pairs, **cumulants)

    def _bound(self, alpha: float, unseen: float, side: int) -> float:
        """Take the quantile of a gamma distribution that has the ratio's first three cumulants."""
        level = 1 - alpha / 2
        pull = (unseen - self.value) / (self.groups + 1)
        widening = stdtrit(max(self.groups - 1, 1), level) / ndtri(level)
        deviation = math.sqrt(self.variance * widening**2 + pull**2)
        if not deviation:
            return self.value
        skew = min(side * (self.third_cumulant + 2 * pull**3) / deviation**3, 2)
        quantile = ndtri(level)
        if skew > LEAST_SKEW:
            shape = 4 / skew**2
            quantile = (gammaincinv(shape, level) - shape) / math.sqrt(shape)
        return float(self.value + pull + side * quantile * deviation)
