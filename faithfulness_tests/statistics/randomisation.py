"""The randomisation checks: saliency that explains a model must change when what the model learned is destroyed."""

import numpy as np

from faithfulness_tests.statistics.claims import of_these_models
from faithfulness_tests.statistics.guards import if_learned, on_digits
from faithfulness_tests.statistics.paired import compare
from faithfulness_tests.statistics.units import Folds, Units
from faithfulness_tests.statistics.verdicts import Judgement, column, combine, masks_in
from faithfulness_tests.thresholds import Thresholds


@of_these_models()
@if_learned
def masks_change(folds: Folds, thresholds: Thresholds) -> Judgement:
    return _changes(folds, Units.of(folds), thresholds)


@of_these_models()
@on_digits
def attributions_change(folds: Folds, thresholds: Thresholds) -> Judgement:
    return _changes(folds, Units.of(folds, among="explained", cap="digits.randomised"), thresholds)


def _changes(folds: Folds, units: Units, thresholds: Thresholds) -> Judgement:
    """The rank similarity after the last stage must lie nearer to chance than to 1."""
    comparisons, curves = [], {}
    for kind in masks_in(folds, "similarity"):
        stages = [np.ma.masked_invalid(fold) for fold in column(folds, f"similarity/{kind}")]
        last = [_not_blank(fold[:, -1]) for fold in stages]
        chances = [fold.mean() for fold in column(folds, f"chance/{kind}")]
        midway = [np.full(len(fold), (1 + chance) / 2) for fold, chance in zip(last, chances, strict=True)]
        found = compare("halfway to chance", last, midway, units, thresholds, mask=kind, unit="")
        chance = float(np.mean(chances))
        if (1 - chance) / 2 < found.delta:  # not even an unrelated mask could pass
            reason = f"ranks can't show a change, as |ρ| is {chance:.2f} by chance: the mask is flat, or too small"
            found = found.undecided(reason)
        comparisons.append(found)
        by_stage = np.mean([fold.mean(0).filled(0) for fold in stages], axis=0)
        curves[kind] = {"similarity": [1.0, *by_stage.tolist()], "chance": chance}
    return combine(
        comparisons,
        passed="The saliency changes when what the model learned is destroyed.",
        failed="The {masks} mask stays much the same when what the model learned is destroyed.",
        curves=curves,
    )


def _not_blank(similarities: np.ma.MaskedArray) -> np.ndarray:
    """A blank map is left out. Only if hardly any other is left do the blanks count, as changed."""
    return similarities if similarities.count() > 1 else similarities.filled(0)
