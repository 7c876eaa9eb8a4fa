from faithfulness_tests import Inconclusive, Trainable, TrainedModels, Verdict, criterion
from faithfulness_tests.needs import task_with
from faithfulness_tests.papers.colour_constancy.ranked_bins import ranked_bins
from faithfulness_tests.rules.lda import clearly_short, require_above_null, score_against_null


@criterion(
    needs=[
        task_with("warm and cool light", "the discriminant of colour constancy, between warm and cool light"),
        Trainable,
    ],
    source="Li et al., extended by ranking the cells into 16 bins",
    title="LDA: does it mark what tells warm light from cool?",
    measures=[ranked_bins],
    after="wp1",
    fails_alone=clearly_short,
)
def test_lda_alignment(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The cells that the saliency ranks highest are those that best separate warm light from cool.

    It is judged only after WP1 passes. The score is the correlation between the bins' weights and the direction of a
    linear discriminant. It needs p ≤ `alpha` against 199 shuffles, and must lie `lda_margin` above their mean.
    """
    if undefined := trained_models.note("undefined"):
        raise Inconclusive(undefined)
    verdict.details |= score_against_null(trained_models)
    require_above_null(verdict.details, verdict)
