"""The check that the suite's hooks leave a model's outputs as they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.lending import hooked

ROUNDING, HALF_ROUNDING = 1e-3, 0.1  # of the largest output
HALVES = (torch.bfloat16, torch.float16)


def difference(found: Tensor, own: Tensor, model: nn.Module) -> str | None:
    """In words, if it is more than rounding. Outputs show half precision even after a cast, as under autocast."""
    found, own = found.detach().to(own).double().nan_to_num(), own.detach().double().nan_to_num()
    is_half = any(each.dtype in HALVES for each in model.parameters()) or any(own.to(k).eq(own).all() for k in HALVES)
    gap, largest = float((found - own).abs().max()), float(own.abs().max())
    if gap <= (HALF_ROUNDING if is_half else ROUNDING) * largest + 1e-6:
        return None
    return f"its outputs change by up to {gap:.3g}, where the largest is {largest:.3g}"


@contextmanager
def unchanged(network: nn.Module, values: Tensor, own: Tensor | None, plain: Callable[[], Tensor]) -> Iterator[None]:
    """Whenever a method gives `network` the intact `values` within it, the scores must be the model's `own`."""
    seen: list[Tensor] = []

    def keep(_: nn.Module, given: tuple[Any, ...], scores: Tensor) -> None:
        if given[0].shape == values.shape and torch.equal(given[0], values):
            seen.append(scores.detach())

    with hooked([] if own is None else [network], keep):
        yield
    if own is None or not seen or not difference(seen[-1], own, network):
        return
    with torch.no_grad():  # a model may be random, or depend on its batch
        first, second = plain(), plain()
    if not difference(first, second, network) and (how := difference(seen[-1], first, network)):
        raise NotApplicable(f"The hooks that this explainer needs would change the model: {how}.")
