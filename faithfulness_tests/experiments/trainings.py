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
    """The task's loss. `labels_from` pairs each training sample with another's target."""
    split = model.split

    def loss(batch: np.ndarray) -> Tensor:
        inputs, targets = split.load(split.train[batch], training=True)
        targets = targets if labels_from is None else split.targets(labels_from[batch])
        return model.task.training_loss(model.engine.forward(inputs), targets)

    return loss


def frozen_outputs(model: TrainedModel, train: np.ndarray) -> Callable[[np.ndarray, Any], Prediction]:
    """From a batch's positions in `train`, and its inputs. Samples that never vary are worked out only once."""
    if model.split.samples.varies:
        return lambda _, inputs: model.predict(inputs)
    known = {
        index: (batch.outputs, batch.masks, row)
        for batch in model.batches(train)
        for row, index in enumerate(batch.indices)
    }

    def gathered(positions: np.ndarray, _: Any) -> Prediction:
        parts = [known[index] for index in train[positions]]
        return torch.stack([outputs[row] for outputs, _, row in parts]), {
            kind: Mask.joined([masks[kind].of_samples(slice(row, row + 1)) for _, masks, row in parts])
            for kind in parts[0][1]
        }

    return gathered
