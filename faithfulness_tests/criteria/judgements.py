"""What a rule concludes: its comparisons, and the judgement that follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from faithfulness_tests.outcomes import Cause
from faithfulness_tests.words import ATTRIBUTION, TWINS, shown

Outcome = Literal["pass", "fail", "inconclusive", "skipped"]


@dataclass(eq=False)
class Comparison:
    """It says how much better the candidate is than a control. `low` and `high` are None where there is no interval."""

    control: str
    mask: str | None
    verdict: Outcome
    reason: str
    gain: float
    low: float | None
    high: float | None
    delta: float
    fold_gains: list[float]
    candidate_mean: float
    control_mean: float
    unit: str = ""
    divergence: float | None = None
    threshold: float | None = None
    decides: bool = True
    lacks_data: bool = False  # inconclusive, but only because the interval is too wide
    cause: Cause | None = None
    samples: int | None = None  # that it rests on
    scale: str = ""  # of its numbers, in words, if that isn't the criterion's usual one

    def settle(self, verdict: Outcome, reason: str, lacks_data: bool = False) -> "Comparison":
        self.verdict = verdict
        self.reason = reason
        self.lacks_data = lacks_data
        self.cause = Cause.TOO_LITTLE_DATA if lacks_data else None
        return self

    @property
    def masks_differ(self) -> bool:
        assert self.divergence is not None and self.threshold is not None
        return self.divergence >= self.threshold

    @property
    def label(self) -> str:
        return f"{self.control} ({self.mask} mask)" if self.mask not in (None, ATTRIBUTION) else self.control

    @property
    def in_words(self) -> str:
        return TWINS.get(self.control, self.label)

    def __str__(self) -> str:
        ours = shown(self.candidate_mean) + self.unit
        theirs = shown(self.control_mean) + self.unit
        gain = shown(self.gain) + self.unit
        delta = shown(self.delta) + self.unit
        interval = "no interval" if self.low is None else f"interval {shown(self.low)} to {shown(self.high)}"
        outcome = self.verdict if self.decides else "reported only"
        return f"{self.label}: {ours} against {theirs}, gain {gain} ({interval}), δ {delta}: {outcome}"


@dataclass(frozen=True)
class Judgement:
    verdict: Outcome
    reason: str
    comparisons: Sequence[Comparison] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    lacks_data: bool = False
    cause: Cause | None = None

    def overruled(self, verdict: Outcome, reason: str, cause: Cause | None = None) -> "Judgement":
        return replace(self, verdict=verdict, reason=reason, lacks_data=False, cause=cause)


def combine(comparisons: Sequence[Comparison], passed: str, failed: str) -> Judgement:
    """Pass if all pass, fail if any fails, and otherwise inconclusive. `failed` may name the `{masks}` at fault."""
    deciding = [comparison for comparison in comparisons if comparison.decides]
    if not deciding:
        raise ValueError(
            "The criterion has no comparison to judge by. Call `verdict.require_gain` or `verdict.require_above`, or "
            "else end with `verdict.passes(reason)`."
        )
    failures = [comparison for comparison in deciding if comparison.verdict == "fail"]
    if failures:
        masks = " and ".join(dict.fromkeys(failure.mask or "" for failure in failures))
        reason = f"{failed.replace('{masks}', masks)} Against {failures[0].in_words}, {failures[0].reason}."
        return Judgement("fail", reason, comparisons)
    undecided = [comparison for comparison in deciding if comparison.verdict != "pass"]
    if undecided:
        ordered = sorted(undecided, key=lambda comparison: (not comparison.lacks_data, -comparison.gain))
        weakest = {comparison.mask: comparison for comparison in ordered}.values()
        reason = " ".join(f"Against {comparison.in_words}, {comparison.reason}." for comparison in weakest)
        causes = [comparison.cause for comparison in weakest]
        first_cause = next((cause for cause in Cause if cause in causes), None)
        lacks_data = all(comparison.lacks_data for comparison in undecided)
        return Judgement("inconclusive", reason, comparisons, {}, lacks_data, first_cause)
    return Judgement("pass", passed, comparisons)
