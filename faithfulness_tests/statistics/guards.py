"""Why a rule's numbers may mean nothing: the model has not learned."""

import numpy as np

from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.units import Folds, mean
from faithfulness_tests.statistics.words import Words

SURELY_LEARNED = 0.75  # an accuracy: on data of mostly one class, chance is as high as any model


def unlearned(folds: Folds, thresholds: Thresholds, words: Words, who: str, cause: str | None = None) -> str | None:
    """Without a trivial guess to beat, nothing tells. A known `cause` replaces the advice to train longer."""
    if any("constant-guess" not in fold for fold in folds):
        return None
    error, guess = mean(folds, "error/learned"), mean(folds, "constant-guess")
    if error < guess and error <= guess - thresholds.learned_margin * abs(guess):
        return None
    reason = (
        f"{who} has not learned: its error of {words.amount(error)} is not {thresholds.learned_margin:.0%} below the "
        f"constant guess's {words.amount(guess)}."
    )
    return f"{cause} {reason}" if cause else f"{reason} Train it longer{more_epochs(folds)}, or on more data."


def near_chance(predicted: np.ndarray, targets: np.ndarray, who: str) -> str | None:
    """Within two standard errors of what the same answers would score in another order, or below."""
    accuracy = np.mean(predicted == targets)
    chance = sum(np.mean(predicted == label) * np.mean(targets == label) for label in np.unique(targets))
    if accuracy > min(chance + 2 * (chance * (1 - chance) / len(targets)) ** 0.5, SURELY_LEARNED):
        return None
    return (
        f"{who} is {accuracy:.1%} accurate, and chance is {chance:.1%}. The labels or the preprocessing may be wrong."
    )


def more_epochs(folds: Folds, setting: str = "epochs") -> str:
    """Nothing for a model that the suite didn't train."""
    epochs = len(folds[0]["losses"])
    return f", as with `{setting}={3 * epochs}`" if epochs else ""
