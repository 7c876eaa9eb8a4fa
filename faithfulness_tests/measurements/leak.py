"""Do the masks alone give the answer away? A ridge regression from them to the illuminant tells."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.measurements.subsets import for_linear_fit
from faithfulness_tests.measurements.trained import TrainedModel, joined
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.tasks.colour_constancy.angles import angular_error

MOST_FEATURES = 2048  # a finer spatial mask is pooled to fit


def ridge_errors(model: TrainedModel) -> np.ndarray:
    """The better of two regressions: on the masks cell by cell, and on their levels wherever those lie.

    The first alone needs far more data to see an answer that is written in the height of a moving peak.
    """
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    split, lights = model.split, model.split.data.illuminants
    train = for_linear_fit(split.train)
    length = int(np.median(split.train_lengths))
    known, unknown = (_features(model, indices, length) for indices in (train, split.test))
    logarithms = np.log(lights[train].clip(1e-4))
    errors = []
    for name in known:
        ridge = make_pipeline(StandardScaler(), RidgeCV(alphas=np.logspace(-3, 6, 19)))
        guesses = ridge.fit(known[name], logarithms - logarithms.mean(1, keepdims=True)).predict(unknown[name])
        errors.append(angular_error(np.exp(guesses - guesses.max(1, keepdims=True)), lights[split.test]))
    return min(errors, key=lambda error: error.mean())


def _features(model: TrainedModel, indices: np.ndarray, length: int) -> dict[str, np.ndarray]:
    return joined(
        {
            "cells": torch.cat([_cells(mask, length) for mask in batch.masks.values()], dim=1),
            "levels": torch.cat([_levels(mask) for mask in batch.masks.values()], dim=1),
        }
        for batch in model.batches(indices)
    )


def _cells(mask: Mask, length: int) -> Tensor:
    """Resampled in time to one length."""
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
