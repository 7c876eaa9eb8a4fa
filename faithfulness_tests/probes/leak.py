"""Do the masks alone give the answer away? A ridge regression from them to the illuminant tells."""

import numpy as np
import torch
from torch.nn import functional as F

from faithfulness_tests.probes.trained import TrainedModel, as_array
from tcc_models.errors import angular_error

MOST_FEATURES = 2048  # a finer spatial mask is pooled to fit
MOST_SEQUENCES = 2000


def ridge_errors(model: TrainedModel) -> np.ndarray:
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    split, lights = model.split, model.split.data.illuminants
    train = split.train[:: -(-len(split.train) // MOST_SEQUENCES)]
    length = int(np.median(split.train_lengths))
    ridge = make_pipeline(StandardScaler(), RidgeCV(alphas=np.logspace(-3, 6, 19)))
    ridge.fit(_features(model, train, length), lights[train])
    return angular_error(ridge.predict(_features(model, split.test, length)), lights[split.test])


def _features(model: TrainedModel, indices: np.ndarray, length: int) -> np.ndarray:
    """The masks, resampled in time to one length."""
    rows = []
    for batch in model.batches(indices):
        parts = []
        for mask in batch.masks.values():
            values = mask.values[:, None]  # [N, 1, rows, cells]
            if mask.grid:
                side = int((MOST_FEATURES / length) ** 0.5) or 1
                size = (length, min(side, mask.grid[0]), min(side, mask.grid[1]))
                parts.append(F.adaptive_avg_pool3d(values.unflatten(3, mask.grid), size).flatten(1))
            else:
                parts.append(F.adaptive_avg_pool2d(values, (length, length)).flatten(1))
        rows.append(as_array(torch.cat(parts, dim=1)))
    return np.concatenate(rows)
