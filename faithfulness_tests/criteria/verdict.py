"""What the `verdict` fixture gives: a place for a rule's requirements, from which its judgement follows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from faithfulness_tests.criteria.judgements import Comparison, Judgement, combine
from faithfulness_tests.criteria.paired import against_bound, compare, lead
from faithfulness_tests.criteria.remedies import remedy_around
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.intervals import Interval, interval_of
from faithfulness_tests.statistics.records import Scores
from faithfulness_tests.statistics.units import Units, Values
from faithfulness_tests.words import CORRELATION, Words


@dataclass
class Verdict:
    """It is a pass if every requirement clearly holds, a fail if any clearly doesn't, and otherwise inconclusive."""

    units: Units
    thresholds: Thresholds
    words: Words
    passed: str = "The claim holds."  # how a pass and a fail are worded; "{masks}" names those at fault
    failed: str = "The claim does not hold."
    comparisons: list[Comparison] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # plain data, for findings.json
    _stated: bool = False
    only_shows: bool = False  # its comparisons are shown, and don't decide
    least_margin: float = 0.0  # a floor for the δ of `require_gain`

    def require_gain(
        self, errors: Sequence[Any], over: Sequence[Any], *, decides: bool = True, words: Words | None = None
    ) -> Comparison:
        """The errors must be lower than those `over` which they gain: clearly, and by δ."""
        ours = self._checked(errors)
        theirs = self._checked(over)
        name = theirs.name or "the control"
        words = words or self.words
        comparison = compare(
            name, ours, theirs, self.units, self.thresholds, words, theirs.divergence, least_margin=self.least_margin
        )
        return self._kept(comparison, theirs.mask or ours.mask, decides)

    def require_above(self, scores: Sequence[Any], bound: float, over: Sequence[Any] | None = None) -> Comparison:
        """The mean score, less that of `over`, must lie clearly above the bound."""
        ours = self._checked(scores)
        theirs = ours.map(lambda values: 0 * values).named("zero") if over is None else self._checked(over)
        comparison = against_bound(theirs.name or "the control", ours, theirs, bound, self.units, self.thresholds)
        return self._kept(comparison, theirs.mask or ours.mask, decides=True)

    def require_lead(
        self, scores: Sequence[Any], over: Sequence[Any], margin: float, *, is_share: bool = False
    ) -> Comparison:
        """The scores must be higher than those of `over`: clearly, and by the margin. A share has no unit."""
        ours = self._checked(scores)
        theirs = self._checked(over)
        words = CORRELATION if is_share else self.words
        comparison = lead(theirs.name or "the control", ours, theirs, margin, self.units, self.thresholds, words)
        return self._kept(comparison, theirs.mask or ours.mask, decides=True)

    def require(self, comparison: Comparison) -> None:
        """Require a comparison that a measurement of the suite's has made."""
        self.comparisons.append(comparison)

    def passes(self, reason: str) -> None:
        """State the pass of a rule that has decided by other means. Any requirements must still hold."""
        self.passed = reason
        self._stated = True

    def interval(self, values: Values) -> Interval:
        return interval_of(values, self.thresholds.alpha, self.units)

    def bounds(self, values: Values) -> list[float] | None:
        """Return the ends of the mean's interval, for a figure. It is None if there are too few groups."""
        interval = self.interval(values)
        return [interval.low, interval.high] if interval.exists else None

    def remedy_around(self, interval: Interval, bound: float) -> str:
        """Say in words what would decide on which side of the bound the interval lies."""
        return remedy_around(interval, bound)

    def so_far(self) -> Judgement:
        if self._stated and (self.only_shows or not any(comparison.decides for comparison in self.comparisons)):
            return Judgement("pass", self.passed, self.comparisons, self.details)
        return replace(combine(self.comparisons, self.passed, self.failed), details=self.details)

    def _kept(self, comparison: Comparison, mask: str | None, decides: bool) -> Comparison:
        comparison.mask = mask
        comparison.decides = decides
        self.comparisons.append(comparison)
        return comparison

    def _checked(self, given: Sequence[Any]) -> Scores:
        scores = given if isinstance(given, Scores) else Scores(given)
        scores = scores.map(lambda row: np.asanyarray(row, float))
        shapes = [list(row.shape) for row in scores]
        wanted = [list(row.shape) for row in self.units.samples]
        if shapes != wanted:
            raise ValueError(f"Give an array per trained model, with a number per sample: {wanted}, not {shapes[:8]}.")
        return scores
