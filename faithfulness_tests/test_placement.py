from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.measurements.placement import placed_masks
from faithfulness_tests.statistics.placement import placement


@criterion("placement", errors, placed_masks, must_decide=False)
def test_placement(judge: Judge) -> None:
    """A mask is high where the model draws on the input: not inverted, displaced, mirrored or merely checked."""
    judge.conclude(placement(judge.folds, judge.study))
