"""Placement: is the mask high where the model draws on the input?"""

from dataclasses import replace

import numpy as np

from faithfulness_tests.statistics.claims import of_these_models
from faithfulness_tests.statistics.guards import idle_masks, if_learned
from faithfulness_tests.statistics.paired import against_bound
from faithfulness_tests.statistics.units import Folds, Units, Values
from faithfulness_tests.statistics.verdicts import Comparison, Judgement, column, combine, masks_in
from faithfulness_tests.thresholds import Thresholds


@of_these_models()
@if_learned
def placement(folds: Folds, thresholds: Thresholds) -> Judgement:
    if lacking := [str(fold["no_gradient"]) for fold in folds if "no_gradient" in fold]:
        return Judgement("skipped", f"Placement doesn't apply: {lacking[0]}.")
    if reported := idle_masks(folds, in_tuple=True):
        return Judgement("skipped", f"Placement doesn't apply: the suite can't hold the {reported[0]} mask in place.")
    comparisons, scores = [], {}
    for kind in masks_in(folds, "placement"):
        own, misplaced = _own_score(kind, folds, thresholds), _best_mistake(kind, folds, thresholds)
        # Beside an inverted or aimless mask something always scores higher, which points to no mistake.
        points_to_mistake = own.verdict != "fail" or misplaced.control_mean > abs(own.gain) + 2 * own.delta
        comparisons += [own, replace(misplaced, decides=misplaced.decides and points_to_mistake)]
        comparisons += _following(kind, folds, thresholds) if own.verdict != "fail" else []
        scores[kind] = {"r": own.gain, "misplaced": misplaced.control_mean}
    judgement = combine(comparisons, "The masks are high where the model draws on the input.", "", scores=scores)
    if judgement.verdict == "fail":
        failures = [row for row in comparisons if row.decides and row.verdict == "fail"]
        return judgement.overruled("fail", " ".join(f"The {row.mask} mask {row.reason}." for row in failures))
    if broken := sum(int(fold["not_finite"].sum()) for fold in folds):
        reason = f"The gradient is NaN or infinite for {broken} sample(s). Look for a root or a division at zero."
        return judgement.overruled("inconclusive", reason)
    return judgement


def _own_score(kind: str, folds: Folds, thresholds: Thresholds) -> Comparison:
    margin, scores = thresholds.placement_margin, column(folds, f"placement/{kind}")
    found = _against_zero("no correlation", kind, _known(scores), folds, thresholds)
    if any(np.isnan(fold).all() for fold in scores):
        return found.undecided("the mask is flat, or has no finite gradient, so it marks no place")
    if found.verdict != "fail":
        return found
    fault = "is inverted" if found.high is not None and found.high < -margin else "is not high where it matters"
    numbers = f"its correlation with the model's reliance on the input is {found.gain:.2f}, and {margin:g} is needed"
    return replace(found, reason=f"{fault}: {numbers}")


def _best_mistake(kind: str, folds: Folds, thresholds: Thresholds) -> Comparison:
    """It decides only where it beats the mask by the margin."""
    units, margin, names = Units.of(folds), thresholds.placement_margin, folds[0][f"mistakes/{kind}"].tolist()
    own, mistaken = _known(column(folds, f"placement/{kind}")), _known(column(folds, f"misplaced/{kind}"))
    best = int(np.argmax(np.mean([fold.mean(0) for fold in mistaken], axis=0)))
    theirs = [fold[:, best] for fold in mistaken]
    found = against_bound(f"the mask {names[best]}", own, theirs, -margin, units, thresholds, mask=kind)
    if found.gain <= -margin and found.high is not None and found.high < 0:
        scores = f"r = {found.control_mean:.2f}, not {found.candidate_mean:.2f}"
        reason = f"fits the model's reliance better when {names[best]} ({scores}): look for an indexing mistake"
        return replace(found, verdict="fail", reason=reason, lacks_data=False)
    return replace(found, decides=found.gain <= -margin)


def _following(kind: str, folds: Folds, thresholds: Thresholds) -> list[Comparison]:
    """A map can lie in the right place and steer nothing. Where reliance never changes, that is for WP1 to say."""
    scores = column(folds, f"following/{kind}")
    if any(np.isnan(fold).mean() > 0.5 for fold in scores):
        return []
    found = _against_zero("not following a moved mask", kind, _known(scores), folds, thresholds)
    reason = (
        f"is read only as a checksum: moving it changes what the model draws on, but not towards where it now is "
        f"(r = {found.gain:.2f})"
    )
    if found.verdict == "fail" and found.low is not None and found.low <= 0:
        return [replace(found, reason=reason)]
    return [replace(found, decides=False)]


def _against_zero(name: str, kind: str, scores: Values, folds: Folds, thresholds: Thresholds) -> Comparison:
    zeros, margin = [0 * fold for fold in scores], thresholds.placement_margin
    return against_bound(name, scores, zeros, margin, Units.of(folds), thresholds, mask=kind)


def _known(scores: Values) -> Values:
    """Without the samples that have no score, unless none has one."""
    return [np.zeros(fold.shape) if np.isnan(fold).all() else np.ma.masked_invalid(fold) for fold in scores]
