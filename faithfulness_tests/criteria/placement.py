"""How well each mask matches where the model draws on its input."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.reliance import NoGradient, Parts, by_feature, reliance_of
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.sites.masks import Mask, permuted
from faithfulness_tests.sites.places import Places
from faithfulness_tests.statistics.discriminants import standardised
from faithfulness_tests.statistics.ranks import known_mean
from faithfulness_tests.statistics.records import Placement
from faithfulness_tests.words import Words

STEPS = {(-1, 0): "up", (1, 0): "down", (0, -1): "left", (0, 1): "right"}
MOST_MOVES = 12
PLAINLY_FOLLOWS = 0.1  # once the mean score lies clearly above it, more moves would only cost time
LEAST_CHANGE = 1e-3  # in reliance, as a share; less is rounding


@measurement("placement", 6)
def placed_masks(model: TrainedModel, generator: torch.Generator) -> dict[str, Any]:
    """Measure Pearson's r for each mask, for each of its `mistakes`, and for how reliance follows it when moved."""
    model.model.requires_grad_(False)
    words = model.task.words
    mistake_names: dict[str, Any] = {}
    unplaced: set[str] = set()

    def following(batch: Batch, kind: str, places: Places, rows_read: Tensor, before: Parts) -> np.ndarray:
        draws: list[np.ndarray] = []
        for _ in range(MOST_MOVES):
            moved = _moved(batch.masks[kind], generator)
            reliance = reliance_of(model, batch, batch.masks | {kind: moved})[0]
            moved_weights, after = by_feature(moved, places, rows_read, reliance)
            draws.append(np.concatenate(list(map(_following, moved_weights, after, before))))
            scores = np.nan_to_num(draws)
            lower_bound = scores.mean() - 3 * scores.std() / scores.size**0.5
            if lower_bound > PLAINLY_FOLLOWS:
                break
        return known_mean(draws, axis=0)

    def measure(batch: Batch) -> dict[str, Any]:
        reliance, rows_read = reliance_of(model, batch, batch.masks)
        flat = reliance.reshape(len(reliance), -1)
        result: dict[str, Any] = {"not_finite": ~flat.isfinite().all(1), "relies": flat.any(1)}
        for kind, mask in batch.masks.items():
            places = model.engine.places_of(kind, mask, batch.inputs)
            if not places:
                unplaced.add(kind)
                continue
            weights, used = by_feature(mask, places, rows_read[kind], reliance)
            has_steps = len(batch.values.shape) > 4 or places.depth > 0
            mistaken = [dict(mistakes(part, words, has_steps=has_steps)) for part in weights]
            mistake_names.update(Placement.stored(kind, mistakes=list(mistaken[0])))
            misplaced: list[np.ndarray] = []
            for name in mistaken[0]:
                mistaken_weights = [part[name] for part in mistaken]
                misplaced.append(_correlations(mistaken_weights, used))
            result |= Placement.stored(kind, placement=_correlations(weights, used), misplaced=np.stack(misplaced, 1))
            result |= Placement.stored(kind, following=following(batch, kind, places, rows_read[kind], used))
        return result

    try:
        arrays = joined(map(measure, model.batches())) | mistake_names
    except NoGradient as reason:
        return {"no_gradient": str(reason)}
    if not np.any(arrays["relies"]):
        return {"no_gradient": f"the {words.output}'s gradient is zero everywhere"}
    # A gate's channels may match a few samples' length by chance, so a mask has places in all samples or in none.
    return Placement.without(arrays, unplaced)


def mistakes(weights: np.ndarray, words: Words, has_steps: bool = True) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a mask [N, steps] or [N, steps, h, w] under each of the usual indexing mistakes."""
    if has_steps or weights.ndim == 2:
        yield f"reversed in {words.order}", weights[:, ::-1]
        yield f"moved one {words.step} earlier", np.roll(weights, -1, 1)
        yield f"moved one {words.step} later", np.roll(weights, 1, 1)
    if weights.ndim == 2:
        return
    for down, right in product((-1, 0, 1), repeat=2):
        way = " and ".join(STEPS[step] for step in ((down, 0), (0, right)) if step in STEPS)
        if way:
            yield f"moved one cell {way}", np.roll(weights, (down, right), (2, 3))
    yield "mirrored left to right", weights[..., ::-1]
    yield "mirrored top to bottom", weights[..., ::-1, :]
    yield "mirrored both ways", weights[..., ::-1, ::-1]
    yield "transposed", weights.swapaxes(2, 3).reshape(weights.shape)


def _moved(mask: Mask, generator: torch.Generator) -> Mask:
    """A spatial mask is rolled, not shuffled: a wide receptive field would blur scattered cells into nothing."""
    if not mask.grid:
        return permuted(mask, generator)
    maps = mask.values.unflatten(2, mask.grid)
    for axis, side in enumerate(mask.grid, 2):
        shifts = torch.randint(side, (*maps.shape[:2], 1), generator=generator)
        places = ((torch.arange(side) + shifts) % side).to(maps.device)
        maps = maps.gather(axis, places.unsqueeze(5 - axis).expand_as(maps))
    return mask.holding(maps.flatten(2))


def _following(moved: np.ndarray, after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Correlate the moved mask with reliance's relative change, within frames. It is NaN if hardly anything changes."""
    within = (2, 3) if moved.ndim == 4 else (1,)
    live = after + before > 0
    middle = np.median(moved, within, keepdims=True)
    # The mask is put on the change's scale, or only a sharp mask's peak would count.
    moved = (moved - middle) / (moved + middle + 1e-300)
    with np.errstate(invalid="ignore"):
        change = (after - before) / (after + before)
    moved = _centred(moved, live, within)
    change = _centred(change, live, within)
    changes = np.abs(change).reshape(len(change), -1).max(1) > LEAST_CHANGE
    return np.where(changes, _correlation(moved, change), np.nan)


def _centred(values: np.ndarray, live: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Subtract the mean of the live cells along the axes. The other cells become 0."""
    masked = np.ma.array(values, mask=~live)
    return (masked - masked.mean(axes, keepdims=True)).filled(0)


def _correlations(weights: Parts, reliance: Parts) -> np.ndarray:
    return np.concatenate(list(map(_correlation, weights, reliance)))


def _correlation(weights: np.ndarray, reliance: np.ndarray) -> np.ndarray:
    """Return r for each sample. It is NaN where the mask is flat, and so marks no place, or reliance is not finite."""
    weights = standardised(weights.reshape(len(weights), -1))
    reliance = reliance.reshape(len(reliance), -1)
    finite = np.isfinite(reliance).all(1)
    scores = (weights * standardised(np.where(finite[:, None], reliance, 0))).sum(1)
    return np.where(weights.any(1) & finite, scores, np.nan)
