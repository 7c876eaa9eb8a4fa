"""What the counterfactual search and the adversary share: whether a very different mask keeps the output."""

import numpy as np

from faithfulness_tests.rules.trained_models import TrainedModels
from faithfulness_tests.statistics.intervals import Interval, around
from faithfulness_tests.statistics.judgements import Comparison
from faithfulness_tests.statistics.paired import Divergence
from faithfulness_tests.statistics.scores import Scores
from faithfulness_tests.statistics.verdict import Verdict

SETTLED = 0.1  # the most that a converged objective still improves at the end, as a share of itself
MOST = 0.5  # of the samples


def require_change(models: TrainedModels, verdict: Verdict, changes: Scores, distance: float) -> Comparison:
    """The output must move further than `unchanged`. The gain is by how much."""
    limits, words = verdict.thresholds, verdict.words
    floor, ceiling = (models[f"{name}/{changes.mask}"].mean() for name in ("floor", "ceiling"))
    changes = changes.named(changes.name, Divergence.between(distance, floor, ceiling, limits))
    found = verdict.require_gain(changes.map(lambda each: np.full(len(each), limits.unchanged)), over=changes)
    if found.verdict == "fail":
        moves, margin = words.amount(found.control_mean), words.margin(limits.unchanged)
        found.reason = f"the {words.output} moves by {moves}, and up to {margin} counts as unchanged"
    return found


def require_rare(found: Comparison, verdict: Verdict, changes: Scores, distances: Scores) -> Interval:
    """A few samples must not outweigh most in the means and earn a pass, and nor must a lucky sample.

    Returns the share of the samples that have an alternative.
    """
    pairs, words = zip(distances, changes, strict=True), verdict.words
    hits = [(distance >= found.threshold) & (change < verdict.thresholds.unchanged) for distance, change in pairs]
    share = verdict.interval([each.astype(float) for each in hits])
    if (found.decides and found.verdict == "fail") or share.high < MOST:
        return share
    reason = f"{share.gain:.0%} of the {words.sample}s have a very different mask that keeps the {words.output}"
    if share.low > MOST:
        found.settle("fail", f"{reason}, a clear majority")
    elif not (found.decides and found.verdict == "inconclusive" and not found.lacks_data):
        reason += f", which may or may not be most: {share.remedy(around(MOST))}"
        found.settle("inconclusive", reason, lacks_data=True)
    found.decides = True
    return share


def is_far(comparison: Comparison) -> bool:
    assert comparison.divergence is not None and comparison.threshold is not None
    return comparison.divergence >= comparison.threshold
