from faithfulness_tests.criteria.alternatives import counterfactual
from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.probes.counterfactual import searched_masks
from faithfulness_tests.probes.errors import errors


@criterion("counterfactual", errors, searched_masks)
def test_counterfactual(judge: Judge) -> None:
    """No search finds a very different mask that leaves the estimate almost unchanged."""
    judge.conclude(counterfactual(judge.folds, judge.study))
