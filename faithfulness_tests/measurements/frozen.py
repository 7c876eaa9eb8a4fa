"""What a trained model makes of the samples on which another is being trained."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from faithfulness_tests.models.trained import Prediction, TrainedModel
from faithfulness_tests.saliency.masks import Mask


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
