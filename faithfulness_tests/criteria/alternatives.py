"""What the counterfactual search and the adversary share: whether a very different mask keeps the output."""

from typing import Any

import numpy as np

from faithfulness_tests.criteria.errors import unchanged
from faithfulness_tests.criteria.judgements import Comparison
from faithfulness_tests.criteria.verdict import Verdict
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.sites.distances import js_distance
from faithfulness_tests.sites.masks import permuted
from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.records import Divergence, Limits, Scores

# The searches aim past the default threshold of divergence. They don't read the study's, so that changing a
# threshold retrains nothing.
LEAST_DISTANCE = 0.15
OVERSHOOT = 1.15
SETTLED = 0.1  # the most that a converged objective still improves at the end, as a share of itself
MOST = 0.5  # of the samples


def floor_and_ceiling(model: TrainedModel, batches: list[Batch]) -> dict[str, Any]:
    generator = model.generator()

    def measure(batch: Batch) -> dict[str, Any]:
        noisy = model.predict(model.task.with_noise(batch.inputs, generator))[1]
        result: dict[str, Any] = {}
        for kind, mask in batch.masks.items():
            floor = js_distance(mask, noisy[kind])
            ceiling = js_distance(mask, permuted(mask, generator))
            result |= Limits.stored(kind, floor=floor, ceiling=ceiling)
        return result

    return joined(map(measure, batches))


def target_distance(limits: dict[str, Any], kind: str) -> float:
    mask_limits = Limits([limits], kind)
    halfway = (mask_limits.floor.mean() + mask_limits.ceiling.mean()) / 2
    return OVERSHOOT * max(LEAST_DISTANCE, halfway)


def penalty_scale(model: TrainedModel) -> float:
    """Penalties are stated for a task in which a change of 0.5 counts as none."""
    return unchanged(model) / 0.5


class Alternative(Limits):
    change: Scores  # of the outputs
    distance: Scores  # from the learned mask

    def require_change(self, verdict: Verdict, name: str) -> Comparison:
        """The output must move further than `unchanged`. The gain is by how much."""
        thresholds = verdict.thresholds
        words = verdict.words
        distance = verdict.units.mean(self.distance)
        changes = self.change.named(name, Divergence.between(distance, self.floor, self.ceiling, thresholds))
        tolerated = changes.map(lambda model_changes: np.full(len(model_changes), thresholds.unchanged))
        comparison = verdict.require_gain(tolerated, over=changes)
        if comparison.verdict == "fail":
            moves = words.amount(comparison.control_mean)
            margin = words.margin(thresholds.unchanged)
            comparison.reason = f"the {words.output} moves by {moves}, and up to {margin} counts as unchanged"
        return comparison

    def require_rare(self, verdict: Verdict, found: Comparison) -> Interval:
        """A few samples must not outweigh most in the means and earn a pass, and nor must a lucky sample.

        `found` is the comparison that `require_change` gave. Returns the share of the samples that have an alternative.
        """
        words = verdict.words
        hits: list[np.ndarray] = []
        for distance, change in zip(self.distance, self.change, strict=True):
            has_alternative = (distance >= found.threshold) & (change < verdict.thresholds.unchanged)
            hits.append(has_alternative.astype(float))
        share = verdict.interval(hits)
        if (found.decides and found.verdict == "fail") or share.high < MOST:
            return share
        reason = f"{share.gain:.0%} of the {words.sample}s have a very different mask that keeps the {words.output}"
        is_undecidable = found.decides and found.verdict == "inconclusive" and not found.lacks_data
        if share.low > MOST:
            found.settle("fail", f"{reason}, a clear majority")
        elif not is_undecidable:
            reason += f", which may or may not be most: {verdict.remedy_around(share, MOST)}"
            found.settle("inconclusive", reason, lacks_data=True)
        found.decides = True
        return share
