"""From a criterion's test to its judgement: the body runs for all the models together, and then for each alone."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pytest

from faithfulness_tests.criteria.claims import Rule, of_these_models
from faithfulness_tests.criteria.criterion import Criterion
from faithfulness_tests.criteria.judgements import Judgement
from faithfulness_tests.criteria.trained_models import TrainedModels
from faithfulness_tests.criteria.verdict import Verdict
from faithfulness_tests.outcomes import Cause, Inconclusive
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.published import (
    RULES,
    fold_means,
)
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.words import Words

Body = Callable[..., None]


def new_verdict(spec: Criterion, models: TrainedModels) -> Verdict:
    return Verdict(Units.of(models.measured, of_recipe=spec.of_recipe), models.thresholds, models.task.words)


def judge(spec: Criterion, models: TrainedModels, body: Body | None = None, given: Verdict | None = None) -> Judgement:
    """`body` is the test with its other fixtures filled in, and `given` is its own `verdict` fixture."""
    if reason := models.note("skipped"):
        return Judgement("skipped", reason)
    if reason := models.note("nothing to explain"):
        return Judgement("inconclusive", reason, cause=Cause.TOO_LITTLE_DATA)

    def rule_of(test: Body) -> Rule:
        def rule(folds: Folds, thresholds: Thresholds) -> Judgement:
            subset = replace(models.only(folds), settings=thresholds)
            verdict = given if given and folds is models.measured else new_verdict(spec, subset)
            judgement = _applied(test, subset, verdict)
            return _if_learned(judgement, subset) if spec.if_learned else judgement

        return rule

    rule = rule_of(body or spec.test)
    alone = rule_of(spec.fails_alone) if spec.fails_alone else None
    judgement = of_these_models(
        rule, models.measured, models.settings, alone, bounds_recipe=spec.counts, each_must_decide=not spec.of_recipe
    )
    samples = np.unique(np.concatenate(Units.of(models.measured).samples))
    details = {"samples": len(samples), **judgement.details}
    for name in ("layer", "remark"):
        if note := models.note(name):
            details[name] = note
    return replace(judgement, details=details)


def judge_as_published(
    spec: Criterion, models: TrainedModels, family: Mapping[str, Folds | None], paired: Judgement
) -> Judgement:
    """The paired rule's verdict is kept, for the report to show beside it."""
    if paired.verdict == "skipped":
        return paired
    if len(set(Units.of(models.measured).folds)) == 1:
        return Judgement("inconclusive", "The published rule judges the means of several folds: see the pooled test.")
    judgement = by_published_rule(spec.name, models.variant, family, models.settings.alpha, models.task.words)
    judgement = replace(judgement, details={**judgement.details, "paired": paired.verdict})
    return _if_learned(judgement, models)


def _applied(test: Body, models: TrainedModels, verdict: Verdict) -> Judgement:
    try:
        test(trained_models=models, verdict=verdict)
    except pytest.skip.Exception as skip:
        return Judgement("skipped", skip.msg or "The test skipped itself.")
    except AssertionError as end:
        reason = str(end).partition("\n")[0] or verdict.failed
        failure = Judgement("fail", reason, verdict.comparisons, verdict.details)
        if isinstance(end, Inconclusive):
            return replace(failure, verdict="inconclusive", lacks_data=end.lacks_data, cause=end.cause)
        return failure
    return verdict.so_far()


def _if_learned(judgement: Judgement, models: TrainedModels) -> Judgement:
    if judgement.verdict == "skipped":
        return judgement
    doubt = models.why_unlearned()
    return judgement.overruled("inconclusive", str(doubt), doubt.cause) if doubt else judgement


def by_published_rule(
    criterion: str, variant: str, family: Mapping[str, Folds | None], alpha: float, words: Words
) -> Judgement:
    """Judge one variant. The rule needs the folds of all the variants for that."""
    table = {name: fold_means(folds) if folds else None for name, folds in family.items()}
    tests = RULES[criterion](table, alpha)[variant]
    reasons = [
        f"{name}: {words.amount(row['candidate_mean'])} against {words.amount(row['control_mean'])}, adjusted p = "
        f"{row['adjusted_p']:.4f}"
        for name, row in tests.items()
    ]
    passes = all(row["passes"] for row in tests.values())
    reason = f"By the published rule, {'the gain is' if passes else 'there is no gain that is'} significant"
    return Judgement("pass" if passes else "fail", f"{reason} ({'; '.join(reasons)}).", details={"published": tests})
