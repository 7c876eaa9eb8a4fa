import pytest

from faithfulness_tests import Comparison, MapScores, Readable, TrainedModels, Verdict, criterion


def requirements(scores: MapScores) -> list[Comparison]:
    """This is the rule for one map. Measuring asks it after each look, and goes on only for what is undecided."""
    over_random = scores.over_random()
    over_blind_maps = [_unless_near_the_reference(scores.over(name), scores) for name in scores.blind_maps]
    is_excused = not all(comparison.decides for comparison in over_blind_maps)
    comparisons = [over_random, *over_blind_maps]
    if scores.reach and is_excused:
        comparisons.append(scores.reach)
    return comparisons


def _unless_near_the_reference(lead: Comparison, scores: MapScores) -> Comparison:
    """Where the evidence is all there is to see, a blind map finds it too, and no honest map could lead that."""
    if lead.verdict == "pass":
        return lead
    reach = scores.reach
    if reach and reach.verdict == "pass":
        lead.decides = False
        return lead.settle("pass", f"it needn't be beaten, since {reach.reason}")
    if lead.verdict != "fail":
        return lead
    if reach and reach.verdict == "fail":
        return lead.settle("fail", f"{lead.reason}, and {reach.reason}")
    doubt = reach.reason if reach else "the reference wasn't measured"
    return lead.settle("inconclusive", f"{lead.reason}, but {doubt}", lacks_data=True)


@criterion(
    needs=Readable,
    source="Blücher, Vielhaben and Strodthoff, 2024",
    title="Deletion: does it mark the input that matters?",
    measures=["deletion"],
    stops_by=requirements,
    settings=["deletion_margin", "removal"],
)
def test_deletion(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Removing the most salient parts of the input changes the output more than removing the least salient ones.

    The score is how much more, averaged over removing 10, 30 and 50%. A random map scores 0. The saliency must lead
    that, and every blind map, which is made without the model: each lead's interval must lie above 0, and the lead must
    reach δ. The reference is the best score among occlusion and the blind maps. A map that clearly reaches 80% of it
    needn't lead the blind maps. δ is `deletion_margin`, or a fifth of the best score if that is less. Measuring stops
    once a comparison is decided, and the intervals are widened for that.
    """
    maps = trained_models.deletion()
    if not maps:
        pytest.skip("Deletion doesn't apply: the mask's cells aren't places in the input.")
    for scores in maps:
        for comparison in requirements(scores):
            verdict.require(comparison)
    verdict.details["scores"] = {scores.mask: scores.described() for scores in maps}
    verdict.details["has_other_class"] = any(trained_models["has_other_class"])

    unbeaten = " or ".join(dict.fromkeys(row.control for row in verdict.comparisons if row.verdict == "fail"))
    subject = "it" if trained_models.explainer else "the {masks} mask"
    verdict.failed = f"What {subject} marks matters no more than what is marked by {unbeaten}."
    verdict.passed = "What it marks matters more than what a random map or any blind map marks."
    rivals = " and ".join(dict.fromkeys(row.control for row in verdict.comparisons if not row.decides))
    if rivals:
        verdict.passed = f"It clearly reaches 80% of the reference. A blind map does about as well here: {rivals}."
    worst = max(maps, key=lambda scores: scores.share_no_better_than_random())
    share = worst.share_no_better_than_random()
    verdict.passed += f" On {share:.0%} of the {worst.samples:,} samples measured, it does no better than a random map."
