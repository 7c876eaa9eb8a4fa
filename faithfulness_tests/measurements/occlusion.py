"""Removing each feature alone. One job serves the `occlusion` explainer, its other class, and the reference."""

from typing import Any

import numpy as np

from faithfulness_tests.measurements.deletion_scores import as_stored
from faithfulness_tests.measurements.targets import originals_of, other_class, predictions_in
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.saliency.removals import cut, effects, falls, without_each_feature
from faithfulness_tests.statistics.map_scores import OTHER_CLASS
from faithfulness_tests.statistics.words import ATTRIBUTION
from faithfulness_tests.store.store import Arrays


def measure_occlusion(
    model: TrainedModel, measured: np.ndarray, originals: Arrays, axis: int, keyed: object, **first_outputs: Arrays
) -> dict[str, Any]:
    """In the form of `measure_saliency`, with a mask for each way to read it, and with the removals that it ran."""
    split, task, predictions = model.split, model.task, predictions_in(first_outputs.values())
    result: dict[str, Any] = {f"axis/{ATTRIBUTION}": axis}
    table: dict[int, np.ndarray] = {}
    for indices in split.batches(measured):
        cuts, before = cut(split, indices, split.load(indices)[0], axis), originals_of(originals, indices)
        for sample, original, outputs in zip(cuts, before, without_each_feature(model, cuts, before), strict=True):
            found = effects(task, outputs, original)
            other = other_class(original, predictions, split.draw_seed, sample.index)
            maps = {ATTRIBUTION: found[:, 1], "size": np.abs(found[:, 1]), "change": found[:, 0]}
            maps[OTHER_CLASS] = falls(task, outputs, original, other)
            result |= {f"saliency/{name}/{sample.index}": values for name, values in maps.items()}
            table |= {sample.key_without(np.array([feature])): effect for feature, effect in enumerate(found)}
    values = np.array([fall for _, fall in table.values()])
    return result | as_stored(table) | {"range": [values.min(initial=0), values.max(initial=0)]}
