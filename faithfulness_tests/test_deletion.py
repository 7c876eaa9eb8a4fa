import pytest

from faithfulness_tests import Readable, TrainedModels, Verdict, criterion


@criterion(
    needs=Readable,
    source="Blücher, Vielhaben and Strodthoff, 2024",
    title="Deletion: does it mark the input that matters?",
    measures=["deletion"],
)
def test_deletion(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Removing the most salient parts of the input changes the output more than removing the least salient ones.

    The score is how much more, averaged over removing 10, 30 and 50%. A random map scores 0. The saliency must lead
    that, and every blind map, which is made without the model: each lead's interval must lie above 0, and the lead must
    reach δ. The reference is the best score among occlusion and the blind maps. A map that clearly reaches 80% of it
    needn't lead the blind maps. δ is `deletion_margin`, or a fifth of the best score if that is less. Measuring stops
    once a comparison is decided, and the intervals are widened for that.
    """
    if not (maps := trained_models.deletion()):
        pytest.skip("Deletion doesn't apply: the mask's cells aren't places in the input.")
    for scores in maps:
        for control in scores.controls:  # a random map, and then the blind ones
            verdict.require(scores.over(control))
        if scores.reach and scores.is_excused:
            verdict.require(scores.reach)

    verdict.details["scores"] = {scores.mask: scores.described() for scores in maps}
    verdict.details["has_other_class"] = any(trained_models["has_other_class"])
    unbeaten = " or ".join(dict.fromkeys(row.control for row in verdict.comparisons if row.verdict == "fail"))
    subject = "it" if trained_models.explainer else "the {masks} mask"
    verdict.failed = f"What {subject} marks matters no more than what is marked by {unbeaten}."
    verdict.passed = "What it marks matters more than what a random map or any blind map marks."
    if rivals := " and ".join(dict.fromkeys(row.control for row in verdict.comparisons if not row.decides)):
        verdict.passed = f"It clearly reaches 80% of the reference. A blind map does about as well here: {rivals}."
    worst = max(maps, key=lambda scores: scores.share_no_better_than_random())
    share, samples = worst.share_no_better_than_random(), worst.samples
    verdict.passed += f" On {share:.0%} of the {samples:,} samples measured, it does no better than a random map."
