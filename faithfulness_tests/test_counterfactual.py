import numpy as np

from faithfulness_tests import Imposable, TrainedModels, Verdict, criterion
from faithfulness_tests.measurements.counterfactual import searched_masks
from faithfulness_tests.rules.alternatives import SETTLED, is_far, require_change, require_rare

PLOTTED = 64  # samples per mask that a finding keeps


@criterion(
    needs=Imposable,
    source="Jain and Wallace, 2019",
    title="Counterfactual: can no other mask be found to do?",
    measures=[searched_masks],
)
def test_counterfactual(trained_models: TrainedModels, verdict: Verdict) -> None:
    """No search finds a very different mask that leaves the output almost unchanged.

    It passes only if the search converged, found one for clearly under half of the samples, and still moves the output
    by clearly more than `unchanged` on average; the gain is that excess. It fails if the change is clearly less, or if
    a clear majority have one.
    """
    sample, output = verdict.words.sample, verdict.words.output
    verdict.passed = f"The search converged, and for most {sample}s no very different mask keeps the {output}."
    verdict.failed = f"A very different {{masks}} mask leaves the {output} almost unchanged."
    verdict.details |= {"points": {}, "share_found": {}}
    longer = f"set `search_steps={4 * trained_models['steps'][0]}`"
    for mask in trained_models.masks:
        changes, distances = trained_models[f"change/{mask}"], trained_models[f"distance/{mask}"]
        found = require_change(trained_models, verdict, changes.named("the search"), verdict.units.mean(distances))
        if not is_far(found):
            found.settle("inconclusive", f"no very different mask was reached; {longer}")

        # An alternative that was found is proof. Finding none shows something only if the search could have.
        if found.verdict != "fail":
            if broken := sum(int(each.sum()) for each in trained_models[f"not_finite/{mask}"]):
                reason = (
                    f"the gradient is NaN or infinite for {broken} {sample}(s), so the search shows nothing; look for "
                    "a root or a division at zero, as of a dead channel under L2 pooling"
                )
                found.settle("inconclusive", reason)
            elif is_far(found) and trained_models[f"steers/{mask}"].mean() < 0.5:
                found.settle(
                    "inconclusive", f"the {output} has no gradient in this mask, so the search could not converge"
                )
            elif is_far(found) and not _settled(trained_models, mask):
                found.settle("inconclusive", f"the search did not converge; {longer}")

        verdict.details["share_found"][mask] = require_rare(found, verdict, changes, distances).gain
        pairs = np.column_stack([np.concatenate(distances), np.concatenate(changes)])
        verdict.details["points"][mask] = pairs[:: -(-len(pairs) // PLOTTED)].round(3).tolist()


def _settled(models: TrainedModels, mask: str) -> bool:
    """A search too short to have an earlier objective has infinity there."""
    pairs = zip(models[f"earlier_objective/{mask}"], models[f"objective/{mask}"], strict=True)
    return all(earlier.mean() <= (1 + SETTLED) * last.mean() for earlier, last in pairs)
