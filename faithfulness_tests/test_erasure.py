from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.erasure import erased_weights
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.removal import removal


@criterion("erasure", errors, erased_weights)
def test_erasure(judge: Judge) -> None:
    """Zeroing a mask's highest weights hurts more than zeroing as many at random."""
    judge.conclude(removal(judge.folds, judge.study))
