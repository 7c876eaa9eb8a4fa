"""Why a rule's numbers may mean nothing: the model has not learned."""

import numpy as np

from faithfulness_tests.outcomes import Cause, Inconclusive
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.ranks import rank_correlation
from faithfulness_tests.statistics.records import Outcome
from faithfulness_tests.statistics.units import Folds, mean
from faithfulness_tests.words import Words

SURELY_LEARNED = 0.75  # an accuracy: on data of mostly one class, chance is as high as any model
AS_TEXT = (
    "if its classes are sorted as text (0, 1, 10, 11, 2, …), as torchvision's ImageFolder sorts them. Give the task "
    "`classes` in that order."
)


def unlearned(folds: Folds, thresholds: Thresholds, words: Words, who: str, cause: str | None) -> Inconclusive | None:
    """Objects to a model that doesn't beat the trivial guess. If there is no such guess, nothing tells.

    A known `cause` replaces the advice to train longer.
    """
    if any("constant-guess" not in fold for fold in folds):
        return None
    error = Outcome(folds, "learned").error.mean()
    guess = mean(folds, "constant-guess")
    if error < guess and error <= guess - thresholds.learned_margin * abs(guess):
        return None
    reason = (
        f"{who} has not learned: its error of {words.amount(error)} is not {thresholds.learned_margin:.0%} below the "
        f"constant guess's {words.amount(guess)}."
    )
    advised = f"{reason} Train it longer{more_epochs(folds)}, or on more data."
    return Inconclusive(f"{cause} {reason}" if cause else advised, cause=Cause.UNLEARNED)


def near_chance(predicted: np.ndarray, targets: np.ndarray, who: str) -> Inconclusive | None:
    """Objects to an accuracy that is within two standard errors of chance, or below.

    Chance is what the same answers would score in another order.
    """
    accuracy = np.mean(predicted == targets)
    as_text = _numbered_as_text(targets)
    is_renumbered = targets != as_text
    gained = np.sum((predicted == as_text) & is_renumbered)
    lost = np.sum((predicted == targets) & is_renumbered)
    if gained - lost > 3 * (gained + lost) ** 0.5:
        finding = f"{who} is {accuracy:.1%} accurate, but {np.mean(predicted == as_text):.1%}"
        return Inconclusive(f"{finding} {AS_TEXT}", cause=Cause.NEAR_CHANCE)
    chance = sum(np.mean(predicted == label) * np.mean(targets == label) for label in np.unique(targets))
    standard_error = (chance * (1 - chance) / len(targets)) ** 0.5
    if accuracy > min(chance + 2 * standard_error, SURELY_LEARNED):
        return None
    finding = f"{who} is {accuracy:.1%} accurate, and chance is {chance:.1%}."
    return Inconclusive(f"{finding} The labels or the preprocessing may be wrong.", cause=Cause.NEAR_CHANCE)


def _numbered_as_text(targets: np.ndarray) -> np.ndarray:
    """Returns the number that each target would have if the classes were sorted as text."""
    names = np.arange(int(targets.max()) + 1).astype(str)
    rank_of_class = np.argsort(np.argsort(names))
    return rank_of_class[targets.astype(int)]


def uncorrelated(scores: np.ndarray, targets: np.ndarray, who: str) -> Inconclusive | None:
    """Objects to scores whose Spearman's ρ with the labels is within two standard errors of 0, or below."""
    known = np.isfinite(scores)
    count = known.sum()
    correlation = float(np.nan_to_num(rank_correlation(targets[known], scores[known]))) if count > 2 else 1.0
    two_standard_errors = 2 / max(count - 1, 1) ** 0.5
    if correlation > min(two_standard_errors, SURELY_LEARNED):
        return None
    finding = f"{who}'s outputs have a rank correlation of {correlation:.2f} with the labels."
    return Inconclusive(f"{finding} The labels or the preprocessing may be wrong.", cause=Cause.NEAR_CHANCE)


def more_epochs(folds: Folds, setting: str = "epochs") -> str:
    """Suggests a setting with more epochs. The text is empty for a model that the suite didn't train."""
    epochs = len(folds[0]["losses"])
    return f", as with `{setting}={3 * epochs}`" if epochs else ""
