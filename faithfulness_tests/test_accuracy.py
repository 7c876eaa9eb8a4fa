from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.outcomes import Inaccurate
from faithfulness_tests.statistics.accuracy import accuracy


@criterion("accuracy", errors, baseline=True, failure=Inaccurate, must_decide=False, of_recipe=True)
def test_accuracy(judge: Judge) -> None:
    """A model with saliency is about as accurate as the baseline without it."""
    judge.conclude(accuracy(judge.folds, judge.baseline_folds, judge.study))
