"""Where a model draws on its input while its masks are held, and how well each mask matches that."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.measurements.cascade import known_mean
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.trained import Batch, TrainedModel, as_array, joined
from faithfulness_tests.saliency.masks import Mask, permuted
from faithfulness_tests.statistics.discriminants import standardised
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.trials import Trial

STEPS = {(-1, 0): "up", (1, 0): "down", (0, -1): "left", (0, 1): "right"}
MOST_MOVES = 12
PLAINLY_FOLLOWS = 0.1  # once the mean score lies clearly above it, more moves would only cost time
LEAST_CHANGE = 1e-3  # in reliance, as a share; less is rounding


class NoGradient(Exception):
    """The estimate can't be differentiated by the input."""


def placed_masks(trial: Trial) -> Job:
    return trial.measure("placement", measure_placement, model=trial.job(trained))


def measure_placement(model: TrainedModel) -> dict[str, Any]:
    """Pearson's r for each mask, for each of its `mistakes`, and for how reliance follows it when it is moved."""
    model.model.requires_grad_(False)
    generator, names = model.generator(), {}

    def following(batch: Batch, kind: str, rows_read: Tensor, before: np.ndarray) -> np.ndarray:
        draws: list[np.ndarray] = []
        for _ in range(MOST_MOVES):
            moved = _moved(batch.masks[kind], generator)
            reliance = _reliance(model, batch.frames, batch.masks | {kind: moved})[0]
            draws.append(_following(*_by_feature(moved, rows_read, reliance), before))
            scores = np.nan_to_num(draws)
            if scores.mean() - 3 * scores.std() / scores.size**0.5 > PLAINLY_FOLLOWS:
                break
        return known_mean(draws, axis=0)

    def measure(batch: Batch) -> dict[str, Any]:
        reliance, rows_read = _reliance(model, batch.frames, batch.masks)
        result = {"not_finite": ~reliance.isfinite().flatten(1).all(1), "relies": reliance.flatten(1).any(1)}
        scores = {}
        for kind, mask in batch.masks.items():
            weights, used = _by_feature(mask, rows_read[kind], reliance)
            mistaken = dict(mistakes(weights))
            names[f"mistakes/{kind}"] = list(mistaken)
            scores[f"placement/{kind}"] = _correlation(weights, used)
            scores[f"misplaced/{kind}"] = np.column_stack([_correlation(other, used) for other in mistaken.values()])
            scores[f"following/{kind}"] = following(batch, kind, rows_read[kind], used)
        return result | scores

    try:
        arrays = joined(map(measure, model.batches()))
    except NoGradient as reason:
        return {"no_gradient": str(reason)}
    return arrays | names if arrays["relies"].any() else {"no_gradient": "the estimate's gradient is zero everywhere"}


def mistakes(weights: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A mask [N, T] or [N, T, h, w] under each of the usual indexing mistakes."""
    yield "reversed in time", weights[:, ::-1]
    yield "moved one frame earlier", np.roll(weights, -1, 1)
    yield "moved one frame later", np.roll(weights, 1, 1)
    if weights.ndim == 2:
        return
    for down, right in product((-1, 0, 1), repeat=2):
        if way := " and ".join(STEPS[step] for step in ((down, 0), (0, right)) if step in STEPS):
            yield f"moved one cell {way}", np.roll(weights, (down, right), (2, 3))
    yield "mirrored left to right", weights[..., ::-1]
    yield "mirrored top to bottom", weights[..., ::-1, :]
    yield "mirrored both ways", weights[..., ::-1, ::-1]
    yield "transposed", weights.swapaxes(2, 3).reshape(weights.shape)


def _reliance(model: TrainedModel, inputs: Tensor, masks: dict[str, Mask]) -> tuple[Tensor, dict[str, Tensor]]:
    """|Gradient × input| [N, T, H, W], and for each mask the rows [rows] that reach the estimate."""
    frames = inputs.clone().requires_grad_()
    held = {kind: mask.holding(mask.values.clone().requires_grad_()) for kind, mask in masks.items()}
    leaves = [frames, *(mask.values for mask in held.values())]
    try:
        estimates = F.normalize(model.run(frames, held)[0].float(), dim=1, eps=1e-30)
        by_colour = [
            torch.autograd.grad(colour.sum(), leaves, retain_graph=True, materialize_grads=True)
            for colour in estimates.unbind(1)
        ]
    except RuntimeError as error:
        if "memory" in str(error).partition("\n")[0]:
            raise
        raise NoGradient("the estimate can't be differentiated by the input") from error
    to_frames, *to_masks = (torch.stack(gradients) for gradients in zip(*by_colour, strict=True))
    # A black pixel under a root has an infinite gradient, and nothing to rely on.
    products = torch.where(inputs == 0, 0, to_frames * inputs).double()
    rows = {kind: (gradients != 0).any(3).flatten(0, 1).any(0) for kind, gradients in zip(held, to_masks, strict=True)}
    return products.square().sum(0).sqrt().sum(2), rows


def _by_feature(mask: Mask, rows_read: Tensor, reliance: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The mask and the reliance, as [N, T, h, w] or [N, T]. Of attention, only the rows that are read out count."""
    if mask.grid:
        return as_array(mask.values.unflatten(2, mask.grid)), as_array(F.adaptive_avg_pool2d(reliance, mask.grid))
    rows = mask.values[:, rows_read] if rows_read.any() else mask.values
    return as_array(rows.mean(1)), as_array(reliance.sum((2, 3)))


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
    """The moved mask against the relative change in reliance, within frames. NaN where hardly anything changes."""
    within = (2, 3) if moved.ndim == 4 else (1,)
    live, middle = after + before > 0, np.median(moved, within, keepdims=True)
    moved = (moved - middle) / (
        moved + middle + 1e-300
    )  # on the change's scale, or only a sharp mask's peak would count
    with np.errstate(invalid="ignore"):
        sides = [np.ma.array(side, mask=~live) for side in (moved, (after - before) / (after + before))]
    moved, change = ((side - side.mean(within, keepdims=True)).filled(0) for side in sides)
    changes = np.abs(change).reshape(len(change), -1).max(1) > LEAST_CHANGE
    return np.where(changes, _correlation(moved, change), np.nan)


def _correlation(weights: np.ndarray, reliance: np.ndarray) -> np.ndarray:
    """[N]. NaN where the mask is flat, and so marks no place, or the reliance is not finite."""
    weights, reliance = standardised(weights.reshape(len(weights), -1)), reliance.reshape(len(reliance), -1)
    finite = np.isfinite(reliance).all(1)
    scores = (weights * standardised(np.where(finite[:, None], reliance, 0))).sum(1)
    return np.where(weights.any(1) & finite, scores, np.nan)
