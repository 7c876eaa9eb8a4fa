"""The last attention over a long text, in memory that grows only with its length.

Every attention stays fused. The weights are worked out afterwards, and only for the rows that the score reads.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from faithfulness_tests.sites.attention import scaled_dot_product

ROWS_AT_ONCE = 128


@torch.no_grad()
def count_of_fused(model: nn.Module, tokens: Tensor) -> int:
    with _Fused(last=0) as fused:
        model(tokens)
    return fused.calls


def last_fused_attention(model: nn.Module, tokens: Tensor, labels: Tensor, calls: int) -> Tensor | None:
    """Return the mean weights [1, L] of the first L keys, or None unless the model makes so many fused `calls`."""
    with torch.enable_grad():
        with _Fused(last=calls) as fused:
            score = model(tokens).gather(1, labels[:, None])
        if fused.calls != calls or fused.output is None or not score.requires_grad:
            return None
        [gradient] = torch.autograd.grad(score.sum(), fused.output, materialize_grads=True)
    if gradient.ndim != 4 or len(gradient) != 1:
        return None
    rows = (gradient[0] != 0).any(2).any(0).nonzero()[:, 0]
    if not len(rows):
        return None
    sums = [_summed_weights(some, *fused.arguments, **fused.named) for some in rows.split(ROWS_AT_ONCE)]
    weights = torch.stack(sums).sum(0) / len(rows)
    length = tokens.shape[1]
    return weights[None, :length] if len(weights) >= length else None


class _Fused(TorchFunctionMode):
    """It counts the fused calls, and keeps the `last` one's arguments. The gradient starts at that one's output."""

    def __init__(self, last: int) -> None:
        super().__init__()
        self.last = last
        self.calls = 0
        self.arguments: Any = ()
        self.named: Any = {}
        self.output: Tensor | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if function is not F.scaled_dot_product_attention:
            return result
        self.calls += 1
        if self.calls != self.last:
            return result
        self.arguments = args
        self.named = kwargs or {}
        self.output = result.detach().requires_grad_()
        return self.output.clone()


def _summed_weights(
    rows: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:
    """Average those rows' weights over the heads, and add them up, as [keys]."""
    keys = key.shape[-2]
    if is_causal:
        attn_mask = torch.arange(keys, device=rows.device) <= rows[:, None]
    elif attn_mask is not None:
        attn_mask = attn_mask.expand(*attn_mask.shape[:-2], query.shape[-2], keys)[..., rows, :]
    seen: list[Tensor] = []

    def keep(weights: Tensor, _: Tensor) -> Tensor:
        seen.append(weights)
        return weights

    scaled_dot_product(keep, query[..., rows, :], key, value, attn_mask, **options)
    return seen[0][0].float().mean(0).sum(0)
