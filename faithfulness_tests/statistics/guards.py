"""Why a rule's numbers may mean nothing: the model has not learned, or its site is dead."""

from functools import wraps

from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.statistics.verdicts import Judgement, Rule, masks_in, mean
from faithfulness_tests.thresholds import Thresholds

NO_EFFECT = 1e-4  # degrees: float32 rounding in an estimate


def idle_masks(folds: Folds, *, in_tuple: bool) -> list[str]:
    """Those whose replacement changes nothing. An element of a tuple may be only a report of the real weights."""
    idle = [kind for kind in masks_in(folds, "effect") if all(f[f"effect/{kind}"].max() < NO_EFFECT for f in folds)]
    return [kind for kind in idle if (kind in folds[0]["tuple_sites"]) == in_tuple]


def dead_site(folds: Folds) -> str | None:
    if ignored := " and ".join(idle_masks(folds, in_tuple=False)):
        return f"Replacing the {ignored} mask changes nothing: either the model ignores it, or the site is wrong."
    if reported := " and ".join(idle_masks(folds, in_tuple=True)):
        return (
            f"Replacing the {reported} mask, an element of a tuple, changes nothing. It may be only a report, so the "
            "suite can't intervene there. Name the submodule that computes the weights."
        )
    return None


def unlearned(folds: Folds, thresholds: Thresholds, who: str = "The model") -> str | None:
    """Why nothing can be concluded about this model, if that is so."""
    error, guess = mean(folds, "error/learned"), mean(folds, "constant-guess")
    if error < guess and error <= (1 - thresholds.learned_margin) * guess:
        return None
    reason = (
        f"{who} has not learned: its error of {error:.2f}° is not {thresholds.learned_margin:.0%} below the constant "
        f"guess's {guess:.2f}°."
    )
    dead = dead_site(folds)
    return f"{dead} {reason}" if dead else f"{reason} Train it longer{more_epochs(folds)}, or on more data."


def more_epochs(folds: Folds, setting: str = "epochs") -> str:
    """Nothing for a model that the suite didn't train."""
    epochs = len(folds[0]["losses"])
    return f", as with `{setting}={3 * epochs}`" if epochs else ""


def if_learned(rule: Rule) -> Rule:
    """The rule's verdict stands only for a model that has learned."""

    @wraps(rule)
    def guarded(folds: Folds, thresholds: Thresholds) -> Judgement:
        judgement, reason = rule(folds, thresholds), unlearned(folds, thresholds)
        return judgement.overruled("inconclusive", reason) if reason and judgement.verdict != "skipped" else judgement

    return guarded


def on_digits(rule: Rule) -> Rule:
    """The rule's verdict stands only where the method applies, and the classifier is accurate."""

    @wraps(rule)
    def guarded(folds: Folds, thresholds: Thresholds) -> Judgement:
        if skipped := [str(fold["skipped"]) for fold in folds if "skipped" in fold]:
            return Judgement("skipped", skipped[0])
        judgement, accuracy = rule(folds, thresholds), mean(folds, "classifier_accuracy")
        if accuracy < thresholds.digit_accuracy:
            reason = f"The classifier is only {accuracy:.1%} accurate on held-out digits. Train it longer"
            return judgement.overruled("inconclusive", f"{reason}{more_epochs(folds, 'digits.epochs')}.")
        return judgement

    return guarded
