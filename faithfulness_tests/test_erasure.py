from faithfulness_tests.criteria.removal import removal
from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.probes.erasure import erased_weights
from faithfulness_tests.probes.errors import errors


@criterion("erasure", errors, erased_weights)
def test_erasure(judge: Judge) -> None:
    """Zeroing a mask's highest weights hurts more than zeroing as many at random."""
    judge.conclude(removal(judge.folds, judge.study))
