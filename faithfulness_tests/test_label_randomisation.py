from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements import randomisation
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.randomisation import attributions_change, masks_change
from faithfulness_tests.tasks.digits import randomisation as digits
from faithfulness_tests.tasks.digits.classifiers import accuracy


@criterion("label_randomisation", errors, randomisation.shuffled_labels)
def test_label_randomisation(judge: Judge) -> None:
    """The masks change when the network is trained on shuffled labels."""
    judge.conclude(masks_change(judge.folds, judge.study))


@criterion("label_randomisation", accuracy, digits.shuffled_labels, digits=True)
def test_label_randomisation_digits(judge: Judge) -> None:
    """An attribution method's maps change when the network is trained on shuffled labels."""
    judge.conclude(attributions_change(judge.folds, judge.study))
