"""The saliency of each feature of some held-out samples, in pieces that workers can share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.reliance import rows_read
from faithfulness_tests.measurements.trained import Batch, TrainedModel
from faithfulness_tests.saliency.features import Features, enlarged, on_input
from faithfulness_tests.saliency.inputs import main_input, of_samples
from faithfulness_tests.saliency.places import Places, places_of
from faithfulness_tests.statistics.looks import look_sizes
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.tasks.splits import Split

PIECE = 13  # samples, for a pretrained model: it has no folds for the workers to share
OVER_A_GRID = 0  # in place of an axis


def pieces_by_look(trial: Trial) -> list[list[np.ndarray]]:
    drawn = trial.split.drawn[: trial.study.task.most_deleted]
    looks = np.split(drawn, look_sizes(trial.split.samples.groups[drawn])[:-1])
    return [np.array_split(look, -(-len(look) // PIECE) if trial.variant.pretrained else 1) for look in looks]


def feature_saliency(trial: Trial, piece: np.ndarray) -> Job:
    return trial.measure("saliency", measure_saliency, model=trial.job(trained), measured=piece)


def measure_saliency(model: TrainedModel, measured: np.ndarray) -> dict[str, Any]:
    """`saliency/<mask>/<sample>` has a value per feature, and `axis/<mask>` tells how the input is cut into those."""
    result: dict[str, Any] = {}
    unplaced: set[str] = set()
    for batch in model.batches(measured, of_prediction=True):
        for kind in batch.masks:
            if not (found := placed(model, batch, kind)):
                unplaced.add(kind)
                continue
            result[f"axis/{kind}"] = axis = OVER_A_GRID if found[0].grid else found[0].axis
            for (index, inputs), weights in zip(each_sample(batch), found[1], strict=True):
                if axis == OVER_A_GRID:
                    weights = enlarged(weights[None], main_input(inputs).shape[-2:])
                result[f"saliency/{kind}/{index}"] = features_of(model.split, index, inputs, axis).pooled(weights)
    # A gate's channels may match a few samples' length by chance, so a mask has places in all samples or in none.
    return {
        name: values for name, values in result.items() if name.removeprefix("axis/") not in unplaced
    } | model.layer_read()


def placed(model: TrainedModel, batch: Batch, kind: str) -> tuple[Places, Tensor] | None:
    """A mask as it lies on the input, unless its cells are no places in it."""
    mask, shape = batch.masks[kind].on_one_grid(), main_input(batch.inputs).shape
    places = places_of(mask, shape, bool(model.explainer) or model.task.weighs_steps(kind, mask))
    return (places, on_input(mask, places, rows_read(model, batch, kind), shape)) if places else None


def features_of(split: Split, index: int, inputs: Any, axis: int) -> Features:
    return split.samples.features(index, inputs, None if axis == OVER_A_GRID else axis)


def each_sample(batch: Batch) -> Iterator[tuple[int, Any]]:
    """Its index, and its inputs as a batch of one."""
    return ((int(index), of_samples(batch.inputs, slice(row, row + 1))) for row, index in enumerate(batch.indices))
