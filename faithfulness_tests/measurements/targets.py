"""What a sample's map is asked to explain: the model's own prediction, or another class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.saliency.removals import outputs_for
from faithfulness_tests.store.store import Arrays


def measure_outputs(model: TrainedModel, measured: np.ndarray) -> dict[str, Any]:
    """By each sample's index."""
    result: dict[str, Any] = {}
    for indices in model.split.batches(measured):
        outputs = outputs_for(model, [model.split.load(indices)[0]], len(indices))
        result |= {str(index): output.cpu().numpy() for index, output in zip(indices, outputs, strict=True)}
    return result


def originals_of(originals: Arrays, indices: Iterable[int]) -> list[Tensor]:
    return [torch.from_numpy(originals[str(index)]) for index in indices]


def predictions_in(pieces: Iterable[Arrays]) -> np.ndarray:
    return np.array([output.argmax() for piece in pieces for output in piece.values()])


def other_class(output: Tensor, predictions: np.ndarray, seed: int, index: int) -> int:
    """A different one among other samples' predictions, or else among the outputs. With one output, it is that."""
    own, count = int(output.argmax()), output.numel()
    others = np.sort(predictions[(predictions != own) & (predictions < count)])
    rng = np.random.default_rng([seed, index])
    return int(rng.choice(others)) if len(others) else (own + int(rng.integers(1, max(count, 2)))) % count
