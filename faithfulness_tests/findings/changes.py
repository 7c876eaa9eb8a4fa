"""What changed since an earlier findings.json: the verdicts, the gains and each model's error."""

from statistics import fmean
from typing import Any

NOTICEABLE = 0.005  # a gain that moves less prints the same
RELEASED_UNIT = "°"  # of findings from release 0.1, which name no task
Errors = dict[tuple[str, str], dict[int | None, float]]  # by model and unit, then by fold; None is pooled


def changes_since(earlier: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    before = _pooled(earlier)
    now = _pooled(current)
    verdicts: list[dict[str, Any]] = []
    gains: list[dict[str, Any]] = []
    for variant, criterion in dict.fromkeys([*now, *before]):
        old = before.get((variant, criterion), {})
        new = now.get((variant, criterion), {})
        names = {"variant": variant, "criterion": criterion}
        if old.get("verdict") != new.get("verdict"):
            verdicts.append(names | {"before": old.get("verdict"), "now": new.get("verdict")})
        old_gains = _gains(old)
        for (control, mask), gain in _gains(new).items():
            previous = old_gains.get((control, mask), old_gains.get((control, None)))
            if isinstance(previous, int | float) and abs(gain - previous) >= NOTICEABLE:
                gains.append(names | {"control": control, "mask": mask, "before": previous, "now": gain})
    return {
        "warnings": _warnings(earlier, current),
        "verdicts": verdicts,
        "gains": gains,
        "errors": error_changes(earlier, current),
    }


def _pooled(document: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    return {(row["variant"], row["criterion"]): row for row in document["findings"] if row["fold"] is None}


def _gains(finding: dict[str, Any]) -> dict[tuple[str, str | None], Any]:
    return {(row.get("control"), row.get("mask")): row.get("gain") for row in finding.get("comparisons", ())}


def _warnings(earlier: dict[str, Any], current: dict[str, Any]) -> list[str]:
    warnings = [] if earlier.get("complete") else ["The earlier run was incomplete."]
    data_keys = [key for key in current if key.endswith("data")]
    for key in data_keys:
        name = key.replace("_", " ")
        old_data = earlier.get(key, {})
        new_data = current[key]
        if old_data is not None and new_data and old_data.get("fingerprint") != new_data["fingerprint"]:
            warnings.append(f"The {name} differ: {_data_label(old_data)} then, {_data_label(new_data)} now.")
        elif old_data and new_data and new_data["copies"] and "copies" not in old_data:
            warnings.append(f"The earlier run let copies in the {name} lie in different folds, which flattered it.")

    old_study = earlier.get("study") or {}
    old_settings = old_study.get("settings", {"seed": old_study.get("seed")})
    differing = []
    for name, value in current["study"]["settings"].items():
        if name in old_settings and old_settings[name] != value:
            differing.append(f"{name} {old_settings[name]} → {value}")
    if differing:
        warnings.append(f"The settings differ: {'; '.join(differing)}.")
    return warnings


def _data_label(data: dict[str, Any]) -> str:
    title = data.get("title", "not recorded")
    fingerprint = data.get("fingerprint", "?")
    return f"{title} ({fingerprint[:8]})"


def model_errors(document: dict[str, Any]) -> Errors:
    errors: Errors = {}
    study = document.get("study") or {}
    unit = study.get("task", {}).get("unit", RELEASED_UNIT)
    for row in document.get("errors") or ():
        if row.get("condition") == "learned":
            errors.setdefault((row["variant"], unit), {})[row["fold"]] = row["mean"]
    for row in document["findings"]:
        accuracy = row.get("details", {}).get("classifier_accuracy")
        if accuracy is not None:
            network = row.get("model") or row["variant"].rpartition("/")[0]  # release 0.1 wrote no `model`
            errors.setdefault((f"{network} (digits)", "%"), {})[row["fold"]] = 100 * (1 - accuracy)
    return errors


def overall(by_fold: dict[int | None, float]) -> float:
    return by_fold[None] if None in by_fold else fmean(by_fold.values())


def error_changes(earlier: dict[str, Any], current: dict[str, Any]) -> list[dict[str, Any]]:
    """Compare each model's error then and now, on the folds that both runs have."""
    before = model_errors(earlier)
    changes = []
    for (name, unit), now in model_errors(current).items():
        then = before.get((name, unit), {})
        shared_folds = [fold for fold in now if fold in then]
        if shared_folds:
            old_error = overall({fold: then[fold] for fold in shared_folds})
            new_error = overall({fold: now[fold] for fold in shared_folds})
            changes.append({"variant": name, "unit": unit, "before": old_error, "now": new_error})
    return changes
