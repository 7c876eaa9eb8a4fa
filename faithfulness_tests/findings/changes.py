"""What changed since an earlier findings.json: the verdicts, the gains and each model's error."""

from statistics import fmean
from typing import Any

NOTICEABLE = 0.005  # a gain that moves less prints the same
RELEASED_UNIT = "°"  # of findings from release 0.1, which name no task
Errors = dict[tuple[str, str], dict[int | None, float]]  # by model and unit, then by fold; None is pooled


def changes_since(earlier: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    before, now = _pooled(earlier), _pooled(current)
    verdicts, gains = [], []
    for pair in dict.fromkeys([*now, *before]):
        old, new = before.get(pair, {}), now.get(pair, {})
        names = {"variant": pair[0], "criterion": pair[1]}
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
    for key in (key for key in current if key.endswith("data")):
        name, old, new = key.replace("_", " "), earlier.get(key, {}), current[key]
        if old is not None and new and old.get("fingerprint") != new["fingerprint"]:
            then, now = (f"{d.get('title', 'not recorded')} ({d.get('fingerprint', '?')[:8]})" for d in (old, new))
            warnings.append(f"The {name} differ: {then} then, {now} now.")
        elif old and new and new["copies"] and "copies" not in old:
            warnings.append(f"The earlier run let copies in the {name} lie in different folds, which flattered it.")
    study = earlier.get("study") or {}
    old, new = study.get("settings", {"seed": study.get("seed")}), current["study"]["settings"]
    if differing := [f"{name} {old[name]} → {new[name]}" for name in new if name in old and old[name] != new[name]]:
        warnings.append(f"The settings differ: {'; '.join(differing)}.")
    return warnings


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
