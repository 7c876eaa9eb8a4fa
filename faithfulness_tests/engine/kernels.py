"""Faster kernels for a large model. They compute what torch's own do, in full precision.

Torch multiplies float32 matrices with MKL, which leaves half of an AMD CPU's speed unused. Allowing a lower precision
hands them to oneDNN. That library lowers it only on a CPU with AMX, and elsewhere just uses all of the speed.
"""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from faithfulness_tests.data.devices import has_bfloat16
from faithfulness_tests.engine.shortcuts import is_large
from faithfulness_tests.sites.attention import scaled_dot_product

SIDE = 256  # of the matrices in the check
FULL_PRECISION = 1e-5  # of the largest product: float32 errs by far less, and any lower precision by far more
MOST_KEYS = 512  # beyond which fused attention is as fast, and needs less memory
MOST_WEIGHTS = 2**23  # in one attention, over the whole batch
FUSED_ATTENTION = F.scaled_dot_product_attention  # reading a site replaces it under that name


@contextmanager
def fast_kernels(model: nn.Module) -> Iterator[None]:
    """oneDNN compiles a kernel for each new shape, which a small model would not earn back."""
    with ExitStack() as changes:
        if is_large(model):
            spelled_out = getattr(sys.modules.get("transformers.activations"), "NewGELUActivation", None)
            if spelled_out:
                changes.enter_context(patch.object(spelled_out, "forward", _in_one_step))
            if _is_torchs_default() and _rounds_nothing():
                changes.enter_context(_allowing_less())
                changes.enter_context(_Unfused())
        yield


def _in_one_step(_: nn.Module, values: Tensor) -> Tensor:
    """T5 and GPT-2 spell this function out in eight."""
    return F.gelu(values, approximate="tanh")


class _Unfused(TorchFunctionMode):
    """It replaces fused kernels that oneDNN can't speed up. Any hook that is added later still sees the fused call."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is FUSED_ATTENTION and _is_plain_and_short(*args, **kwargs):
            with suppress(RuntimeError):  # as under vmap. Torch's own kernel reports any true fault
                return scaled_dot_product(None, *args, **kwargs)
        if function is F.gelu and kwargs == {"approximate": "tanh"} and args[0].dtype == torch.float32:
            return _gelu_by_sigmoid(args[0])
        return function(*args, **kwargs)


def _is_plain_and_short(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, dropout_p: float = 0.0, *_: Any, **__: Any
) -> bool:
    if dropout_p or query.is_nested or query.ndim != 4:
        return False
    keys = key.shape[-2]
    return 0 < keys <= MOST_KEYS and query.shape[:3].numel() * keys <= MOST_WEIGHTS


def _gelu_by_sigmoid(values: Tensor) -> Tensor:
    """It rests on (1 + tanh u) / 2 = sigmoid 2u."""
    factor = 2 * math.sqrt(2 / math.pi)
    doubled = (values * values).mul_(0.044715 * factor).add_(factor) * values
    return doubled.sigmoid_() * values


def _is_torchs_default() -> bool:
    """A precision that the user has chosen stays."""
    with suppress(RuntimeError):  # torch can't name one that was chosen for a single back end
        return torch.get_float32_matmul_precision() == "highest"
    return False


@cache
def _rounds_nothing() -> bool:
    """A GPU obeys the same switch, and would round."""
    has_a_gpu = torch.cuda.is_available() or torch.xpu.is_available()
    if has_a_gpu or not has_bfloat16(torch.device("cpu")) or torch.cpu._is_amx_tile_supported():
        return False
    left, right = torch.randn(2, SIDE, SIDE, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    exact = left.double() @ right.double()
    with _allowing_less():
        error = (left @ right - exact).abs().max()
    return bool(error < FULL_PRECISION * exact.abs().max())


@contextmanager
def _allowing_less() -> Iterator[None]:
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")
