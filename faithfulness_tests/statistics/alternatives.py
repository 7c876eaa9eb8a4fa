"""Counterfactual masks and adversaries: can a very different mask give the same estimates?

An alternative that was found is proof, so it fails the criterion. Finding none passes only if the search converged.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from faithfulness_tests.statistics.claims import of_these_models
from faithfulness_tests.statistics.guards import if_learned
from faithfulness_tests.statistics.intervals import Interval, around
from faithfulness_tests.statistics.paired import Divergence, compare
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdicts import Comparison, Judgement, column, combine, masks_in, mean, profile
from faithfulness_tests.thresholds import Thresholds

SETTLED = 0.1  # the most that a converged objective still improves at the end, as a share of itself
MOST = 0.5  # of the sequences
PLOTTED = 64  # sequences per mask that a finding keeps


@of_these_models()
@if_learned
def counterfactual(folds: Folds, thresholds: Thresholds) -> Judgement:
    units = Units.of(folds, among="searched", cap="search_sequences")
    longer = f"set `search_steps={4 * folds[0]['steps']}`"
    comparisons, points, shares = [], {}, {}
    for kind in masks_in(folds, "change"):
        changes, distances = column(folds, f"change/{kind}"), column(folds, f"distance/{kind}")
        found = _against_unchanged("the search", kind, changes, units.mean(distances), folds, units, thresholds)
        share = _share_found(found, distances, changes, units, thresholds)
        if not _is_far(found):
            found = found.undecided(f"no very different mask was reached; {longer}")
        comparisons.append(_unless_found_often(_unless_search_stalled(found, folds, kind, longer), share))
        shares[kind] = share.gain
        pairs = np.column_stack([np.concatenate(distances), np.concatenate(changes)])
        points[kind] = pairs[:: -(-len(pairs) // PLOTTED)].round(3).tolist()
    return combine(
        comparisons,
        passed="The search converged, and for most sequences no very different mask keeps the estimate.",
        failed="A very different {masks} mask leaves the estimate almost unchanged.",
        points=points,
        share_found=shares,
    )


@of_these_models()
@if_learned
def adversarial(folds: Folds, thresholds: Thresholds) -> Judgement:
    weights, units = folds[0]["weights"].tolist(), Units.of(folds)
    comparisons, curves = [], {}
    for kind in masks_in(folds, "change"):
        distances = profile(folds, f"distance/{kind}")
        changes = [[fold[:, k] for fold in column(folds, f"change/{kind}")] for k in range(len(weights))]
        trials = [
            _against_unchanged(f"the adversary at λ = {weight:g}", kind, change, distance, folds, units, thresholds)
            for weight, change, distance in zip(weights, changes, distances, strict=True)
        ]
        for k, trial in enumerate(_decided_by_far_trials(trials, folds, kind, thresholds)):
            reached = [fold[:, k] for fold in column(folds, f"distance/{kind}")]
            comparisons.append(_unless_found_often(trial, _share_found(trial, reached, changes[k], units, thresholds)))
        curves[kind] = {"distance": distances, "change": [trial.control_mean for trial in trials]}
    return combine(
        comparisons,
        passed="A second model can copy the estimates, but for most sequences not with very different masks.",
        failed="A second model gives almost the same estimates with a very different {masks} mask.",
        weights=weights,
        curves=curves,
    )


def _unless_search_stalled(found: Comparison, folds: Folds, kind: str, longer: str) -> Comparison:
    if found.verdict == "fail":
        return found
    if broken := sum(int(fold.sum()) for fold in column(folds, f"not_finite/{kind}")):
        return found.undecided(
            f"the gradient is NaN or infinite for {broken} sequence(s), so the search shows nothing; look for a root "
            "or a division at zero, as of a dead channel under L2 pooling"
        )
    if not _is_far(found):
        return found
    if mean(folds, f"steers/{kind}") < 0.5:
        return found.undecided("the estimate has no gradient in this mask, so the search could not converge")
    if not all(_search_settled(fold, kind) for fold in folds):
        return found.undecided(f"the search did not converge; {longer}")
    return found


def _decided_by_far_trials(
    trials: list[Comparison], folds: Folds, kind: str, thresholds: Thresholds
) -> list[Comparison]:
    """`trials` begins with the student, which has no penalty and shows what training alone can copy."""
    copied, doubt = trials[0].control_mean, None
    longer = f"`epochs={max(3 * folds[0][f'training/{kind}'].shape[1], 6)}`"
    if not any(map(_is_far, trials)):
        strongest = trials[-1].undecided(f"no adversary converged to a very different mask; set {longer}")
        return [*(replace(trial, decides=False) for trial in trials[:-1]), strongest]
    if copied > thresholds.unchanged:
        doubt = (
            f"training did not converge: even with no penalty, a second model misses the estimates by {copied:.2f}°; "
            f"set `adversary_sequences=None`, or {longer}"
        )
    elif not _trainings_settled(folds, kind):
        doubt = f"an adversary's loss was still falling, so it did not converge; set {longer}"
    trials = [trial.undecided(doubt) if doubt and trial.verdict != "fail" else trial for trial in trials]
    return [replace(trial, decides=_is_far(trial)) for trial in trials]


def _against_unchanged(
    name: str, kind: str, changes: list[np.ndarray], distance: float, folds: Folds, units: Units, thresholds: Thresholds
) -> Comparison:
    """The gain is how much further the estimate moves than a change that counts as none."""
    divergence = Divergence.between(distance, mean(folds, f"floor/{kind}"), mean(folds, f"ceiling/{kind}"), thresholds)
    unchanged = [np.full(len(fold), thresholds.unchanged) for fold in changes]
    found = compare(name, unchanged, changes, units, thresholds, mask=kind, divergence=divergence)
    small = f"the estimate moves by {found.control_mean:.2f}°, and up to {thresholds.unchanged:g}° counts as unchanged"
    return replace(found, reason=small) if found.verdict == "fail" else found


def _share_found(
    found: Comparison, distances: list[np.ndarray], changes: list[np.ndarray], units: Units, thresholds: Thresholds
) -> Interval:
    """The share of sequences that have an alternative, with the paired rule's interval."""
    pairs = zip(distances, changes, strict=True)
    hits = [(distance >= found.threshold) & (change < thresholds.unchanged) for distance, change in pairs]
    return Interval([fold.astype(float) for fold in hits], thresholds.alpha, units)


def _unless_found_often(found: Comparison, share: Interval) -> Comparison:
    """A few sequences must not outweigh most in the means and earn a pass, and nor must a lucky sample."""
    if (found.decides and found.verdict == "fail") or share.high < MOST:
        return found
    reason = f"{share.gain:.0%} of the sequences have a very different mask that keeps the estimate"
    if share.low > MOST:
        return replace(found, verdict="fail", reason=f"{reason}, a clear majority", decides=True, lacks_data=False)
    if found.decides and found.verdict == "inconclusive" and not found.lacks_data:
        return found
    reason += f", which may or may not be most: {share.remedy(around(MOST))}"
    return replace(found, verdict="inconclusive", reason=reason, decides=True, lacks_data=True)


def _is_far(comparison: Comparison) -> bool:
    assert comparison.divergence is not None and comparison.threshold is not None
    return comparison.divergence >= comparison.threshold


def _search_settled(fold: Mapping[str, np.ndarray], kind: str) -> bool:
    """A search too short to have an earlier objective has infinity there."""
    return bool(fold[f"earlier_objective/{kind}"].mean() <= (1 + SETTLED) * fold[f"objective/{kind}"].mean())


def _trainings_settled(folds: Folds, kind: str) -> bool:
    losses = np.mean(column(folds, f"training/{kind}"), axis=0)[1:]  # [adversaries, epochs]
    return losses.shape[1] > 1 and bool((losses[:, -2] <= (1 + SETTLED) * losses[:, -1]).all())
