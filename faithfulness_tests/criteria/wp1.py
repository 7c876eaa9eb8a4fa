"""WP1: does the model use its saliency?"""

from dataclasses import replace

from faithfulness_tests.criteria.paired import Divergence, compare
from faithfulness_tests.criteria.verdicts import Comparison, Folds, Judgement, column, combine, if_learned, mean
from faithfulness_tests.thresholds import Thresholds

CONTROLS = ("random", "permuted", "constant")
NO_EFFECT = 1e-4  # degrees: float32 rounding in an estimate


@if_learned
def wp1(folds: Folds, thresholds: Thresholds) -> Judgement:
    masks = kinds(folds)
    idle = [kind for kind in masks if all(fold[f"effect/{kind}"].max() < NO_EFFECT for fold in folds)]
    unreachable = [kind for kind in idle if kind in folds[0]["tuple_sites"]]
    comparisons = [against(control, kind, folds, thresholds) for kind in masks for control in CONTROLS]
    comparisons = [
        replace(c, verdict="inconclusive", reason="the suite can't intervene") if c.mask in unreachable else c
        for c in comparisons
    ]
    if len(masks) > 1:
        learned = column(folds, "error/learned")
        comparisons += [
            compare(control, learned, column(folds, f"error/{control}"), thresholds, mask="both", decides=False)
            for control in CONTROLS
        ]
    judgement = combine(
        comparisons,
        passed="The learned masks beat random, permuted and constant ones.",
        failed="The model does not need what its {masks} mask marks.",
    )
    if ignored := " and ".join(kind for kind in idle if kind not in unreachable):
        reason = f"Replacing the {ignored} mask changes nothing: either the model ignores it, or the site is wrong."
        return judgement.overruled("fail", reason)
    if unreachable and judgement.verdict != "fail":
        return judgement.overruled(
            "inconclusive",
            f"Replacing the {' and '.join(unreachable)} mask, an element of a tuple, changes nothing. It may be only "
            "a report, so the suite can't intervene there. Name the submodule that computes the weights.",
        )
    return judgement


def kinds(folds: Folds) -> list[str]:
    return folds[0]["kinds"].tolist()


def against(control: str, kind: str, folds: Folds, thresholds: Thresholds) -> Comparison:
    """The learned masks against a control for one mask alone."""
    errors = column(folds, f"error/{control}:{kind}" if len(kinds(folds)) > 1 else f"error/{control}")
    divergence = divergence_from(control, kind, folds, thresholds)
    return compare(control, column(folds, "error/learned"), errors, thresholds, mask=kind, divergence=divergence)


def divergence_from(control: str, kind: str, folds: Folds, thresholds: Thresholds) -> Divergence:
    # A constant mask lies halfway to any permutation, so the permutation stands in for it.
    distance = mean(folds, f"distance/{'permuted' if control == 'constant' else control}:{kind}")
    floor, ceiling = mean(folds, f"floor/{kind}"), mean(folds, f"distance/permuted:{kind}")
    return Divergence.between(distance, floor, ceiling, thresholds)
