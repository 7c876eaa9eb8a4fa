"""The outputs for the intact inputs, from which a sample's class is chosen, and its other class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.measurements.measurement import measurement
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.saliency.removals import outputs_for
from faithfulness_tests.store.store import Arrays
from faithfulness_tests.targets.target import Target


@measurement("outputs", 1, cost=0.2, of_model=True)
def intact_outputs(model: TrainedModel, measured: np.ndarray) -> dict[str, Any]:
    """By each sample's index."""
    result: dict[str, Any] = {}
    for indices in model.split.batches(measured):
        outputs = outputs_for(model, [model.split.load(indices)[0]], len(indices))
        result |= {str(index): output.cpu().numpy() for index, output in zip(indices, outputs, strict=True)}
    return result


def originals_of(originals: Arrays, indices: Iterable[Any]) -> list[Tensor]:
    return [torch.from_numpy(originals[str(index)]) for index in indices]


def classes_of(model: TrainedModel, originals: Arrays, indices: Iterable[Any]) -> list[int]:
    return [int(model.task.target.chosen(output[None])) for output in originals_of(originals, indices)]


def other_classes_of(model: TrainedModel, originals: Arrays, indices: np.ndarray, first: list[Arrays]) -> list[int]:
    """`first` has the outputs of the first look's samples."""
    chosen = np.array([each for piece in first for each in classes_of(model, piece, piece)])
    counts = [count_of_scores(model.task.target, output) for output in originals_of(originals, indices)]
    rows = zip(classes_of(model, originals, indices), counts, indices, strict=True)
    return [other_class(own, count, chosen, [model.split.draw_seed, index]) for own, count, index in rows]


def count_of_scores(target: Target, output: Tensor) -> int:
    return target.scores(output[None], output[None]).shape[1]


def other_class(own: int, count: int, chosen: np.ndarray, seed: list[int]) -> int:
    """A different one among those `chosen` for other samples, or else among all. With one output, it is that."""
    others, rng = np.sort(chosen[(chosen != own) & (chosen < count)]), np.random.default_rng(seed)
    return int(rng.choice(others)) if len(others) else (own + int(rng.integers(1, max(count, 2)))) % count
