from faithfulness_tests.criteria.alternatives import adversarial
from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.probes.adversarial import adversaries
from faithfulness_tests.probes.errors import errors


@criterion("adversarial", errors, adversaries)
def test_adversarial(judge: Judge) -> None:
    """No second model can be trained to give the same estimates with very different masks."""
    judge.conclude(adversarial(judge.folds, judge.study))
