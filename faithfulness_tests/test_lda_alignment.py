from faithfulness_tests import Inconclusive, Trainable, TrainedModels, Verdict, criterion


@criterion(
    needs=Trainable,
    source="Li et al., extended by ranking the cells into 16 bins",
    title="LDA: does it mark what tells warm light from cool?",
    measures=["ranked bins"],
    after="wp1",
    fails_alone=lambda trained_models, verdict: trained_models.alignment().require_excess(verdict),
    settings=["lda_margin"],
)
def test_lda_alignment(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The cells that the saliency ranks highest are those that best separate warm light from cool.

    It is judged only after WP1 passes. The score is the correlation between the bins' weights and the direction of a
    linear discriminant. It needs p ≤ `alpha` against 199 shuffles, the null, and must lie `lda_margin` above their
    mean.
    """
    if undefined := trained_models.note("undefined"):
        raise Inconclusive(undefined)
    verdict.details |= trained_models.alignment().against_null()
    trained_models.alignment().require_above_null(verdict)
