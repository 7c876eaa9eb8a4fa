from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.lda import lda_alignment
from faithfulness_tests.tasks.colour_constancy.ranked_bins import ranked_bins


@criterion("lda_alignment", errors, ranked_bins, after="wp1")
def test_lda_alignment(judge: Judge) -> None:
    """The cells that the saliency ranks highest are those that best separate warm light from cool."""
    judge.conclude(lda_alignment(judge.folds, judge.study))
