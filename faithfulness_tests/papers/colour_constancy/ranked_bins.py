"""In colour constancy, LDA alignment asks whether the most salient cells best separate warm light from cool."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch.nn import functional as F

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.needs import task_with
from faithfulness_tests.data.folds import for_linear_fit
from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.papers.colour_constancy.patch_twin import DEFAULT_GRID
from faithfulness_tests.statistics.discriminants import NULL_DRAWS, batched_directions, correlations, fit_lda

BINS = 16
Cells = tuple[np.ndarray, np.ndarray]  # one sequence's weights, and log(R/B), over all its frames
WarmAndCool = task_with("warm and cool light", "the discriminant of colour constancy, between warm and cool light")


@measurement("ranked bins", 2, needs=[WarmAndCool], needs_many_samples=True)
def ranked_bins(model: TrainedModel) -> dict[str, Any]:
    split = model.split
    train = for_linear_fit(split.train)
    red, _, blue = as_array(split.samples.targets(train)).T
    warmth = np.arctan2(red, blue)  # ordered as R/B is, and finite where B is 0
    warm = warmth > np.median(warmth)
    return alignment(_cells(model, train), train, warm, _cells(model, split.test), split.seed)


def alignment(
    train: Iterable[Cells], numbers: np.ndarray, warm: np.ndarray, test: Iterable[Cells], seed: int
) -> dict[str, Any]:
    """`numbers` are the training sequences' places in the data set.

    Folds share training sequences, so their scores are correlated. A sequence gets the same shuffles in every fold,
    which correlates their nulls alike: independent ones would average out, and make the pooled null too narrow.
    """
    generators = (np.random.default_rng([seed, number]) for number in numbers)
    features = np.array([_features(*cells, rng) for cells, rng in zip(train, generators, strict=True)])
    usable = ~np.isnan(features[:, 0, 0])
    features = features[usable]
    warm = warm[usable]
    if min(warm.sum(), (~warm).sum()) < 2:
        return {"undefined": f"LDA needs two warm and two cool training sequences with at least {BINS} lit cells."}
    nulls = batched_directions(features[:, 1:].swapaxes(0, 1), warm)
    directions = np.abs([fit_lda(features[:, 0].astype(float), warm).coef_[0], *nulls])
    profiles = np.array([_profile(weights) for weights, _ in test])
    scores = correlations(profiles, directions)
    return {"score": scores[:, 0].mean(), "sample_scores": scores[:, 0], "null": scores[:, 1:].mean(0)}


def _features(weights: np.ndarray, colours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the bins' mean colours [draws, bins]: first ranked by weight, then for each shuffle of the cells."""
    if len(weights) < BINS:
        return np.full((1 + NULL_DRAWS, BINS), np.nan, dtype=np.float32)
    tie_breakers = rng.random(len(weights))
    ranked = colours[np.lexsort((tie_breakers, weights))]
    draws = np.vstack([ranked, rng.permuted(np.tile(colours, (NULL_DRAWS, 1)), axis=1)])
    return _bin_means(draws).astype(np.float32)


def _profile(weights: np.ndarray) -> np.ndarray:
    """Return each bin's mean weight, from the lowest to the highest."""
    if len(weights) < BINS:
        return np.zeros(BINS)
    return _bin_means(np.sort(weights))


def _bin_means(ranked: np.ndarray) -> np.ndarray:
    edges = np.arange(BINS + 1) * ranked.shape[-1] // BINS
    return np.add.reduceat(ranked, edges[:-1], axis=-1) / np.diff(edges)


def _cells(model: TrainedModel, indices: np.ndarray) -> Iterator[Cells]:
    for batch in model.batches(indices):
        spatial = batch.masks.get("spatial")
        temporal = batch.masks.get("temporal")
        grid = spatial.grid if spatial and spatial.grid else DEFAULT_GRID
        colours = F.adaptive_avg_pool2d(batch.inputs.flatten(0, 1), grid)
        colours = colours.unflatten(0, batch.inputs.shape[:2]).flatten(3)
        red = as_array(colours[:, :, 0])  # [N, T, cells]
        blue = as_array(colours[:, :, 2])
        weights = as_array(spatial.over(red.shape[1]).values) if spatial else np.ones_like(red)
        if temporal:
            weights = weights * as_array(temporal.merged().values.mT)
        for weight, r, b in zip(weights, red, blue, strict=True):
            lit = (r > 0) & (b > 0)
            yield weight[lit], np.log(r[lit] / b[lit])
