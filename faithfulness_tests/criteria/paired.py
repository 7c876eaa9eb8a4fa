"""The paired rule: one variant's gain over a control, sequence by sequence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from faithfulness_tests.criteria.verdicts import Comparison, Verdict
from faithfulness_tests.thresholds import Thresholds

MOST_FOLDS = 100
MOST_GROWTH = 1000
ROUNDING = 1e-5  # a loss this small is float32 noise between equal masks


@dataclass(frozen=True)
class Divergence:
    """The distance between two compared sets of masks, and the distance that counts as high."""

    distance: float
    threshold: float

    @classmethod
    def between(cls, distance: float, floor: float, ceiling: float, thresholds: Thresholds) -> "Divergence":
        fixed = thresholds.divergence_threshold
        return cls(distance, max(thresholds.divergence_minimum, (floor + ceiling) / 2) if fixed is None else fixed)

    @property
    def high(self) -> bool:
        return self.distance >= self.threshold


class Interval:
    """The mean gain over folds, and its two-sided interval."""

    def __init__(self, gains: Sequence[np.ndarray], alpha: float) -> None:
        if not all(np.isfinite(fold).all() for fold in gains):
            raise FloatingPointError("A measurement holds NaN or infinity, so it can't be judged.")
        self.means = [float(fold.mean()) for fold in gains]
        self.gain = float(np.mean(self.means))
        self.alpha, self.folds, self.sequences = alpha, len(gains), sum(map(len, gains))
        self.exists = min(map(len, gains)) > 1
        self.half = math.inf
        if self.exists:
            self.within = float(np.mean([fold.var(ddof=1) / len(fold) for fold in gains]))
            self.between = float(np.var(self.means, ddof=1)) if self.folds > 1 else 0.0
            self.half = self._half_width(self.folds)
        self.low, self.high = self.gain - self.half, self.gain + self.half

    def remedy(self, room: float) -> str:
        """What would shrink the interval's half-width below `room`, if the gain stayed as it is."""
        if not self.exists:
            return "at least two held-out sequences in every fold are needed"
        if self.between > self.within:
            for folds in range(self.folds + 1, MOST_FOLDS):
                if self._half_width(folds) < room:
                    return f"the folds disagree; about {folds} folds of this size would decide it"
            return f"the folds disagree, and even {MOST_FOLDS} folds might not decide it"
        if self.half >= room * math.sqrt(MOST_GROWTH):
            return f"even {MOST_GROWTH} times the sequences might not decide it"
        needed = self.sequences * (self.half / room) ** 2
        step = 10 ** max(0, int(math.log10(needed)) - 1)
        return f"about {(int(needed) // step + 1) * step:,} sequences, instead of {self.sequences:,}, would decide it"

    def _half_width(self, folds: int) -> float:
        freedom = folds - 1 if folds > 1 else self.sequences - 1
        return float(stdtrit(freedom, 1 - self.alpha / 2)) * math.sqrt(max(self.between, self.within) / folds)


def compare(
    name: str,
    candidate: Sequence[np.ndarray],
    control: Sequence[np.ndarray],
    thresholds: Thresholds,
    *,
    mask: str | None = None,
    divergence: Divergence | None = None,
    unit: str = "°",
    decides: bool = True,
) -> Comparison:
    """Lower is better. Without a `divergence`, the two sides are taken to differ by construction."""
    interval = Interval([worse - better for better, worse in zip(candidate, control, strict=True)], thresholds.alpha)
    candidate_mean, control_mean = (float(np.mean([fold.mean() for fold in side])) for side in (candidate, control))
    delta = thresholds.smallest_gain * control_mean
    verdict, reason = _decide(interval, delta, divergence, unit)
    return Comparison(
        control=name,
        mask=mask,
        verdict=verdict,
        reason=reason,
        gain=interval.gain,
        low=interval.low if interval.exists else None,
        high=interval.high if interval.exists else None,
        delta=delta,
        fold_gains=interval.means,
        candidate_mean=candidate_mean,
        control_mean=control_mean,
        unit=unit,
        divergence=divergence.distance if divergence else None,
        threshold=divergence.threshold if divergence else None,
        decides=decides,
    )


def _decide(interval: Interval, delta: float, divergence: Divergence | None, unit: str) -> tuple[Verdict, str]:
    gain = interval.gain
    if interval.low > 0 and gain >= delta:
        return "pass", f"the gain of {gain:.2f}{unit} is clear"
    if interval.high < delta:
        small = f"the gain is at most {interval.high:.3f}{unit}, under δ = {delta:.3f}{unit}"
        if divergence is None or divergence.high or interval.high < -ROUNDING:
            return "fail", small
        distances = f"distance {divergence.distance:.2f}, where {divergence.threshold:.2f} is needed"
        return (
            "inconclusive",
            f"{small}, but the masks are too alike to tell ({distances}); sharper masks would decide it",
        )
    room = gain if gain >= delta else delta - gain
    return "inconclusive", f"there is too little data to judge a gain of {gain:.2f}{unit}: {interval.remedy(room)}"
