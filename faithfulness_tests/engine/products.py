"""Faster matrix products for a large model on an AMD CPU, in full precision.

Torch multiplies float32 matrices with MKL, which leaves half of such a CPU's speed unused. Allowing a lower precision
hands them to oneDNN. That library lowers it only on a CPU with AMX, and elsewhere just uses all of the speed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch
from torch import nn

from faithfulness_tests.data.devices import has_bfloat16
from faithfulness_tests.engine.shortcuts import is_large

SIDE = 256  # of the matrices in the check
FULL_PRECISION = 1e-5  # of the largest product: float32 errs by far less, and any lower precision by far more


@contextmanager
def fast_products(model: nn.Module) -> Iterator[None]:
    """oneDNN compiles a kernel for each new shape, which a small model would not earn back."""
    if is_large(model) and _is_torchs_default() and _rounds_nothing():
        with _allowing_less():
            yield
    else:
        yield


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
