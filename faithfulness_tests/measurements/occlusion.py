"""Removing each feature alone. One job serves the `occlusion` explainer, its other class, and the reference."""

from typing import Any

import numpy as np

from faithfulness_tests.measurements.deletion_scores import as_stored, of_removals
from faithfulness_tests.measurements.feature_saliency import Saliency
from faithfulness_tests.measurements.outputs import originals_of, other_classes_of
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.saliency.removals import effects, falls, without_each_feature
from faithfulness_tests.statistics.map_scores import OTHER_CLASS
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.store import Arrays


@of_removals("single removals", 1, cost=4)
def single_removals(
    model: TrainedModel, measured: np.ndarray, originals: Arrays, axis: int, first_outputs: list[Arrays]
) -> dict[str, Any]:
    """A saliency with a mask for each way to read it, and the removals that it ran."""
    split, target, result, table = model.split, model.task.target, Saliency(), dict[int, np.ndarray]()
    result.axes[ATTRIBUTION] = axis
    for indices in split.batches(measured):
        cuts, before = split.cut(indices, split.load(indices)[0], axis), originals_of(originals, indices)
        others, after = (
            other_classes_of(model, originals, indices, first_outputs),
            without_each_feature(model, cuts, before),
        )
        for cut, original, outputs, other in zip(cuts, before, after, others, strict=True):
            found = effects(target, outputs, original)
            maps = {ATTRIBUTION: found[:, 1], "size": np.abs(found[:, 1]), "change": found[:, 0]}
            for mask, values in (maps | {OTHER_CLASS: falls(target, outputs, original, other)}).items():
                result.values[mask][cut.index] = values
            table |= {cut.key_without(np.array([feature])): effect for feature, effect in enumerate(found)}
    values = np.array([fall for _, fall in table.values()])
    return result.stored() | as_stored(table) | {"range": [values.min(initial=0), values.max(initial=0)]}
