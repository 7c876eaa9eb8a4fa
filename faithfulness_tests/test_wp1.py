from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.controls import controls
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.statistics.published import by_published_rule, published_wp1
from faithfulness_tests.statistics.wp1 import wp1


@criterion("wp1", errors, controls, published=True)
def test_wp1(judge: Judge) -> None:
    """A model that uses its saliency gets worse when any one mask is replaced."""
    if judge.study.rule == "published":
        judge.conclude(by_published_rule(published_wp1, judge.variant, judge.folds, judge.family, judge.study))
    else:
        judge.conclude(wp1(judge.folds, judge.study))
