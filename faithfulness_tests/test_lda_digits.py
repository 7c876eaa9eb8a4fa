from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.statistics.lda import lda_digits
from faithfulness_tests.tasks.digits.alignment import digit_alignment
from faithfulness_tests.tasks.digits.classifiers import accuracy


@criterion("lda_digits", accuracy, digit_alignment, digits=True)
def test_lda_digits(judge: Judge) -> None:
    """An attribution method marks the pixels that separate two classes of digit."""
    judge.conclude(lda_digits(judge.folds, judge.study))
