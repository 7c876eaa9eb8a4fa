"""A second removal shows whether a verdict hangs on the first. A fill can upset a model, or favour a method."""

from collections.abc import Sequence
from typing import Any

from faithfulness_tests.criteria.deletion.looks import Looks, Rule
from faithfulness_tests.criteria.deletion.map_scores import SECOND, MapScores
from faithfulness_tests.criteria.deletion.table import Reader
from faithfulness_tests.criteria.judgements import Comparison


def under_other_removal(first: Looks, rule: Rule) -> Reader:
    """Repeat the comparisons after a fail, and after a pass of a method that works by removal."""
    trial = first.trial
    task = trial.study.task
    assert trial.explainer
    [scores] = first.scores()
    features = task.features.along(first.axes[scores.mask])
    how = None if task.remove else features.other_removal(trial.split.samples, trial.split.removal)
    comparisons = rule(scores)
    verdicts = {comparison.verdict for comparison in comparisons if comparison.decides}
    by_removal = trial.explainer.traits.by_removal
    may_fail_with_the_others = trial.is_pooled and verdicts != {"pass"}
    may_fail = "fail" in verdicts or may_fail_with_the_others
    may_be_favoured = by_removal and verdicts == {"pass"}
    if not how or not (may_fail or may_be_favoured):
        return {}

    def arrays_of(second: Looks) -> dict[str, Any]:
        arrays: dict[str, Any] = {SECOND + name: values for name, values in second.arrays().items()}
        return arrays | {"removal": trial.split.removal, f"{SECOND}removal": how, "by_removal": by_removal}

    def repeated(second: Looks) -> list[Comparison]:
        [both] = first.scores(arrays_of(second))
        assert both.under_other_removal
        return rule(both.under_other_removal)

    second = first.removing_by(how)
    while True:
        yield second.wanted()
        leaning = _leaning_the_other_way(comparisons, repeated(second), scores)
        if second.depths[scores.mask].add(leaning):
            continue
        if not second.rescore(lambda looks: _what_may_reverse(comparisons, repeated(looks))):
            return arrays_of(second)


def _what_may_reverse(first: Sequence[Comparison], second: Sequence[Comparison]) -> tuple[bool, ...]:
    """Tell whether anything fails under the second removal, and which of the first one's fails pass."""
    passed = {comparison.control for comparison in second if comparison.verdict == "pass"}
    has_failed = any(comparison.verdict == "fail" for comparison in second)
    return has_failed, *(comparison.control in passed for comparison in first if comparison.verdict == "fail")


def _leaning_the_other_way(first: Sequence[Comparison], second: Sequence[Comparison], scores: MapScores) -> list[str]:
    """List the comparisons that more samples would probably turn against the first removal's verdict."""
    if any(comparison.verdict == "fail" for comparison in second):
        return []
    failed = [comparison.control for comparison in first if comparison.verdict == "fail"]
    undecided = [comparison for comparison in second if comparison.lacks_data]
    if failed:
        return [row.control for row in undecided if row.control == failed[0] and row.gain >= row.delta]
    # Without the reference, no comparison with a blind map can fail.
    return [row.control for row in undecided if row.gain < 0 and row.control not in scores.blind_maps]
