from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.adversarial import adversaries
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.alternatives import adversarial


@criterion("adversarial", errors, adversaries)
def test_adversarial(judge: Judge) -> None:
    """No second model can be trained to give the same estimates with very different masks."""
    judge.conclude(adversarial(judge.folds, judge.study))
