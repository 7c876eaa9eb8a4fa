"""The check that the suite's hooks leave a model's outputs as they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import precise
from faithfulness_tests.problems import NotApplicable
from faithfulness_tests.sites.lending import hooked

# Both are shares of the largest output.
ROUNDING = 1e-3
HALF_ROUNDING = 0.1
HALVES = (torch.bfloat16, torch.float16)


def difference(found: Tensor, own: Tensor, model: nn.Module, least_scale: float = 0.0) -> str | None:
    """Say in words how the `found` outputs differ from the model's `own`. Return None if it is only rounding."""
    found = precise(found.detach().to(own)).nan_to_num()
    own = precise(own.detach()).nan_to_num()
    has_half_weights = any(parameter.dtype in HALVES for parameter in model.parameters())
    # Outputs show half precision even after a cast, as under autocast.
    is_half = has_half_weights or any(own.to(half).eq(own).all() for half in HALVES)
    rounding = HALF_ROUNDING if is_half else ROUNDING
    gap = float((found - own).abs().max())
    largest = float(own.abs().max())
    if gap <= rounding * max(largest, least_scale) + 1e-6:
        return None
    return f"its outputs change by up to {gap:.3g}, where the largest is {largest:.3g}"


@contextmanager
def unchanged(
    network: nn.Module, values: Tensor, own: Tensor | None, plain: Callable[[], Tensor], least_scale: float = 0.0
) -> Iterator[None]:
    """Whenever a method gives `network` the intact `values` within it, the scores must be the model's `own`."""
    seen: list[Tensor] = []

    def keep(_: nn.Module, given: tuple[Any, ...], scores: Tensor) -> None:
        if given[0].shape == values.shape and torch.equal(given[0], values):
            seen.append(scores.detach())

    with hooked([] if own is None else [network], keep):
        yield
    if own is None or not seen or not difference(seen[-1], own, network, least_scale):
        return
    with torch.no_grad():  # a model may be random, or depend on its batch
        first = plain()
        second = plain()
    if difference(first, second, network, least_scale):
        return
    if how := difference(seen[-1], first, network, least_scale):
        raise NotApplicable(f"The hooks that this explainer needs would change the model: {how}.")
