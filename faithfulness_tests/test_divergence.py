from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.controls import controls
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.divergence import divergence


@criterion("divergence", errors, controls, counts=False)
def test_divergence(judge: Judge) -> None:
    """WP1 can tell: replacing a mask clearly hurts, or the replacement differs enough for no harm to mean something.

    This checks WP1's power, not the saliency. An ignored mask meets it too, so it never counts as a pass.
    """
    judge.conclude(divergence(judge.folds, judge.study))
