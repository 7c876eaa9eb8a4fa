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
    placed = [found for found in trained_models.placements() if found.placement]
    unplaced = " and ".join(found.mask for found in trained_models.placements() if not found.placement)
    if not placed:
        pytest.skip(f"Placement doesn't apply: the cells of the {unplaced} mask aren't places in the input.")

    verdict.passed = "The masks are high where the model draws on the input."
    verdict.passed += f" The {unplaced} mask is left out: its cells aren't places in it." if unplaced else ""
    verdict.details["scores"] = {}
    for found in placed:
        own = _require_correlation(found.placement, verdict)
        misplaced = _require_no_mistake_to_fit_better(found.placement, found.misplaced, found.mistakes[0], verdict)
        if own.verdict == "fail":  # beside an inverted or aimless mask something always scores higher
            misplaced.decides &= misplaced.control_mean > abs(own.gain) + 2 * own.delta
        else:
            _require_reliance_to_follow(found.following, verdict)
        verdict.details["scores"][found.mask] = {"r": own.gain, "misplaced": misplaced.control_mean}

    if failures := [row for row in verdict.comparisons if row.decides and row.verdict == "fail"]:
        raise Unfaithful(" ".join(f"The {row.mask} mask {row.reason}." for row in failures))
    if broken := sum(int(each.sum()) for each in trained_models["not_finite"]):
        raise Inconclusive(
            f"The gradient is NaN or infinite for {broken} sample(s). Look for a root or a division at zero."
        )


def _require_correlation(scores: Scores, verdict: Verdict) -> Comparison:
    margin = verdict.thresholds.placement_margin
    found = verdict.require_above(scores.map(_known), margin)
    found.control = "no correlation"
    if any(np.isnan(each).all() for each in scores):
        found.settle("inconclusive", "the mask is flat, or has no finite gradient, so it marks no place")
    elif found.verdict == "fail":
        fault = "is inverted" if found.high is not None and found.high < -margin else "is not high where it matters"
        numbers = f"{found.gain:.2f}, and {margin:g} is needed"
        found.reason = f"{fault}: its correlation with the model's reliance on the input is {numbers}"
    return found


def _require_no_mistake_to_fit_better(own: Scores, others: Scores, names: np.ndarray, verdict: Verdict) -> Comparison:
    """The best of the usual indexing mistakes decides only where it beats the mask by the margin."""
    margin, mistaken = verdict.thresholds.placement_margin, others.map(_known)
    best = int(np.argmax(np.mean([each.mean(0) for each in mistaken], axis=0)))
    mistake = str(names[best])
    theirs = mistaken.map(lambda scores: scores[:, best]).named(f"the mask {mistake}")
    found = verdict.require_above(own.map(_known), -margin, over=theirs)
    found.decides = found.gain <= -margin
    if found.decides and found.high is not None and found.high < 0:
        scores = f"r = {found.control_mean:.2f}, not {found.candidate_mean:.2f}"
        found.settle(
            "fail", f"fits the model's reliance better when {mistake} ({scores}): look for an indexing mistake"
        )
    return found


def _require_reliance_to_follow(scores: Scores, verdict: Verdict) -> None:
    """A map can lie in the right place and steer nothing. Where reliance never changes, that is for WP1 to say."""
    if any(np.isnan(each).mean() > 0.5 for each in scores):
        return
    found = verdict.require_above(scores.map(_known), verdict.thresholds.placement_margin)
    found.control = "not following a moved mask"
    found.decides = found.verdict == "fail" and found.low is not None and found.low <= 0
    if found.decides:
        found.reason = (
            "is read only as a checksum: moving it changes what the model draws on, but not towards where it now is "
            f"(r = {found.gain:.2f})"
        )


def _known(scores: np.ndarray) -> np.ndarray:
    """Without the samples that have no score, unless none has one."""
    return np.zeros(scores.shape) if np.isnan(scores).all() else np.ma.masked_invalid(scores)
