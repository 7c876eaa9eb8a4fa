"""A variant's trained model, and what others that are trained as it is learn from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.engine.engine import Prediction
from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.models.own_loop import plain_dataset
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.models.training import Loss
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.store.jobs import Job


def trained(trial: Trial) -> Job:
    if trial.variant.pretrained:
        return Network(trial).given()
    if trial.variant.weights is None:
        return Network(trial).trained(trial.study.task.words.model, supervised, plain_dataset)
    return Network(trial).adopted()


def supervised(model: TrainedModel, labels_from: np.ndarray | None = None) -> Loss:
    """The loss is the task's. `labels_from` pairs each training sample with another's target."""
    split = model.split

    def loss(batch: np.ndarray) -> Tensor:
        inputs, targets = split.load(split.train[batch], training=True)
        if labels_from is not None:
            targets = split.targets(labels_from[batch])
        return model.task.training_loss(model.engine.forward(inputs), targets)

    return loss


def frozen_outputs(model: TrainedModel, train: np.ndarray) -> Callable[[np.ndarray, Any], Prediction]:
    """Return a function from a batch's positions in `train`, and its inputs, to the model's prediction.

    Samples that never vary are worked out only once.
    """
    if model.split.samples.varies:
        return lambda _, inputs: model.predict(inputs)
    known: dict[int, tuple[Tensor, dict[str, Mask], int]] = {}
    for batch in model.batches(train):
        for row, index in enumerate(batch.indices):
            known[index] = (batch.outputs, batch.masks, row)

    def gathered(positions: np.ndarray, _: Any) -> Prediction:
        parts = [known[index] for index in train[positions]]
        stacked_outputs = torch.stack([outputs[row] for outputs, _, row in parts])
        _, first_masks, _ = parts[0]
        joined_masks: dict[str, Mask] = {}
        for kind in first_masks:
            sample_masks = [masks[kind].of_samples(slice(row, row + 1)) for _, masks, row in parts]
            joined_masks[kind] = Mask.joined(sample_masks)
        return stacked_outputs, joined_masks

    return gathered
