"""The saliency that a model's sites give each feature of some held-out samples."""

from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import main_input
from faithfulness_tests.measurements.reliance import rows_read
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.saliency.on_input import enlarged, on_input
from faithfulness_tests.saliency.places import Places, places_of
from faithfulness_tests.saliency.removals import OVER_A_GRID, cut


def measure_saliency(model: TrainedModel, measured: np.ndarray) -> dict[str, Any]:
    """`saliency/<mask>/<sample>` has a value per feature, and `axis/<mask>` tells how the input is cut into those."""
    result: dict[str, Any] = {}
    unplaced: set[str] = set()
    for batch in model.batches(measured):
        for kind in batch.masks:
            if not (found := placed(model, batch, kind)):
                unplaced.add(kind)
                continue
            result[f"axis/{kind}"] = axis = OVER_A_GRID if found[0].grid else found[0].axis
            for sample, weights in zip(cut(model.split, batch.indices, batch.inputs, axis), found[1], strict=True):
                if axis == OVER_A_GRID:
                    weights = enlarged(weights[None], main_input(sample.inputs).shape[-2:])
                result[f"saliency/{kind}/{sample.index}"] = sample.features.pooled(weights)
    # A gate's channels may match a few samples' length by chance, so a mask has places in all samples or in none.
    return {name: values for name, values in result.items() if name.removeprefix("axis/") not in unplaced}


def placed(model: TrainedModel, batch: Batch, kind: str) -> tuple[Places, Tensor] | None:
    """A mask as it lies on the input, unless its cells are no places in it."""
    mask, shape = batch.masks[kind].on_one_grid(), main_input(batch.inputs).shape
    places = places_of(mask, shape, bool(model.explainer) or model.task.weighs_steps(kind, mask.sums_to_one))
    return (places, on_input(mask, places, rows_read(model, batch, kind), shape)) if places else None
