"""The paired rule: one variant's gain over a control, sample by sample."""

from dataclasses import replace

from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.remedies import remedy, remedy_around
from faithfulness_tests.outcomes import Cause
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.intervals import Interval, interval_of
from faithfulness_tests.statistics.records import Divergence
from faithfulness_tests.statistics.units import Units, Values
from faithfulness_tests.words import CORRELATION, Words

ROUNDING = 1e-5  # a loss this small is float32 noise between equal masks
SWAYED = "a few samples or groups sway (its interval is clear, but a pass must also clear a warier bound)"


def compare(
    name: str,
    candidate: Values,
    control: Values,
    units: Units,
    thresholds: Thresholds,
    words: Words = CORRELATION,
    divergence: Divergence | None = None,
    margin: float | None = None,
    least_margin: float = 0.0,
) -> Comparison:
    """Lower is better. Without a `divergence`, the two sides are taken to differ by construction."""
    gains = [worse - better for better, worse in zip(candidate, control, strict=True)]
    interval = interval_of(gains, thresholds.alpha, units)
    comparison = _measured(name, candidate, control, gains, interval)
    gain = interval.gain
    delta = max(thresholds.smallest_gain * abs(comparison.control_mean), least_margin) if margin is None else margin
    comparison.delta = delta
    comparison.unit = words.unit
    if divergence:
        comparison.divergence = divergence.distance
        comparison.threshold = divergence.threshold
    if interval.wary_low > 0 and gain >= delta:
        return comparison.settle("pass", f"the gain of {words.amount(gain)} is clear")
    if interval.high < delta:
        small = f"the gain is at most {words.amount(interval.high, 1)}, under δ = {words.amount(delta, 1)}"
        if divergence is None or divergence.high or interval.high < -ROUNDING:
            return comparison.settle("fail", small)
        distances = f"distance {divergence.distance:.2f}, where {divergence.threshold:.2f} is needed"
        others = "the twin's own" if name == "twin_own" else f"the {name} ones"
        alike = f"the model's masks and {others} are too alike to tell ({distances}); sharper ones would decide it"
        return replace(comparison.settle("inconclusive", f"{small}, but {alike}"), cause=Cause.TOO_ALIKE)
    advice = remedy(interval, lambda half: (delta - half, max(delta, half)))
    why = f", which {SWAYED}" if interval.low > 0 and gain >= delta else ""
    reason = f"there is too little data to judge a gain of {words.amount(gain)}{why}: {advice}"
    return comparison.settle("inconclusive", reason, lacks_data=True)


def lead(
    name: str,
    candidate: Values,
    control: Values,
    margin: float,
    units: Units,
    thresholds: Thresholds,
    words: Words = CORRELATION,
) -> Comparison:
    """This is `compare` for scores of which higher is better. δ is `margin`."""
    comparison = compare(name, control, candidate, units, thresholds, words, margin=margin)
    comparison.candidate_mean, comparison.control_mean = comparison.control_mean, comparison.candidate_mean
    return comparison


def against_bound(
    name: str, candidate: Values, control: Values, bound: float, units: Units, thresholds: Thresholds
) -> Comparison:
    """Higher is better. It passes if the whole interval of the difference lies above `bound`, and fails if below."""
    gains = [ours - theirs for ours, theirs in zip(candidate, control, strict=True)]
    interval = interval_of(gains, thresholds.alpha, units)
    comparison = _measured(name, candidate, control, gains, interval)
    comparison.delta = float(bound)
    if interval.wary_low > bound:
        return comparison.settle("pass", f"{interval.gain:.2f} is clearly above {bound:g}")
    if interval.high < bound:
        return comparison.settle("fail", f"{interval.gain:.2f} is clearly below {bound:g}")
    why = f", which {SWAYED}," if interval.low > bound else ""
    reason = f"{interval.gain:.2f}{why} may lie on either side of {bound:g}: {remedy_around(interval, bound)}"
    return comparison.settle("inconclusive", reason, lacks_data=True)


def _measured(name: str, candidate: Values, control: Values, gains: Values, interval: Interval) -> Comparison:
    units = interval.units
    return Comparison(
        control=name,
        mask=None,
        verdict="inconclusive",
        reason="",
        gain=interval.gain,
        low=interval.low if interval.exists else None,
        high=interval.high if interval.exists else None,
        delta=0.0,
        fold_gains=units.fold_means(gains),
        candidate_mean=units.mean(candidate),
        control_mean=units.mean(control),
        samples=sum(len(stratum.values) for stratum in interval.strata),
    )
