import numpy as np
import pytest

from faithfulness_tests import (
    Comparison,
    Imposable,
    Inconclusive,
    Scores,
    TrainedModels,
    Unfaithful,
    Verdict,
    criterion,
)


@criterion(
    needs=Imposable,
    source="this suite; gradient × input is from Shrikumar et al., 2016",
    title="Placement: is the mask high where the input is used?",
    measures=["placement"],
    must_decide=False,
    settings=["placement_margin"],
)
def test_placement(trained_models: TrainedModels, verdict: Verdict) -> None:
    """A mask is high where the model draws on the input, as |gradient × input| shows with the masks held.

    That is the model's reliance. Pearson's r is its correlation with the mask, from −1 to 1.
    The interval of Pearson's r must lie above `placement_margin`. It fails if it lies below; if the mask scores clearly
    higher, by `placement_margin`, when moved, mirrored, reversed or transposed; or if reliance changes when the mask
    is moved, but doesn't follow it. The gain is the mask's r less the control's.
    """
    if lacking := trained_models.note("no_gradient"):
        pytest.skip(f"Placement doesn't apply: {lacking}.")
    if reported := trained_models.idle_masks(in_tuple=True):
        pytest.skip(f"Placement doesn't apply: the suite can't hold the {reported[0]} mask in place.")
    placed = [record for record in trained_models.placements() if record.placement]
    unplaced = " and ".join(record.mask for record in trained_models.placements() if not record.placement)
    if not placed:
        pytest.skip(f"Placement doesn't apply: the cells of the {unplaced} mask aren't places in the input.")

    verdict.passed = "The masks are high where the model draws on the input."
    if unplaced:
        verdict.passed += f" The {unplaced} mask is left out: its cells aren't places in it."
    verdict.details["scores"] = {}
    for record in placed:
        correlation = _require_correlation(record.placement, verdict)
        misplaced = _require_no_mistake_to_fit_better(record.placement, record.misplaced, record.mistakes[0], verdict)
        if correlation.verdict == "fail":  # beside an inverted or aimless mask something always scores higher
            misplaced.decides &= misplaced.control_mean > abs(correlation.gain) + 2 * correlation.delta
        else:
            _require_reliance_to_follow(record.following, verdict)
        bounds = None if correlation.low is None else [correlation.low, correlation.high]
        scores = {"r": correlation.gain, "bounds": bounds, "misplaced": misplaced.control_mean}
        verdict.details["scores"][record.mask] = scores

    failures = [row for row in verdict.comparisons if row.decides and row.verdict == "fail"]
    if failures:
        raise Unfaithful(" ".join(f"The {row.mask} mask {row.reason}." for row in failures))
    broken = sum(int(not_finite.sum()) for not_finite in trained_models["not_finite"])
    if broken:
        raise Inconclusive(
            f"The gradient is NaN or infinite for {broken} sample(s). Look for a root or a division at zero."
        )


def _require_correlation(scores: Scores, verdict: Verdict) -> Comparison:
    margin = verdict.thresholds.placement_margin
    comparison = verdict.require_above(scores.map(_known), margin)
    comparison.control = "no correlation"
    if any(np.isnan(model_scores).all() for model_scores in scores):
        comparison.settle("inconclusive", "the mask is flat, or has no finite gradient, so it marks no place")
    elif comparison.verdict == "fail":
        is_inverted = comparison.high is not None and comparison.high < -margin
        fault = "is inverted" if is_inverted else "is not high where it matters"
        numbers = f"{comparison.gain:.2f}, and {margin:g} is needed"
        comparison.reason = f"{fault}: its correlation with the model's reliance on the input is {numbers}"
    return comparison


def _require_no_mistake_to_fit_better(
    placement: Scores, misplaced: Scores, names: np.ndarray, verdict: Verdict
) -> Comparison:
    """The best of the usual indexing mistakes decides only where it beats the mask by the margin."""
    margin = verdict.thresholds.placement_margin
    mistaken = misplaced.map(_known)
    mean_by_mistake = np.mean([model_scores.mean(0) for model_scores in mistaken], axis=0)
    best = int(np.argmax(mean_by_mistake))
    mistake = str(names[best])
    theirs = mistaken.map(lambda scores: scores[:, best]).named(f"the mask {mistake}")
    comparison = verdict.require_above(placement.map(_known), -margin, over=theirs)
    comparison.decides = comparison.gain <= -margin
    if comparison.decides and comparison.high is not None and comparison.high < 0:
        scores = f"r = {comparison.control_mean:.2f}, not {comparison.candidate_mean:.2f}"
        comparison.settle(
            "fail", f"fits the model's reliance better when {mistake} ({scores}): look for an indexing mistake"
        )
    return comparison


def _require_reliance_to_follow(scores: Scores, verdict: Verdict) -> None:
    """A map can lie in the right place and steer nothing. Where reliance never changes, that is for WP1 to say."""
    if any(np.isnan(model_scores).mean() > 0.5 for model_scores in scores):
        return
    comparison = verdict.require_above(scores.map(_known), verdict.thresholds.placement_margin)
    comparison.control = "not following a moved mask"
    comparison.decides = comparison.verdict == "fail" and comparison.low is not None and comparison.low <= 0
    if comparison.decides:
        comparison.reason = (
            "is read only as a checksum: moving it changes what the model draws on, but not towards where it now is "
            f"(r = {comparison.gain:.2f})"
        )


def _known(scores: np.ndarray) -> np.ndarray:
    """Leave out the samples that have no score, unless none has one."""
    return np.zeros(scores.shape) if np.isnan(scores).all() else np.ma.masked_invalid(scores)
