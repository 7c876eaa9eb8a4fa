"""Do the masks alone give the answer away? A ridge regression from them to the target tells."""

from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.folds import MOST_FITTED
from faithfulness_tests.models.trained import TrainedModel, joined
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.masks import Mask

MOST_FEATURES = 2048  # a finer spatial mask is pooled to fit


def ridge_errors(model: TrainedModel) -> np.ndarray:
    """Return the errors of the better of two regressions: on the masks' cells, and on their levels wherever those lie.

    The first alone needs far more data to see an answer that is written in the height of a moving peak.
    """
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    split = model.split
    task = model.task
    drawn = np.random.default_rng(split.entropy).permutation(len(split.train))  # a stride could meet one class only
    train = split.train[np.sort(drawn[:MOST_FITTED])]
    length = split.samples.typical_length(split.train)
    train_features, train_outputs = _features(model, train, length)
    test_features, test_outputs = _features(model, split.test, length)
    if len({output.shape[1:] for output in train_outputs + test_outputs}) > 1:
        raise NotApplicable("WP2 needs outputs of one shape, to tell whether the masks give the answer away.")
    regressions = task.scorer.regressions(split.targets(train), torch.cat(train_outputs))
    errors = []
    for name, (wanted, decode) in product(train_features, regressions):
        ridge = make_pipeline(StandardScaler(), RidgeCV(alphas=np.logspace(-3, 6, 19)))
        ridge.fit(train_features[name], wanted)
        predicted = ridge.predict(test_features[name])
        guesses = decode(predicted.reshape(len(split.test), -1))
        errors.append(task.errors(guesses, split.targets(split.test)))
    return min(errors, key=lambda error: error.mean())


def _features(model: TrainedModel, indices: np.ndarray, length: int) -> tuple[dict[str, np.ndarray], list[Tensor]]:
    parts: list[dict[str, Tensor]] = []
    outputs: list[Tensor] = []
    for batch in model.batches(indices):
        cells = torch.cat([_cells(mask, length) for mask in batch.masks.values()], dim=1)
        levels = torch.cat([_levels(mask) for mask in batch.masks.values()], dim=1)
        parts.append({"cells": cells, "levels": levels})
        outputs.append(batch.outputs)
    return joined(parts), outputs


def _cells(mask: Mask, length: int) -> Tensor:
    """Return the mask's cells, resampled to one length."""
    values = mask.values[:, None]  # [N, 1, rows, cells]
    if mask.grid is None:
        return F.adaptive_avg_pool2d(values, (length, length)).flatten(1)
    side = int((MOST_FEATURES / length) ** 0.5) or 1
    size = (length, min(side, mask.grid[0]), min(side, mask.grid[1]))
    return F.adaptive_avg_pool3d(values.unflatten(3, mask.grid), size).flatten(1)


def _levels(mask: Mask) -> Tensor:
    values = mask.values
    by_row = torch.stack([values.amin(2), values.median(2).values, values.mean(2), values.amax(2)], dim=2)
    levels = torch.cat([by_row.mean(1), by_row.amax(1), by_row[:, -1]], dim=1)
    return torch.cat([levels, (levels + 1e-6).log()], dim=1)
