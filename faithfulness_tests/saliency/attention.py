"""nn.MultiheadAttention as a site. The weights that it returns are only a report, so its output is recomputed."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_SIGNATURE = inspect.signature(nn.MultiheadAttention.forward)


def is_attention(module: nn.Module) -> bool:
    """A subclass with its own forward may do anything with the weights, so it counts as an ordinary site."""
    return type(module).forward is nn.MultiheadAttention.forward


def intervene(
    module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], visit: Callable[[Tensor, Tensor], Tensor | None]
) -> tuple[Tensor, Tensor | None] | None:
    """Show `visit` the weights [N, heads, queries, keys] and which are allowed. Return the output for its answer."""
    bound = _SIGNATURE.bind(module, *args, **kwargs)
    bound.apply_defaults()
    call = bound.arguments
    dropout, module.dropout = module.dropout, 0.0
    try:
        asked: dict[str, Any] = call | {"need_weights": True, "average_attn_weights": False}
        weights: Any = nn.MultiheadAttention.forward(**asked)[1]
    finally:
        module.dropout = dropout
    replaced = visit(weights, _allowed(weights, call["attn_mask"], call["key_padding_mask"]))
    if replaced is None:
        return None

    projection = module.v_proj_weight if module.in_proj_weight is None else module.in_proj_weight.chunk(3)[2]
    bias = None if module.in_proj_bias is None else module.in_proj_bias.chunk(3)[2]
    values = F.linear(call["value"] if module.batch_first else call["value"].transpose(0, 1), projection, bias)
    heads = replaced @ values.unflatten(2, (module.num_heads, -1)).transpose(1, 2)  # [N, heads, queries, width]
    output = F.linear(heads.transpose(1, 2).flatten(2), module.out_proj.weight, module.out_proj.bias)
    report = replaced.mean(1) if call["average_attn_weights"] else replaced
    return output if module.batch_first else output.transpose(0, 1).contiguous(), report if call[
        "need_weights"
    ] else None


def _allowed(weights: Tensor, attention_mask: Tensor | None, padding: Tensor | None) -> Tensor:
    allowed = torch.ones_like(weights, dtype=torch.bool)
    if weights.ndim != 4:  # the caller explains the shape
        return allowed
    for mask in (attention_mask, None if padding is None else padding[:, None, None]):
        if mask is not None and mask.shape[-1] == weights.shape[-1]:
            blocked = mask if mask.dtype == torch.bool else mask <= -1e4
            allowed &= ~(blocked.view(weights.shape) if blocked.ndim == 3 else blocked)
    return allowed
