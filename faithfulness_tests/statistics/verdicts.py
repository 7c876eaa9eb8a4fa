"""What a rule returns, and what all rules share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.thresholds import Thresholds

Verdict = Literal["pass", "fail", "inconclusive", "skipped"]


@dataclass(frozen=True)
class Comparison:
    """How much better the candidate is than a control. `low` and `high` are None where there is no interval."""

    control: str
    mask: str | None
    verdict: Verdict
    reason: str
    gain: float
    low: float | None
    high: float | None
    delta: float
    fold_gains: list[float]
    candidate_mean: float
    control_mean: float
    unit: str = "°"
    divergence: float | None = None
    threshold: float | None = None
    decides: bool = True
    lacks_data: bool = False  # inconclusive, but only because the interval is too wide

    def undecided(self, reason: str) -> "Comparison":
        """For a reason that more samples wouldn't remove."""
        return replace(self, verdict="inconclusive", reason=reason, lacks_data=False)

    @property
    def label(self) -> str:
        return f"{self.control} ({self.mask} mask)" if self.mask else self.control

    def __str__(self) -> str:
        unit = self.unit
        interval = "no interval" if self.low is None else f"interval {self.low:.3f} to {self.high:.3f}"
        numbers = f"{self.candidate_mean:.3f}{unit} against {self.control_mean:.3f}{unit}"
        outcome = self.verdict if self.decides else "reported only"
        return f"{self.label}: {numbers}, gain {self.gain:.3f}{unit} ({interval}), δ {self.delta:.3f}{unit}: {outcome}"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    comparisons: Sequence[Comparison] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    lacks_data: bool = False

    def overruled(self, verdict: Verdict, reason: str) -> "Judgement":
        return replace(self, verdict=verdict, reason=reason, lacks_data=False)


Rule = Callable[[Folds, Thresholds], Judgement]


def combine(comparisons: Sequence[Comparison], passed: str, failed: str, **details: Any) -> Judgement:
    """Pass if all pass, fail if any fails, and otherwise inconclusive. `failed` may name the `{masks}` at fault."""
    deciding = [comparison for comparison in comparisons if comparison.decides]
    if not deciding:
        raise ValueError("There is no comparison to judge by.")
    if failures := [comparison for comparison in deciding if comparison.verdict == "fail"]:
        masks = " and ".join(dict.fromkeys(failure.mask or "" for failure in failures))
        reason = f"{failed.format(masks=masks)} Against {failures[0].label}, {failures[0].reason}."
        return Judgement("fail", reason, comparisons, details)
    if undecided := [comparison for comparison in deciding if comparison.verdict != "pass"]:
        weakest = {}
        for comparison in sorted(undecided, key=lambda comparison: (not comparison.lacks_data, -comparison.gain)):
            weakest[comparison.mask] = f"Against {comparison.label}, {comparison.reason}."
        lacks_data = all(comparison.lacks_data for comparison in undecided)
        return Judgement("inconclusive", " ".join(weakest.values()), comparisons, details, lacks_data)
    return Judgement("pass", passed, comparisons, details)


def column(folds: Folds, name: str) -> list[np.ndarray]:
    return [fold[name] for fold in folds]


def masks_in(folds: Folds, prefix: str) -> list[str]:
    """The kinds of mask that have an array named `prefix/<kind>`."""
    return [name.partition("/")[2] for name in folds[0] if name.partition("/")[0] == prefix]


def mean(folds: Folds, name: str) -> float:
    """The mean of the fold means."""
    return float(np.mean([fold[name].mean() for fold in folds]))


def profile(folds: Folds, name: str) -> list[float]:
    """As `mean`, for each column of arrays [N, columns]."""
    return np.mean([fold[name].mean(0) for fold in folds], axis=0).tolist()
