"""The methods that work by removing features. Each asks the engine, so they share its batches and its cache."""

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.explainers.methods import Runner, explainer
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.removals import Removals, without_each_feature

SHAP_ORDERS = 4
LIME_SAMPLES = 160
DRAWS_SEED = 0  # fixed, so that a map doesn't depend on what else was explained


@explainer("occlusion", 1, reads="inputs", by_removal=True, cost=4, passes=25)
def occlusion(engine: Runner, cuts: list[Cut], classes: Tensor) -> list[np.ndarray]:
    """Measure how far the evidence for each sample's class falls without each feature."""
    requests = list(map(without_each_feature, cuts))
    return [effects.fall for effects in engine.effects(requests, classes.tolist())]


@explainer("shap", 4, reads="inputs", by_removal=True, cost=4, passes=25 * SHAP_ORDERS)
def shap(engine: Runner, cuts: list[Cut], classes: Tensor) -> list[np.ndarray]:
    """Estimate the features' Shapley values from a few random orders in which they are added to a blank input."""
    turns = [_turns(cut.count) for cut in cuts]
    requests = []
    for cut, turn, chosen in zip(cuts, turns, classes.tolist(), strict=True):
        added = np.arange(cut.count + 1)[:, None]
        keep = turn[:, None] < added  # [orders, features added, features]
        requests.append(Removals(cut, np.concatenate(keep), engine.blanking(cut, chosen)))
    maps = []
    for effects, turn in zip(engine.effects(requests, classes.tolist()), turns, strict=True):
        gains = np.diff(effects.score.reshape(SHAP_ORDERS, -1))
        maps.append(np.take_along_axis(gains, turn, axis=1).mean(0))
    return maps


@explainer("lime", 4, reads="inputs", library="scikit-learn", by_removal=True, cost=4, passes=LIME_SAMPLES)
@torch.no_grad()  # a stored model that reads a built-in study has this wrapper in its key
def lime(engine: Runner, cuts: list[Cut], classes: Tensor) -> list[np.ndarray]:
    """Fit a ridge regression over random sets of features, weighted towards sets that keep more of the input."""
    from sklearn.linear_model import Ridge

    requests = []
    for cut, chosen in zip(cuts, classes.tolist(), strict=True):
        requests.append(Removals(cut, _random_sets(cut.count), engine.blanking(cut, chosen)))
    maps = []
    for request, effects in zip(requests, engine.effects(requests, classes.tolist()), strict=True):
        nearness = np.exp(-((1 - request.keep.mean(1)) ** 2) / 0.5)
        maps.append(Ridge(alpha=0.01).fit(request.keep.astype(float), effects.score, nearness).coef_)
    return maps


def _turns(features: int) -> np.ndarray:
    """Draw the turn at which each feature is added, as [orders, features]."""
    generator = torch.Generator().manual_seed(DRAWS_SEED)
    return np.stack([torch.randperm(features, generator=generator).argsort().numpy() for _ in range(SHAP_ORDERS)])


def _random_sets(features: int) -> np.ndarray:
    generator = torch.Generator().manual_seed(DRAWS_SEED)
    return torch.randint(2, (LIME_SAMPLES, features), generator=generator).bool().numpy()
