"""What a trained model makes of the sequences on which another is being trained."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.measurements.trained import TrainedModel
from faithfulness_tests.saliency.masks import Mask

Outputs = tuple[Tensor, dict[str, Mask]]


def frozen_outputs(model: TrainedModel, train: np.ndarray, augmented: bool) -> Callable[[np.ndarray, Tensor], Outputs]:
    """From a batch's positions in `train`, and its frames. Without augmentation they are worked out only once."""
    if augmented:
        return lambda _, frames: model.predict(frames)
    known = {
        index: (batch.estimates, batch.masks, row)
        for batch in model.batches(train)
        for row, index in enumerate(batch.indices)
    }

    def gathered(positions: np.ndarray, _: Tensor) -> Outputs:
        parts = [known[index] for index in train[positions]]
        return torch.stack([estimates[row] for estimates, _, row in parts]), {
            kind: replace(
                mask,
                values=torch.stack([masks[kind].values[row] for _, masks, row in parts]),
                visible=mask.visible[:1],
            )
            for kind, mask in parts[0][1].items()
        }

    return gathered
