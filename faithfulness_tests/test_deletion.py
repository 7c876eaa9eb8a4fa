import pytest

from faithfulness_tests import Readable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.deletion import deleted_input
from faithfulness_tests.statistics.map_scores import RANDOM, REFERENCE


@criterion(
    needs=Readable,
    source="Blücher, Vielhaben and Strodthoff, 2024",
    title="Deletion: does it mark the input that matters?",
    measures=[deleted_input],
)
def test_deletion(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Removing the most salient parts of the input changes the output more than removing the least salient ones.

    The score is how much more, averaged over removing 10, 30 and 50%. A random map scores 0. The saliency must lead
    that, and every blind map, which is made without the model: each lead's interval must lie above 0, and the lead must
    reach δ. The reference is the best score among occlusion and the blind maps. A map that clearly reaches 80% of it
    needn't lead the blind maps. δ is `deletion_margin`, or a fifth of the best score if that is less. Measuring stops
    once a comparison is decided, and the intervals are widened for that.
    """
    models = trained_models
    placed = [mask for mask in models.masks if f"deletion/{mask}" in models]
    if not placed:
        pytest.skip("Deletion doesn't apply: the mask's cells aren't places in the input.")
    verdict.details["scores"] = {}
    verdict.details["has_other_class"] = any(models["has_other_class"])
    for scores in map(models.map_scores, placed):
        rows = [scores.over(control) for control in scores.controls]
        is_excused = not all(row.decides for row in rows)
        verdict.comparisons += [*rows, scores.reach] if is_excused and scores.reach else rows
        verdict.details["scores"][scores.mask] = scores.described()

    unbeaten = " or ".join(dict.fromkeys(row.control for row in verdict.comparisons if row.verdict == "fail"))
    subject = "it" if models.explainer else "the {masks} mask"
    verdict.failed = f"What {subject} marks matters no more than what is marked by {unbeaten}."
    verdict.passed = f"What it marks matters more than what {RANDOM} or any blind map marks."
    if rivals := " and ".join(dict.fromkeys(row.control for row in verdict.comparisons if not row.decides)):
        verdict.passed = f"It clearly reaches {REFERENCE}. A blind map does about as well here: {rivals}."
    worst = max(verdict.details["scores"].values(), key=lambda described: described["no_better_than_random"])
    share, samples = worst["no_better_than_random"], worst["samples"]
    verdict.passed += f" On {share:.0%} of the {samples:,} samples measured, it does no better than {RANDOM}."
