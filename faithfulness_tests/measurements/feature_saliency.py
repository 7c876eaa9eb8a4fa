"""The saliency of each feature of some held-out samples."""

from collections import defaultdict
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.features.features import OVER_A_GRID
from faithfulness_tests.measurements.measurement import measurement
from faithfulness_tests.measurements.reliance import rows_read
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.saliency.places import Places, on_features, on_input
from faithfulness_tests.store.store import Arrays


class Saliency:
    """`values` has a number per feature, by mask and sample. `axes` tell how each mask cuts the input."""

    def __init__(self, *pieces: Arrays) -> None:
        self.values: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        self.axes: dict[str, int] = {}
        for name, array in (entry for piece in pieces for entry in piece.items()):
            field, _, rest = name.partition("/")
            if field == "saliency":
                mask, _, index = rest.rpartition("/")
                self.values[mask][int(index)] = array
            elif field == "axis" and all(name in piece for piece in pieces):
                self.axes[rest] = int(array)

    def stored(self) -> dict[str, Any]:
        values = {f"saliency/{mask}/{k}": own for mask, each in self.values.items() for k, own in each.items()}
        return values | {f"axis/{mask}": axis for mask, axis in self.axes.items()}


@measurement("saliency", 2)
def site_saliency(model: TrainedModel, measured: np.ndarray) -> dict[str, Any]:
    result, unplaced = Saliency(), set()
    for batch in model.batches(measured):
        for kind in batch.masks:
            if not (found := placed(model, batch, kind)):
                unplaced.add(kind)
                continue
            result.axes[kind] = axis = OVER_A_GRID if found[0].grid else found[0].axes[0]
            for cut, weights in zip(model.split.cut(batch.indices, batch.inputs, axis), found[1], strict=True):
                if (per_place := on_features(cut, found[0], weights)) is None:
                    unplaced.add(kind)
                else:
                    result.values[kind][cut.index] = cut.pooled(per_place)
    # A gate's channels may match a few samples' length by chance, so a mask has places in all samples or in none.
    result.axes = {kind: axis for kind, axis in result.axes.items() if kind not in unplaced}
    return result.stored()


def placed(model: TrainedModel, batch: Batch, kind: str) -> tuple[Places, Tensor] | None:
    """A mask as it lies on the input, unless its cells are no places in it."""
    mask = batch.masks[kind].on_one_grid()
    places = model.places_of(kind, mask, batch.inputs)
    return (places, on_input(mask, places, rows_read(model, batch, kind), batch.values.shape)) if places else None
