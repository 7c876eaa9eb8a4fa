import numpy as np

from faithfulness_tests import Inconclusive, TrainedModels, Verdict, criterion


@criterion(
    source="Li et al.",
    title="LDA on digits: does it mark what tells two digits apart?",
    measures=["maps"],
    fails_alone=lambda trained_models, verdict: trained_models.alignment().require_excess(verdict),
    settings=["lda_margin", "digit_accuracy"],
)
def test_lda_digits(trained_models: TrainedModels, verdict: Verdict) -> None:
    """An explainer marks the pixels that separate two classes of digit, as a linear discriminant's direction does.

    The score is the correlation between the two. It needs p ≤ `alpha` against 199 directions fitted to permuted
    labels, the null, and must lie `lda_margin` above their mean.
    """
    worst = float(np.mean(trained_models["lda_accuracy"], axis=0).min())
    verdict.details |= trained_models.alignment().against_null() | {
        "cosine": trained_models["cosine"].mean(),
        "classifier_accuracy": trained_models["correct"].mean(),
        "lda_accuracy": worst,
    }
    if worst < verdict.thresholds.digit_accuracy:
        raise Inconclusive(
            f"The LDA is only {worst:.1%} accurate on one pair, so its direction is no reference. Use more digits."
        )
    trained_models.alignment().require_above_null(verdict)
