"""Divergence: are the compared masks different enough for a small gain to mean anything?"""

from faithfulness_tests.statistics.claims import of_these_models
from faithfulness_tests.statistics.guards import if_learned
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.statistics.verdicts import Judgement, mean
from faithfulness_tests.statistics.wp1 import against, divergence_from, kinds
from faithfulness_tests.thresholds import Thresholds

CASES = {
    "i": "the gain over permuted masks is clear",
    "ii": "the gain is not clear, but the permuted masks differ enough for WP1 to tell",
    "iii": "the gain is not clear, and the permuted masks are too alike to tell; sharper masks would decide it",
}


@of_these_models(bounds_recipe=False)
@if_learned
def divergence(folds: Folds, thresholds: Thresholds) -> Judgement:
    comparisons = [against("permuted", kind, folds, thresholds) for kind in kinds(folds)]
    masks, reasons = {}, []
    for kind, comparison in zip(kinds(folds), comparisons, strict=True):
        found = divergence_from("permuted", kind, folds, thresholds)
        case = "i" if comparison.verdict == "pass" else "ii" if found.high else "iii"
        floor = mean(folds, f"floor/{kind}")
        masks[kind] = {"case": case, "distance": found.distance, "threshold": found.threshold, "floor": floor}
        numbers = f"distance {found.distance:.2f}, threshold {found.threshold:.2f}"
        reasons.append(f"For the {kind} mask, {CASES[case]} (case {case}: {numbers}).")
    if undecided := [row for row, mask in zip(comparisons, masks.values(), strict=True) if mask["case"] == "iii"]:
        lacks_data = all(comparison.lacks_data for comparison in undecided)
        return Judgement("inconclusive", " ".join(reasons), comparisons, {"masks": masks}, lacks_data)
    reasons.append("This shows that WP1 can tell, not that the saliency is used.")
    return Judgement("pass", " ".join(reasons), comparisons, {"masks": masks})
