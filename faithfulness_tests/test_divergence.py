from faithfulness_tests.criteria.divergence import divergence
from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.probes.controls import controls
from faithfulness_tests.probes.errors import errors


@criterion("divergence", errors, controls)
def test_divergence(judge: Judge) -> None:
    """Either replacing a mask clearly hurts, or the replacement differs enough for no harm to mean something."""
    judge.conclude(divergence(judge.folds, judge.study))
