"""A map against the blind maps, and against the same explainer's map for another class."""

from collections.abc import Generator
from typing import Any

import numpy as np

from faithfulness_tests.criteria.deletion.from_table import FromTable, try_own_scores
from faithfulness_tests.criteria.deletion.looks import Looks, Rule, first_maps, has_other_class, has_signs, leads
from faithfulness_tests.criteria.deletion.second_removal import under_other_removal
from faithfulness_tests.criteria.deletion.table import Column, Reader, Source, Table
from faithfulness_tests.criteria.needs import Computed, OfTheModel
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.explainers.methods.integration import COMPLETE
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.words import ANOTHER_SAMPLE, OTHER_CLASS, RANDOM

DONT_ADD_UP = (
    "Its attributions don't add up: they miss {:.0%} of the change in the score. The path may need more steps, or a "
    "part of the model may have no gradient."
)


def against_blind_maps(table: Table, trial: Trial, rule: Rule) -> Reader:
    """Score the map and the blind maps look by look. One clear fail ends it."""

    def blind_maps(mask: str, axis: int) -> dict[str, Column]:
        features = trial.study.task.features.along(axis)
        columns = {name: Column(axis, name) for name in features.blind_maps(trial.split.samples)}
        if features.are_alike:
            columns[ANOTHER_SAMPLE] = Column(axis, mask, Source(trial), of_another_sample=True)
        return columns

    looks = Looks(table, Source(trial), blind_maps, counts_wins=bool(trial.explainer))
    yield from looks.until_decided(rule)

    arrays = looks.arrays()
    depth = looks.depth
    if trial.explainer:
        missed = _missed(table, trial, depth)
        remarks = [str(piece["remark"]) for piece in first_maps(table, Source(trial)) if "remark" in piece][:1]
        if missed:
            arrays["missed"] = missed
            remarks.append(DONT_ADD_UP.format(missed))
        remarks += yield from _about_its_size(looks)
        if remarks:
            arrays["remark"] = " ".join(remarks)
        arrays |= yield from under_other_removal(looks, rule)
        depth = len(table.looks)  # the ranking may score further samples
    yield [*table.words_jobs(depth)]
    return arrays | {name: table.of_samples(name, depth, missing="") for name in ("label", "prediction")}


def _about_its_size(looks: Looks) -> Generator[Any, None, list[str]]:
    """If a signed map does no better than a random one, tell whether it would without its signs."""
    [signed] = looks.scores()
    if signed.over(RANDOM).verdict != "fail" or not has_signs(looks.table, looks.source):
        return []
    by_size = looks.by_size()
    yield by_size.wanted()
    [scores] = by_size.scores()
    unbeaten = [comparison.control for comparison in leads(scores) if comparison.verdict != "pass"]
    score = f"Its absolute value scores {scores.words.amount(scores.own)} on the same samples"
    if not unbeaten:
        return [f"{score}, and leads a random map and every blind one. Judge that, if its signs aren't meant."]
    return [f"{score}, and wouldn't pass on them either: it doesn't clearly lead {unbeaten[0]}."]


def _missed(table: Table, trial: Trial, looks: int) -> float:
    """If a method must add up to the change in the score and doesn't, tell by what share of that it misses."""
    pieces = map(table.read, table.maps_jobs(Source(trial), looks))
    sums, changes = np.concatenate([piece.get("sums", np.zeros((0, 2))) for piece in pieces]).T
    gap = np.abs(sums - changes).sum()
    if gap <= COMPLETE * np.abs(changes).sum() + 1e-6 * len(sums):
        return 0.0
    return float(gap / max(np.abs(changes).sum(), gap))


def against_another_class(table: Table, trial: Trial) -> Reader:
    assert trial.explainer
    if not has_other_class(table):
        raise NotApplicable("The target is one number, so there is no other class.")
    if not trial.explainer.traits.takes_a_class:
        return {"takes_no_class": True}
    for_another = Source(trial, OTHER_CLASS)
    looks = Looks(table, Source(trial), lambda mask, axis: {OTHER_CLASS: Column(axis, mask, for_another)})
    yield from looks.until_decided(lambda scores: [scores.over(OTHER_CLASS)])
    return looks.arrays()


deleted_input = FromTable(against_blind_maps, "deletion", 9, try_out=try_own_scores)
# It isn't tried out: a fault here must not cost the explainer the verdicts that decide.
other_classes = FromTable(against_another_class, "other classes", 4, needs=[Computed, OfTheModel])
