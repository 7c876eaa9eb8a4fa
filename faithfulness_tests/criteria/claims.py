"""The claim that these trained models are faithful: each is judged alone, and good ones don't carry a bad one."""

from collections.abc import Callable
from dataclasses import replace

from scipy.special import betaincinv

from faithfulness_tests.criteria.judgements import Judgement
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.units import Folds, by_model

Rule = Callable[[Folds, Thresholds], Judgement]


def of_these_models(
    rule: Rule,
    folds: Folds,
    thresholds: Thresholds,
    fails_alone: Rule | None = None,
    bounds_recipe: bool = True,
    each_must_decide: bool = True,
) -> Judgement:
    """Pool a rule over several trained models. `fails_alone` stands in for a rule whose fail has no error rate.

    If `each_must_decide`, a model that more data wouldn't decide holds the others back.
    """
    whole = rule(folds, thresholds)
    models = by_model(folds)
    if len(models) == 1 or whole.verdict == "skipped":
        return whole
    alone = {name: rule(model_folds, thresholds) for name, model_folds in models.items()}
    verdicts = {name: judgement.verdict for name, judgement in alone.items()}
    whole = replace(whole, details={**whole.details, "models": verdicts})
    strict = thresholds.shared_by(len(models))
    suspects = [name for name, verdict in verdicts.items() if verdict == "fail"]
    rule_for_one = fails_alone or rule
    failing = [name for name in suspects if rule_for_one(models[name], strict).verdict == "fail"]
    if failing:
        return _decided_by(failing, alone, whole)
    stuck = [name for name, verdict in verdicts.items() if verdict == "inconclusive" and not alone[name].lacks_data]
    if stuck and each_must_decide:
        return _decided_by(stuck, alone, whole)
    if whole.verdict == "pass" and bounds_recipe:
        passes = list(verdicts.values()).count("pass")
        return _with_recipe_bound(whole, passes, len(models), thresholds.alpha)
    return whole


def least_share(passes: int, trainings: int, alpha: float) -> float:
    """Return Clopper and Pearson's one-sided bound on the share of such trainings that would pass."""
    return float(betaincinv(passes, trainings - passes + 1, alpha)) if passes else 0.0


def _decided_by(names: list[str], alone: dict[str, Judgement], whole: Judgement) -> Judgement:
    first = alone[names[0]]
    if first.verdict == "fail":
        verb = "fails" if len(names) == 1 else "fail"
    else:
        verb = "is inconclusive" if len(names) == 1 else "are inconclusive"
    count = f"{len(names)} of {len(alone)} trained models {verb} ({', '.join(names)})."
    if len(names) == len(alone) and whole.verdict == first.verdict and not whole.lacks_data:
        return whole.overruled(first.verdict, f"{whole.reason} {count}", whole.cause)
    return whole.overruled(first.verdict, f"{count} In {names[0]}: {first.reason}", first.cause)


def _with_recipe_bound(whole: Judgement, passes: int, trainings: int, alpha: float) -> Judgement:
    share = least_share(passes, trainings, alpha)
    bound = f", so at least {share:.0%} of such trainings would (one-sided {1 - alpha:.0%})" if passes else ""
    reason = f"{whole.reason} {passes} of {trainings} trainings pass alone{bound}."
    return replace(whole, reason=reason, details={**whole.details, "least_share_of_trainings": share})
