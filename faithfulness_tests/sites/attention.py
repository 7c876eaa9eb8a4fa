"""Torch's fused attention, taken apart so that its weights can be read and replaced."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional as F

# Is shown the weights [N, heads, queries, keys] and which of them are allowed, and returns those to use.
Visit = Callable[[Tensor, Tensor], Tensor]
BLOCKING = -50.0  # an additive mask at or below this leaves no weight: Swin's is only −100
NO_WEIGHT = 1e-12
_MULTI_HEAD = inspect.signature(F.multi_head_attention_forward)


def scaled_dot_product(
    visit: Visit | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Compute attention in single precision at least, as torch's kernels do, since scores overflow in float16."""
    if enable_gqa:
        key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
        value = value.repeat_interleave(query.shape[-3] // value.shape[-3], -3)
    exact = torch.promote_types(query.dtype, torch.float32)
    shape = (query.shape[-2], key.shape[-2])
    if is_causal:
        attn_mask = torch.ones(shape, dtype=torch.bool, device=query.device).tril()
    elif type(attn_mask).__name__ == "CausalBias":
        attn_mask = _triangle(attn_mask, *shape).to(query.device)
    if scale is None:
        scale = query.shape[-1] ** -0.5
    with torch.autocast(query.device.type, enabled=False):
        scores = (query.to(exact) * scale) @ key.to(exact).contiguous().mT
        if attn_mask is None:
            weights = scores.softmax(-1)
        elif attn_mask.dtype == torch.bool:
            weights = _softmax(scores.masked_fill_(~attn_mask, -torch.inf))
        else:
            weights = _softmax(scores.add_(attn_mask))
        if visit:
            weights = visit(weights, _allowed(attn_mask, weights).expand_as(weights))
        output = F.dropout(weights, dropout_p) @ value.to(exact)
        return output.to(value.dtype)


def multi_head(visit: Visit, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor | None]:
    """Run torch's multi-head attention, with our attention in place of its fused one."""
    bound = _MULTI_HEAD.bind(*args, **kwargs)
    bound.apply_defaults()
    call = bound.arguments
    used: list[Tensor] = []

    def noting(weights: Tensor, allowed: Tensor) -> Tensor:
        used.append(visit(weights, allowed))
        return used[0]

    # With `need_weights`, torch reads the mask and not the hint that it is causal.
    is_causal = call["is_causal"] and not call["need_weights"]
    asked: dict[str, Any] = call | {"need_weights": False, "is_causal": is_causal}
    with patch.object(F, "scaled_dot_product_attention", partial(scaled_dot_product, noting)):
        output = F.multi_head_attention_forward(**asked)[0]
    if not call["need_weights"]:
        return output, None
    weights = used[0].mean(1) if call["average_attn_weights"] else used[0]
    weights = weights.to(output.dtype)
    is_batched = call["query"].ndim == 3
    return output, weights if is_batched else weights[0]


FUSED: dict[str, Callable[..., Any]] = {
    "scaled_dot_product_attention": scaled_dot_product,
    "multi_head_attention_forward": multi_head,
}


def _allowed(mask: Tensor | None, weights: Tensor) -> Tensor:
    if mask is None:
        return torch.ones((), dtype=torch.bool, device=weights.device)
    return mask if mask.dtype == torch.bool else (mask > BLOCKING) | (weights > NO_WEIGHT)


def _softmax(scores: Tensor) -> Tensor:
    """A row that may see nothing has no weight, as in torch's own kernel."""
    weights = scores.softmax(-1)
    if not weights[..., 0].isnan().any():  # such a row would be NaN throughout
        return weights
    blind = scores.amax(-1, keepdim=True) == -torch.inf
    return scores.masked_fill(blind, 0).softmax(-1) * ~blind


def _triangle(bias: Any, queries: int, keys: int) -> Tensor:
    """Ask torch which keys a causal bias allows. Such a bias, as from `causal_lower_right`, holds no values."""
    identity = torch.eye(keys)[None, None]
    return F.scaled_dot_product_attention(torch.zeros(1, 1, queries, keys), identity, identity, bias)[0, 0] > 0
