"""LDA alignment: does the saliency show what separates two classes?"""

from dataclasses import replace

import numpy as np

from faithfulness_tests.statistics.claims import of_these_models
from faithfulness_tests.statistics.guards import if_learned, on_digits
from faithfulness_tests.statistics.intervals import Interval
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdicts import Judgement, column, mean
from faithfulness_tests.thresholds import Thresholds


def against_null(folds: Folds, thresholds: Thresholds) -> Judgement:
    score, null = mean(folds, "score"), np.mean(column(folds, "null"), axis=0)
    if not np.isfinite([score, *null]).all():
        raise FloatingPointError("An alignment score is NaN or infinity, so it can't be judged.")
    p, margin = (1 + int((null >= score).sum())) / (1 + len(null)), score - float(null.mean())
    passes = p <= thresholds.alpha and margin >= thresholds.lda_margin
    reason = (
        f"The saliency {'lines' if passes else 'does not line'} up with the LDA direction: r = {score:.3f}, "
        f"{margin:+.3f} from the null's mean, p = {p:.3f}. A pass needs {thresholds.lda_margin:+g} and p ≤ "
        f"{thresholds.alpha:g}."
    )
    details = {"score": score, "null_mean": float(null.mean()), "margin": margin, "p": p}
    return Judgement(
        "pass" if passes else "fail", reason, details=details | {"fold_scores": [float(f["score"]) for f in folds]}
    )


def _clearly_short(folds: Folds, thresholds: Thresholds) -> Judgement:
    """One model fails the pooled test only if its excess over the null lies clearly under the margin."""
    excesses = [fold["sample_scores"] - fold["null"].mean() for fold in folds]
    interval = Interval(excesses, thresholds.alpha, Units.of(folds, among="scored"))
    return Judgement("fail" if interval.high < thresholds.lda_margin else "inconclusive", "")


@of_these_models(_clearly_short)
@if_learned
def lda_alignment(folds: Folds, thresholds: Thresholds) -> Judgement:
    if undefined := [str(fold["undefined"]) for fold in folds if "undefined" in fold]:
        return Judgement("inconclusive", undefined[0])
    return against_null(folds, thresholds)


@of_these_models(_clearly_short)
@on_digits
def lda_digits(folds: Folds, thresholds: Thresholds) -> Judgement:
    judgement = against_null(folds, thresholds)
    worst = float(np.mean(column(folds, "lda_accuracy"), axis=0).min())
    extra = {
        "cosine": mean(folds, "cosine"),
        "classifier_accuracy": mean(folds, "classifier_accuracy"),
        "lda_accuracy": worst,
    }
    judgement = replace(judgement, details={**judgement.details, **extra})
    if worst < thresholds.digit_accuracy:
        reason = f"The LDA is only {worst:.1%} accurate on one pair, so its direction is no reference. Use more digits."
        return judgement.overruled("inconclusive", reason)
    return judgement
