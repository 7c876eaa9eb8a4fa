"""Whether bfloat16 pays. Casting costs a kernel each time, so a small or launch-bound step is slower in it."""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

ROUNDS = 3  # the first also warms up
CLEARLY = 0.9  # of float32's time: a tie must not be decided by noise


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def bfloat16_is_faster(model: nn.Module, loss: Callable[[], Tensor], device: torch.device) -> bool:
    """By timing this model's own step. Its weights and buffers stay as they were."""
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers() if not nn.parameter.is_lazy(buffer)]
    best = {False: math.inf, True: math.inf}
    for reduced in (False, True) * ROUNDS:
        began = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16, enabled=reduced):
            value = loss()
        if value.requires_grad:
            value.backward()
        value.item()  # waits for a GPU
        best[reduced] = min(best[reduced], time.perf_counter() - began)
        model.zero_grad()
    for buffer, values in buffers:
        buffer.data = values
    return best[True] < CLEARLY * best[False]
