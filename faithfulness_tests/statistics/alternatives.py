"""What the counterfactual search and the adversary share: whether a very different mask keeps the output."""

import copy
from operator import itemgetter
from typing import Self

import numpy as np

from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.judgements import Comparison
from faithfulness_tests.statistics.paired import Divergence
from faithfulness_tests.statistics.records import Limits, Scores
from faithfulness_tests.statistics.verdict import Verdict

SETTLED = 0.1  # the most that a converged objective still improves at the end, as a share of itself
MOST = 0.5  # of the samples


class Alternative(Limits):
    change: Scores  # of the outputs
    distance: Scores  # from the learned mask

    def require_change(self, verdict: Verdict, name: str) -> Comparison:
        """The output must move further than `unchanged`. The gain is by how much."""
        limits, words, distance = verdict.thresholds, verdict.words, verdict.units.mean(self.distance)
        changes = self.change.named(name, Divergence.between(distance, self.floor, self.ceiling, limits))
        found = verdict.require_gain(changes.map(lambda each: np.full(len(each), limits.unchanged)), over=changes)
        if found.verdict == "fail":
            moves, margin = words.amount(found.control_mean), words.margin(limits.unchanged)
            found.reason = f"the {words.output} moves by {moves}, and up to {margin} counts as unchanged"
        return found

    def require_rare(self, verdict: Verdict, found: Comparison) -> Interval:
        """A few samples must not outweigh most in the means and earn a pass, and nor must a lucky sample.

        Returns the share of the samples that have an alternative.
        """
        pairs, words = zip(self.distance, self.change, strict=True), verdict.words
        hits = [(distance >= found.threshold) & (change < verdict.thresholds.unchanged) for distance, change in pairs]
        share = verdict.interval([each.astype(float) for each in hits])
        if (found.decides and found.verdict == "fail") or share.high < MOST:
            return share
        reason = f"{share.gain:.0%} of the {words.sample}s have a very different mask that keeps the {words.output}"
        if share.low > MOST:
            found.settle("fail", f"{reason}, a clear majority")
        elif not (found.decides and found.verdict == "inconclusive" and not found.lacks_data):
            reason += f", which may or may not be most: {share.remedy_around(MOST)}"
            found.settle("inconclusive", reason, lacks_data=True)
        found.decides = True
        return share


class Search(Alternative):
    objective: Scores
    earlier_objective: Scores  # infinity, if the search was too short to have one
    steers: Scores  # whether the output has a gradient in the mask
    not_finite: Scores

    @property
    def has_settled(self) -> bool:
        pairs = zip(self.earlier_objective, self.objective, strict=True)
        return all(earlier.mean() <= (1 + SETTLED) * last.mean() for earlier, last in pairs)


class Adversaries(Alternative):
    """With a column for each second model. The first is the student, which has no penalty."""

    training: Scores  # their losses, by epoch

    @property
    def has_settled(self) -> bool:
        losses = np.mean(self.training, axis=0)
        return losses.shape[1] > 1 and not (losses[1:, -2] > (1 + SETTLED) * losses[1:, -1]).any()

    def one(self, number: int) -> Self:
        alone, column = copy.copy(self), itemgetter((slice(None), number))
        alone.change, alone.distance = self.change.map(column), self.distance.map(column)
        return alone
