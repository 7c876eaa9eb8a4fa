from faithfulness_tests.judge import Judge, criterion
from faithfulness_tests.measurements.controls import controls
from faithfulness_tests.measurements.errors import errors
from faithfulness_tests.measurements.twins import twins
from faithfulness_tests.statistics.published import by_published_rule, published_wp2
from faithfulness_tests.statistics.wp2 import wp2


@criterion("wp2", errors, controls, twins, after="wp1", published=True, of_recipe=True)
def test_wp2(judge: Judge) -> None:
    """Saliency that carries context improves a twin that has none of its own."""
    if judge.study.rule == "published":
        judge.conclude(by_published_rule(published_wp2, judge.variant, judge.folds, judge.family, judge.study))
    else:
        judge.conclude(wp2(judge.folds, judge.study))
