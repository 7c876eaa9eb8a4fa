from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.deletion import deleted_input
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.removal import removal


@criterion("deletion", errors, deleted_input)
def test_deletion(judge: Judge) -> None:
    """Removing the most salient cells or frames from the input hurts more than removing random ones."""
    judge.conclude(removal(judge.folds, judge.study))
