"""The pairs of some trained models, as the rule of `right_reasons` reads them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.remedies import remedy_for_ratio
from faithfulness_tests.statistics.ratios import Ratio
from faithfulness_tests.statistics.records import Pairs, Scores
from faithfulness_tests.statistics.units import Units
from faithfulness_tests.words import FORBIDDEN_EXCHANGED

CONDITIONS = {"survives": "the evidence hidden", "carried": "all else exchanged", "moved": FORBIDDEN_EXCHANGED}
UNSEEN = 10  # times the allowed share: how much a sample that wasn't drawn may rely on what it shouldn't


@dataclass(frozen=True)
class Shares:
    pairs: Pairs
    units: Units
    alpha: float

    @property
    def marks(self) -> str:
        """It names what is marked, such as "the marked evidence"."""
        return str(self.pairs.marks[0])

    @property
    def told_apart(self) -> int:
        """Count the pairs whose two samples get different answers."""
        return int((_joined(self.pairs.is_told_apart) * (_joined(self.pairs.difference) > 0)).sum())

    @property
    def altered(self) -> int:
        """Count the pairs in which the exchange changed an input."""
        return int(_joined(self.pairs.is_altered).sum())

    @property
    def left(self) -> float:
        """This is the share of what lies outside a sample's evidence that its pair's hole leaves, on average."""
        return float(np.average(_joined(self.pairs.left), weights=_joined(self.pairs.difference)))

    def has(self, field: str) -> bool:
        return bool(len(_joined(getattr(self.pairs, field))))

    def at_most(self, allowed: float, field: str) -> Comparison:
        """It passes if that field's share of the pairs' difference is clearly under `allowed`, and fails if over."""
        numerators = getattr(self.pairs, field)
        differences = self.pairs.difference
        ratio = Ratio.of(_joined(numerators), _joined(differences), np.concatenate(self.pairs.groups))
        unseen = min(1.0, UNSEEN * allowed)
        low = ratio.low(self.alpha)
        high = ratio.high(self.alpha, unseen)
        sums = [(part.sum(), whole.sum()) for part, whole in zip(numerators, differences, strict=True)]
        comparison = Comparison(
            control=CONDITIONS[field],
            mask=None,
            verdict="inconclusive",
            reason="",
            gain=allowed - ratio.value,
            low=allowed - high,
            high=allowed - low,
            delta=0.0,
            fold_gains=[float(allowed - part / whole) for part, whole in sums if whole],
            candidate_mean=ratio.value,
            control_mean=allowed,
            samples=len(np.unique(np.concatenate(self.pairs.indices))),
        )
        if high < allowed:
            return comparison.settle("pass", f"{ratio.value:.2f} is clearly under {allowed:g}")
        if low > allowed:
            return comparison.settle("fail", f"{ratio.value:.2f} is clearly over {allowed:g}")
        advice = remedy_for_ratio(ratio, allowed, unseen, self.alpha, self.units)
        return comparison.settle("inconclusive", advice, lacks_data=True)

    @staticmethod
    def described(comparison: Comparison) -> dict[str, Any]:
        """Give a comparison's numbers as shares, for findings.json."""
        assert comparison.low is not None and comparison.high is not None
        allowed = comparison.control_mean
        bounds = {"low": allowed - comparison.high, "high": allowed - comparison.low}
        return {"share": comparison.candidate_mean} | bounds | {"allowed": allowed}


def _joined(scores: Scores) -> np.ndarray:
    return np.concatenate(scores)
