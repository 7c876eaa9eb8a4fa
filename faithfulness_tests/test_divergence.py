from faithfulness_tests import Cause, Comparison, Imposable, Inconclusive, Labelled, TrainedModels, Verdict, criterion

CASES = {
    "i": "the gain over permuted masks is clear",
    "ii": "the gain is not clear, but the permuted masks differ enough for WP1 to tell",
    "iii": "the gain is not clear, and the permuted masks are too alike to tell; sharper masks would decide it",
}


@criterion(
    needs=[Imposable, Labelled],
    source="Rizzo et al.",
    title="Divergence: do shuffled masks differ enough to tell?",
    counts=False,
    settings=["smallest_gain", "divergence_minimum", "divergence_threshold"],
)
def test_divergence(trained_models: TrainedModels, verdict: Verdict) -> None:
    """The permuted masks differ enough from the learned ones for a small gain to mean that the saliency is unused.

    WP1 can tell if the gain is clear, or if the masks' Jensen–Shannon distance reaches its threshold. That distance
    runs from 0, for equal masks, to 1. Otherwise this is inconclusive. It checks WP1's power, not the saliency: it
    never fails, and an ignored mask meets it too.
    """
    reasons: list[str] = []
    undecided: list[Comparison] = []
    verdict.details["masks"] = {}
    _, verdict.least_margin = trained_models.for_wp1()
    for limits in trained_models.limits():
        mask = limits.mask
        comparison = verdict.require_gain(trained_models.errors(), trained_models.errors(replacing=mask, by="permuted"))
        divergence = trained_models.divergence(mask, "permuted")
        floor = limits.floor.mean()
        if comparison.verdict == "pass":
            case = "i"
        elif divergence.high:
            case = "ii"
        else:
            case = "iii"
            undecided.append(comparison)
        numbers = f"distance {divergence.distance:.2f}, threshold {divergence.threshold:.2f}"
        reasons.append(f"For the {mask} mask, {CASES[case]} ({numbers}).")
        bounds = verdict.bounds(trained_models.distances(mask, "permuted"))
        verdict.details["masks"][mask] = {"case": case, **vars(divergence), "bounds": bounds, "floor": floor}
    if undecided:
        lacks_data = all(comparison.lacks_data for comparison in undecided)
        raise Inconclusive(" ".join(reasons), cause=Cause.TOO_ALIKE, lacks_data=lacks_data)
    verdict.only_shows = True  # a gain that fails WP1 still shows that WP1 can tell
    verdict.passes(" ".join([*reasons, "This shows that WP1 can tell, not that the saliency is used."]))
