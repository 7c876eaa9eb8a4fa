"""Erasure (Serrano and Smith, 2019): zero some of a mask's weights, and renormalise the rest."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.inputs import as_array, precise
from faithfulness_tests.engine.replay import encoder_replayed
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.statistics.records import Erasure

SHARES = (0.1, 0.25, 0.5, 0.75)
ORDERS = {"highest": -1, "random": 0, "lowest": 1}
RANDOM_ORDERS = 3  # each is tried at every share, so that a sample's error averages many draws


@measurement("erasure", 2)
def erased_weights(model: TrainedModel, batch: Batch, generator: torch.Generator) -> dict[str, Any]:
    def estimate(kind: str, removed: Tensor) -> Tensor:
        return model.predict(batch.inputs, batch.masks | {kind: erase(batch.masks[kind], removed)})[0]

    result: dict[str, Any] = {}
    with encoder_replayed(model.engine, batch.inputs, batch.masks, batch.outputs):
        for kind, mask in batch.masks.items():
            curves = removal_curves(batch, mask, SHARES, partial(estimate, kind), generator)
            result |= Erasure.stored(kind, **curves)
    return result


def erase(mask: Mask, removed: Tensor) -> Mask:
    """Each row keeps its sum. If only zeros remain, they share it equally."""
    kept = mask.visible & ~removed
    values = precise(mask.values) * kept
    values = torch.where(values.sum(2, keepdim=True) > 0, values, precise(kept))
    shares = values / values.sum(2, keepdim=True).clamp_min(1e-300)
    return mask.changed_to((shares * mask.movable.sum(2, keepdim=True)).float())


def removal_curves(
    batch: Batch, mask: Mask, shares: Sequence[float], estimate: Callable[[Tensor], Tensor], generator: torch.Generator
) -> dict[str, Any]:
    """Return each order's errors [N, shares], and the shares after rounding. `estimate` takes the cells to remove."""
    visible = mask.visible.sum(2, keepdim=True)
    # At least one cell of each row goes, and at least one stays. Over a few cells, two shares may then be one.
    most = (visible - 1).relu()
    counts = torch.stack([torch.minimum((share * visible).round().clamp_min(1), most) for share in shares])
    distinct, repeats = counts.unique(dim=0, return_inverse=True)
    removed = as_array((counts / visible.clamp_min(1)).mean((2, 3))).T
    result = {"shares": np.broadcast_to(removed, (len(batch.indices), len(shares)))}
    for order, sign in ORDERS.items():
        rankings = [_ranks(mask, sign, generator) for _ in range(1 if sign else RANDOM_ORDERS)]
        errors: list[list[np.ndarray]] = []
        for ranks in rankings:
            errors.append([batch.error(estimate(ranks < count)) for count in distinct])
        result[order] = np.mean(errors, axis=0)[repeats.tolist()].T
    return result


def _ranks(mask: Mask, sign: int, generator: torch.Generator) -> Tensor:
    """Ties, which are all cells when `sign` is 0, fall at random."""
    shuffle = mask.noise(generator).argsort(2)
    keys = (sign * mask.values).masked_fill(~mask.visible, torch.inf).gather(2, shuffle)
    return shuffle.gather(2, keys.argsort(dim=2, stable=True)).argsort(2)
