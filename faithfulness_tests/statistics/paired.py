"""The paired rule: one variant's gain over a control, sequence by sequence."""

from dataclasses import dataclass, replace

from faithfulness_tests.statistics.intervals import Interval, around, interval_of
from faithfulness_tests.statistics.units import Units, Values
from faithfulness_tests.statistics.verdicts import Comparison
from faithfulness_tests.thresholds import Thresholds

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


def compare(
    name: str,
    candidate: Values,
    control: Values,
    units: Units,
    thresholds: Thresholds,
    *,
    mask: str | None = None,
    divergence: Divergence | None = None,
    unit: str = "°",
    decides: bool = True,
) -> Comparison:
    """Lower is better. Without a `divergence`, the two sides are taken to differ by construction."""
    gains = [worse - better for better, worse in zip(candidate, control, strict=True)]
    interval = interval_of(gains, thresholds.alpha, units)
    found = _measured(name, mask, candidate, control, gains, interval)
    gain, delta = interval.gain, thresholds.smallest_gain * found.control_mean
    found = replace(found, delta=delta, unit=unit, decides=decides)
    if divergence:
        found = replace(found, divergence=divergence.distance, threshold=divergence.threshold)
    if interval.wary_low > 0 and gain >= delta:
        return replace(found, verdict="pass", reason=f"the gain of {gain:.2f}{unit} is clear")
    if interval.high < delta:
        small = f"the gain is at most {interval.high:.3f}{unit}, under δ = {delta:.3f}{unit}"
        if divergence is None or divergence.high or interval.high < -ROUNDING:
            return replace(found, verdict="fail", reason=small)
        distances = f"distance {divergence.distance:.2f}, where {divergence.threshold:.2f} is needed"
        return found.undecided(
            f"{small}, but the masks are too alike to tell ({distances}); sharper ones would decide it"
        )
    remedy = interval.remedy(lambda half: (delta - half, max(delta, half)))
    why = ", which a few samples or groups sway" if interval.low > 0 and gain >= delta else ""
    reason = f"there is too little data to judge a gain of {gain:.2f}{unit}{why}: {remedy}"
    return replace(found, reason=reason, lacks_data=True)


def against_bound(
    name: str,
    candidate: Values,
    control: Values,
    bound: float,
    units: Units,
    thresholds: Thresholds,
    *,
    mask: str | None = None,
) -> Comparison:
    """Higher is better. It passes if the whole interval of the difference lies above `bound`, and fails if below."""
    gains = [ours - theirs for ours, theirs in zip(candidate, control, strict=True)]
    interval = interval_of(gains, thresholds.alpha, units)
    found = replace(_measured(name, mask, candidate, control, gains, interval), delta=bound, unit="")
    if interval.wary_low > bound:
        return replace(found, verdict="pass", reason=f"{interval.gain:.2f} is clearly above {bound:g}")
    if interval.high < bound:
        return replace(found, verdict="fail", reason=f"{interval.gain:.2f} is clearly below {bound:g}")
    reason = f"{interval.gain:.2f} may lie on either side of {bound:g}: {interval.remedy(around(bound))}"
    return replace(found, reason=reason, lacks_data=True)


def _measured(
    name: str, mask: str | None, candidate: Values, control: Values, gains: Values, interval: Interval
) -> Comparison:
    units = interval.units
    return Comparison(
        control=name,
        mask=mask,
        verdict="inconclusive",
        reason="",
        gain=interval.gain,
        low=interval.low if interval.exists else None,
        high=interval.high if interval.exists else None,
        delta=0.0,
        fold_gains=units.fold_means(gains),
        candidate_mean=units.mean(candidate),
        control_mean=units.mean(control),
    )
