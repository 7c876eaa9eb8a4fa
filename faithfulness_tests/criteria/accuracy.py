"""Saliency must not cost accuracy."""

from dataclasses import replace

from faithfulness_tests.criteria.paired import Interval, compare
from faithfulness_tests.criteria.verdicts import Folds, Judgement, Verdict, column, unlearned
from faithfulness_tests.thresholds import Thresholds


def accuracy(folds: Folds, baseline: Folds, thresholds: Thresholds) -> Judgement:
    margin = thresholds.accuracy_margin
    ours, theirs = column(folds, "error/learned"), column(baseline, "error/learned")
    interval = Interval([base - own for own, base in zip(ours, theirs, strict=True)], thresholds.alpha)
    verdict: Verdict
    if interval.low > -margin:
        verdict, reason = "pass", f"Saliency costs less than {margin:g}° against the baseline."
    elif interval.high < -margin:
        verdict, reason = "fail", f"Saliency costs {-interval.gain:.2f}° against the baseline, more than {margin:g}°."
    else:
        remedy = interval.remedy(abs(interval.gain + margin))
        verdict, reason = "inconclusive", f"Saliency may or may not cost {margin:g}° against the baseline: {remedy}."
    comparison = replace(compare("baseline", ours, theirs, thresholds), verdict=verdict, reason=reason, delta=-margin)
    judgement = Judgement(verdict, reason, [comparison])
    why = unlearned(folds, thresholds) or unlearned(baseline, thresholds, "The baseline")
    return judgement.overruled("inconclusive", why) if why else judgement
