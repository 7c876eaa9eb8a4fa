"""Saliency must not cost accuracy."""

from dataclasses import replace

from faithfulness_tests.statistics.guards import unlearned
from faithfulness_tests.statistics.intervals import around, interval_of
from faithfulness_tests.statistics.paired import compare
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdicts import Judgement, Verdict, column
from faithfulness_tests.thresholds import Thresholds


def accuracy(folds: Folds, baseline: Folds, thresholds: Thresholds) -> Judgement:
    margin, units = thresholds.accuracy_margin, Units.of(folds, of_recipe=True)
    ours, theirs = column(folds, "error/learned"), column(baseline, "error/learned")
    interval = interval_of([base - own for own, base in zip(ours, theirs, strict=True)], thresholds.alpha, units)
    collapsed, poor_baseline = unlearned(folds, thresholds), unlearned(baseline, thresholds, "The baseline")
    verdict: Verdict
    # Collapsed trainings differ wildly, and their wide interval must not excuse them.
    if interval.high < -margin or (collapsed and not poor_baseline and interval.gain < -margin):
        verdict, reason = "fail", f"Saliency costs {-interval.gain:.2f}° against the baseline, more than {margin:g}°."
        reason += f" {collapsed}" if collapsed else ""
    elif why := collapsed or poor_baseline:
        verdict, reason = "inconclusive", why
    elif interval.low > -margin:
        verdict, reason = "pass", f"Saliency costs less than {margin:g}° against the baseline."
    else:
        remedy = interval.remedy(around(-margin))
        verdict, reason = "inconclusive", f"Saliency may or may not cost {margin:g}° against the baseline: {remedy}."
    found = compare("baseline", ours, theirs, units, thresholds)
    return Judgement(verdict, reason, [replace(found, verdict=verdict, reason=reason, delta=-margin, lacks_data=False)])
