import math

import numpy as np

from faithfulness_tests import Imposable, TrainedModels, Verdict, criterion

PLOTTED = 64  # samples per mask that a finding keeps


@criterion(
    needs=Imposable,
    source="Jain and Wallace, 2019",
    title="Counterfactual: can no other mask be found to do?",
    measures=["counterfactual search"],
    settings=[
        "search_steps",
        "search_sequences",
        "unchanged",
        "smallest_gain",
        "divergence_minimum",
        "divergence_threshold",
    ],
)
def test_counterfactual(trained_models: TrainedModels, verdict: Verdict) -> None:
    """No search finds a very different mask that leaves the output almost unchanged.

    It passes only if the search converged, found one for clearly under half of the samples, and still moves the output
    by clearly more than `unchanged` on average; the gain is that excess. It fails if the change is clearly less, or if
    a clear majority have one.
    """
    sample = verdict.words.sample
    output = verdict.words.output
    verdict.passed = f"The search converged, and for most {sample}s no very different mask keeps the {output}."
    verdict.failed = f"A very different {{masks}} mask leaves the {output} almost unchanged."
    verdict.details |= {"points": {}, "share_found": {}}
    longer = f"set `search_steps={4 * trained_models['steps'][0]}`"
    for search in trained_models.searches():
        comparison = search.require_change(verdict, "the search")
        if not comparison.masks_differ:
            comparison.settle("inconclusive", f"no very different mask was reached; {longer}")

        # An alternative that was found is proof. Finding none shows something only if the search could have.
        if comparison.verdict != "fail":
            broken = sum(int(not_finite.sum()) for not_finite in search.not_finite)
            if broken:
                reason = (
                    f"the gradient is NaN or infinite for {broken} {sample}(s), so the search shows nothing; look for "
                    "a root or a division at zero, as of a dead channel under L2 pooling"
                )
                comparison.settle("inconclusive", reason)
            elif comparison.masks_differ and search.steers.mean() < 0.5:
                reason = f"the {output} has no gradient in this mask, so the search could not converge"
                comparison.settle("inconclusive", reason)
            elif comparison.masks_differ and not search.has_settled:
                comparison.settle("inconclusive", f"the search did not converge; {longer}")

        verdict.details["share_found"][search.mask] = search.require_rare(verdict, comparison).gain
        pairs = np.column_stack([np.concatenate(search.distance), np.concatenate(search.change)])
        stride = math.ceil(len(pairs) / PLOTTED)
        verdict.details["points"][search.mask] = pairs[::stride].round(3).tolist()
