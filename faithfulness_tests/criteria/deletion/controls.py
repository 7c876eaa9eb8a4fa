"""A map against the blind maps, and against the same explainer's map for another class."""

from faithfulness_tests.criteria.deletion.looks import FromTable, Looks, Rule, has_other_class, try_own_scores
from faithfulness_tests.criteria.deletion.table import Column, Reader, Source, Table
from faithfulness_tests.criteria.needs import Computed, OfTheModel
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.words import ANOTHER_SAMPLE, OTHER_CLASS


def against_blind_maps(table: Table, trial: Trial, rule: Rule) -> Reader:
    """Score the map and the blind maps look by look. One clear fail ends it."""

    def blind_maps(mask: str, axis: int) -> dict[str, Column]:
        features = trial.study.task.features.along(axis)
        columns = {name: Column(axis, name) for name in features.blind_maps(trial.split.samples)}
        if features.are_alike:
            columns[ANOTHER_SAMPLE] = Column(axis, mask, Source(trial), of_another_sample=True)
        return columns

    looks = Looks(table, trial, blind_maps)
    while True:
        yield looks.wanted()
        has_failed = any(comparison.verdict == "fail" for scores in looks.scores() for comparison in rule(scores))
        if has_failed or not looks.deepen(rule):
            return looks.arrays()


def against_another_class(table: Table, trial: Trial) -> Reader:
    assert trial.explainer
    if not has_other_class(table):
        raise NotApplicable("The target is one number, so there is no other class.")
    if not trial.explainer.traits.takes_a_class:
        return {"takes_no_class": True}
    looks = Looks(table, trial, lambda mask, axis: {OTHER_CLASS: Column(axis, mask, Source(trial, OTHER_CLASS))})
    while True:
        yield looks.wanted()
        [scores] = looks.scores()
        if scores.over(OTHER_CLASS).verdict == "fail" or not looks.deepen():
            return looks.arrays()


deleted_input = FromTable(against_blind_maps, "deletion", 6, cost=2, try_out=try_own_scores)
# It isn't tried out: a fault here must not cost the explainer the verdicts that decide.
other_classes = FromTable(against_another_class, "other classes", 2, cost=2, needs=[Computed, OfTheModel])
