from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.counterfactual import searched_masks
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.alternatives import counterfactual


@criterion("counterfactual", errors, searched_masks)
def test_counterfactual(judge: Judge) -> None:
    """No search finds a very different mask that leaves the estimate almost unchanged."""
    judge.conclude(counterfactual(judge.folds, judge.study))
