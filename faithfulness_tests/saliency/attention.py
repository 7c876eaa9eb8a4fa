"""Torch's fused attention, taken apart so that its weights can be read and replaced."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

# Is shown the weights [N, heads, queries, keys] and which of them are allowed, and returns those to use.
Visit = Callable[[Tensor, Tensor], Tensor]
BLOCKING = -50.0  # an additive mask at or below this leaves no weight: Swin's is only −100
NO_WEIGHT = 1e-12
_MULTI_HEAD = inspect.signature(F.multi_head_attention_forward)


def scaled_dot_product(
    visit: Visit,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (each.repeat_interleave(query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is None:
        weights, allowed = scores.softmax(-1), torch.ones((), dtype=torch.bool, device=scores.device)
    elif attn_mask.dtype == torch.bool:
        weights, allowed = _softmax(scores.masked_fill(~attn_mask, -torch.inf)), attn_mask
    else:
        weights = _softmax(scores + attn_mask)
        allowed = (attn_mask > BLOCKING) | (weights > NO_WEIGHT)
    return F.dropout(visit(weights, allowed.expand_as(weights)), dropout_p) @ value


def multi_head(visit: Visit, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor | None]:
    bound = _MULTI_HEAD.bind(*args, **kwargs)
    bound.apply_defaults()
    call = bound.arguments
    asked: dict[str, Any] = call | {"need_weights": True, "average_attn_weights": False, "dropout_p": 0.0}
    output, weights = F.multi_head_attention_forward(**asked)
    assert weights is not None
    own = weights.view(-1, *weights.shape[-3:])  # an input may lack the batch's axis
    used = visit(own, _allowed(own, call["attn_mask"], call["key_padding_mask"]))
    used = F.dropout(used, call["dropout_p"]) if call["training"] and call["dropout_p"] else used
    if used is not own:
        heads = (used @ _values(call, len(own))).permute(2, 0, 1, 3).flatten(2)
        output = F.linear(heads, call["out_proj_weight"], call["out_proj_bias"]).view_as(output)
    if not call["need_weights"]:
        return output, None
    return output, used.view_as(weights).mean(-3) if call["average_attn_weights"] else used.view_as(weights)


FUSED: dict[str, Callable[..., Any]] = {
    "scaled_dot_product_attention": scaled_dot_product,
    "multi_head_attention_forward": multi_head,
}


def _softmax(scores: Tensor) -> Tensor:
    """A row that may see nothing has no weight, as in torch's own kernel."""
    blind = scores.amax(-1, keepdim=True) == -torch.inf
    return scores.masked_fill(blind, 0).softmax(-1) * ~blind if blind.any() else scores.softmax(-1)


def _values(call: dict[str, Any], count: int) -> Tensor:
    """[N, heads, keys, width]."""
    if call["static_v"] is not None:
        values = call["static_v"].unflatten(0, (count, -1))
    else:
        weight = call["v_proj_weight"] if call["use_separate_proj_weight"] else call["in_proj_weight"].chunk(3)[2]
        bias = None if call["in_proj_bias"] is None else call["in_proj_bias"].chunk(3)[2]
        values = F.linear(call["value"], weight, bias).view(len(call["value"]), count, -1)
        values = values if call["bias_v"] is None else torch.cat([values, call["bias_v"].expand(1, count, -1)])
        values = values.unflatten(2, (call["num_heads"], -1)).permute(1, 2, 0, 3)
    return F.pad(values, (0, 0, 0, int(call["add_zero_attn"])))


def _allowed(weights: Tensor, attention_mask: Tensor | None, padding: Tensor | None) -> Tensor:
    allowed = torch.ones_like(weights, dtype=torch.bool)
    for mask in (attention_mask, None if padding is None else padding.view(len(weights), 1, 1, -1)):
        if mask is not None:
            blocked = mask if mask.dtype == torch.bool else mask <= BLOCKING
            blocked = blocked.unflatten(0, weights.shape[:2]) if blocked.ndim == 3 else blocked
            allowed[..., : mask.shape[-1]] &= ~blocked
    return allowed
