import numpy as np
import pytest

from faithfulness_tests import Readable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.deletion import deleted_input
from faithfulness_tests.statistics.looks import at_each_look
from faithfulness_tests.statistics.trained_models import Scores


@criterion(
    needs=Readable,
    source="Blücher, Vielhaben and Strodthoff, 2024",
    title="Deletion: does it mark the input that matters?",
    measures=[deleted_input],
)
def test_deletion(trained_models: TrainedModels, verdict: Verdict) -> None:
    """Removing the most salient parts of the input changes the output more than removing the least salient ones.

    The score is how much more, averaged over removing 10, 30 and 50%. A random map scores 0. The saliency must beat
    that, and every blind map, which is made without the model: each gain's interval must lie above 0, and the gain must
    reach δ = `deletion_margin`. Measuring stops once a comparison is decided, and the intervals are widened for that.
    """
    models = trained_models
    placed = [mask for mask in models.masks if f"deletion/{mask}" in models]
    if not placed:
        pytest.skip("Deletion doesn't apply: the mask's cells aren't places in the input.")
    verdict.thresholds = at_each_look(verdict.thresholds, max(map(int, models["looks"])))
    verdict.details["scores"] = {}
    for mask in placed:
        own, scores = models[f"deletion/{mask}"], {}
        for number, control in enumerate(map(str, models[f"deletion_controls/{mask}"][0])):
            # A sample that wasn't needed for this comparison has NaN.
            theirs = [np.ma.masked_invalid(each[:, number]) for each in models[f"blind_deletion/{mask}"]]
            ours = [np.ma.array(each, mask=other.mask) for each, other in zip(own, theirs, strict=True)]
            found = verdict.require_lead(ours, Scores(theirs, control, mask), verdict.thresholds.deletion_margin)
            scores[control] = found.control_mean
        verdict.details["scores"][mask] = {"own": own.map(np.ma.masked_invalid).mean(), "controls": scores}

    unbeaten = dict.fromkeys(row.control for row in verdict.comparisons if row.verdict == "fail")
    subject = "it" if models.explainer else "the {masks} mask"
    verdict.failed = f"What {subject} marks matters no more than what is marked by {' or '.join(unbeaten)}."
    verdict.passed = "What it marks matters more than what a random map or any blind map marks."
