"""WP1: does the model use its saliency?"""

from faithfulness_tests.statistics.claims import of_these_models
from faithfulness_tests.statistics.guards import dead_site, idle_masks, unlearned
from faithfulness_tests.statistics.paired import Divergence, compare
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdicts import Comparison, Judgement, column, combine, masks_in, mean
from faithfulness_tests.thresholds import Thresholds

CONTROLS = ("random", "permuted", "constant")


@of_these_models()
def wp1(folds: Folds, thresholds: Thresholds) -> Judgement:
    masks, unreachable = kinds(folds), idle_masks(folds, in_tuple=True)
    comparisons = [against(control, kind, folds, thresholds) for kind in masks for control in CONTROLS]
    comparisons = [c.undecided("the suite can't intervene") if c.mask in unreachable else c for c in comparisons]
    if len(masks) > 1:
        learned, units = column(folds, "error/learned"), Units.of(folds)
        comparisons += [
            compare(name, learned, column(folds, f"error/{name}"), units, thresholds, mask="both", decides=False)
            for name in CONTROLS
        ]
    judgement = combine(
        comparisons,
        passed="The learned masks beat random, permuted and constant ones.",
        failed="The model does not need what its {masks} mask marks.",
    )
    dead = dead_site(folds)
    if dead and idle_masks(folds, in_tuple=False):  # no training would mend it, so it fails even if nothing was learned
        return judgement.overruled("fail", dead)
    if reason := unlearned(folds, thresholds):
        return judgement.overruled("inconclusive", reason)
    return judgement.overruled("inconclusive", dead) if dead and judgement.verdict != "fail" else judgement


def kinds(folds: Folds) -> list[str]:
    return masks_in(folds, "effect")


def against(control: str, kind: str, folds: Folds, thresholds: Thresholds) -> Comparison:
    """The learned masks against a control for one mask alone."""
    errors = column(folds, f"error/{control}:{kind}" if len(kinds(folds)) > 1 else f"error/{control}")
    divergence = divergence_from(control, kind, folds, thresholds)
    learned = column(folds, "error/learned")
    return compare(control, learned, errors, Units.of(folds), thresholds, mask=kind, divergence=divergence)


def divergence_from(control: str, kind: str, folds: Folds, thresholds: Thresholds) -> Divergence:
    # A constant mask lies halfway to any permutation, so the permutation stands in for it.
    distance = mean(folds, f"distance/{'permuted' if control == 'constant' else control}:{kind}")
    floor, ceiling = mean(folds, f"floor/{kind}"), mean(folds, f"distance/permuted:{kind}")
    return Divergence.between(distance, floor, ceiling, thresholds)
