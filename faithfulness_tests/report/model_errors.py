"""Each model's held-out error in one number, for the summaries and for comparing two runs."""

from statistics import fmean
from typing import Any

RELEASED_UNIT = "°"  # of findings from release 0.1, which name no task
Errors = dict[tuple[str, str], dict[int | None, float]]  # by model and unit, then by fold; None is pooled


def model_errors(document: dict[str, Any]) -> Errors:
    errors: Errors = {}
    unit = (document.get("study") or {}).get("task", {}).get("unit", RELEASED_UNIT)
    for row in document.get("errors") or ():
        if row.get("condition") == "learned":
            errors.setdefault((row["variant"], unit), {})[row["fold"]] = row["mean"]
    for row in document["findings"]:
        if (accuracy := row.get("details", {}).get("classifier_accuracy")) is not None:
            network = row.get("model") or row["variant"].rpartition("/")[0]  # release 0.1 wrote no `model`
            errors.setdefault((f"{network} (digits)", "%"), {})[row["fold"]] = 100 * (1 - accuracy)
    return errors


def overall(by_fold: dict[int | None, float]) -> float:
    return by_fold[None] if None in by_fold else fmean(by_fold.values())


def error_changes(earlier: dict[str, Any], current: dict[str, Any]) -> list[dict[str, Any]]:
    """On the folds that both runs have."""
    before, changes = model_errors(earlier), []
    for (name, unit), now in model_errors(current).items():
        then = before.get((name, unit), {})
        if shared := [fold for fold in now if fold in then]:
            old, new = (overall({fold: errors[fold] for fold in shared}) for errors in (then, now))
            changes.append({"variant": name, "unit": unit, "before": old, "now": new})
    return changes
