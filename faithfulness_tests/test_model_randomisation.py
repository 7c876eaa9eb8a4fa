from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements import randomisation
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.randomisation import attributions_change, masks_change
from faithfulness_tests.tasks.digits import randomisation as digits
from faithfulness_tests.tasks.digits.classifiers import accuracy


@criterion("model_randomisation", errors, randomisation.randomised_layers)
def test_model_randomisation(judge: Judge) -> None:
    """The masks change as the network's layers are randomised, from the top down."""
    judge.conclude(masks_change(judge.folds, judge.study))


@criterion("model_randomisation", accuracy, digits.randomised_layers, digits=True)
def test_model_randomisation_digits(judge: Judge) -> None:
    """An attribution method's maps change as the network's layers are randomised, from the top down."""
    judge.conclude(attributions_change(judge.folds, judge.study))
