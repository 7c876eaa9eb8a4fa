"""What erasure and deletion share: the error as more cells are removed, highest, random or lowest first."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.probes.masks import DRAWS, Mask
from faithfulness_tests.probes.trained import Batch

ORDERS = {"highest": -1, "random": 0, "lowest": 1}


def removal_curves(
    batch: Batch,
    kind: str,
    mask: Mask,
    shares: Sequence[float],
    estimate: Callable[[Tensor], Tensor],
    generator: torch.Generator,
) -> dict[str, Any]:
    """For each order, errors [N, shares]. `estimate` is given the cells to remove."""
    result = {}
    for order, sign in ORDERS.items():
        rankings = [_ranks(mask, sign, generator) for _ in range(1 if sign else DRAWS)]
        errors = [[batch.error(estimate(_first(mask, ranks, share))) for share in shares] for ranks in rankings]
        result[f"{order}/{kind}"] = np.mean(errors, axis=0).T
    return result


def _ranks(mask: Mask, sign: int, generator: torch.Generator) -> Tensor:
    """Ties, which are all cells when `sign` is 0, fall at random."""
    shuffle = mask.noise(generator).argsort(2)
    keys = (sign * mask.values).masked_fill(~mask.visible, torch.inf).gather(2, shuffle)
    return shuffle.gather(2, keys.argsort(dim=2, stable=True)).argsort(2)


def _first(mask: Mask, ranks: Tensor, share: float) -> Tensor:
    """At least one cell of each row goes, and at least one stays."""
    visible = mask.visible.sum(2, keepdim=True)
    return ranks < torch.minimum((share * visible).round().clamp_min(1), visible - 1)
