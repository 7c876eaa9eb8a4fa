"""The one training loop, for every network, twin and classifier."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler

from faithfulness_tests.data.devices import has_bfloat16
from faithfulness_tests.data.folds import equal_size_batches
from faithfulness_tests.settings import Training
from faithfulness_tests.store.jobs import Checkpoint
from faithfulness_tests.store.seeds import seed_everything

LARGE_MODEL = 10**6  # parameters
Loss = Callable[[np.ndarray], Tensor]  # from the indices of a batch
ROUNDS = 3  # the first also warms up
CLEARLY = 0.9  # of float32's time: a tie must not be decided by noise


class Diverged(ArithmeticError):
    """The loss stopped being a number."""


def train(
    model: nn.Module,
    loss_of: Loss,
    sizes: np.ndarray,
    settings: Training,
    seed: int,
    checkpoint: Checkpoint | None = None,
) -> list[float]:
    """Train on examples 0 to len(sizes) − 1, and return each epoch's mean loss.

    Every random generator is seeded anew from the epoch's number, so a resumed training equals an unbroken one.
    """
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not parameters or not settings.epochs:
        return []
    device = parameters[0].device
    optimizer = _optimizer(parameters, settings)
    steps = settings.epochs * len(equal_size_batches(sizes, settings.batch_size))
    schedule = _schedule(optimizer, settings, steps)
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "schedule": schedule}
    losses: list[float] = []
    saved = (checkpoint and checkpoint.load()) or {}
    if saved:
        losses = saved["losses"]
        for name, part in parts.items():
            part.load_state_dict(saved.pop(name))  # or a second copy would live as long as the training

    model.train()
    reduced = settings.precision == "bfloat16"
    if settings.precision == "auto" and has_bfloat16(device):
        batches = equal_size_batches(sizes, settings.batch_size)
        step = partial(loss_of, batches[len(batches) // 2])
        reduced = saved["reduced"] if "reduced" in saved else bfloat16_is_faster(model, step, device)
    for epoch in range(len(losses), settings.epochs):
        total = torch.zeros((), device=device)  # summed on the device, so that no step waits for it
        for batch in equal_size_batches(sizes, settings.batch_size, seed_everything(seed, epoch)):
            with torch.autocast(device.type, torch.bfloat16, enabled=reduced):
                loss = loss_of(batch)
            optimizer.zero_grad()
            if loss.requires_grad:  # not if the only parameters are those of a mask that is ignored or imposed
                loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.detach() * len(batch)
        losses.append(total.item() / len(sizes))
        if not math.isfinite(losses[-1]):
            raise Diverged(
                f"The loss became {losses[-1]} in epoch {epoch + 1}: the model returns NaN, or its training "
                "diverged. Look for a division by zero, or lower the learning rate."
            )
        if checkpoint:
            checkpoint.save({"losses": losses, "reduced": reduced} | _states(parts))
    return losses


def _optimizer(parameters: list[nn.Parameter], settings: Training) -> torch.optim.Optimizer:
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(parameters, settings.learning_rate)
    # All tensors in one call is faster for small ones, but takes another copy of the model. The result is the same.
    small = sum(parameter.numel() for parameter in parameters if not nn.parameter.is_lazy(parameter)) < LARGE_MODEL
    return torch.optim.Adam(parameters, settings.learning_rate, foreach=small or None)


def _schedule(optimizer: torch.optim.Optimizer, settings: Training, steps: int) -> lr_scheduler.LRScheduler:
    if settings.schedule != "one-cycle":
        return lr_scheduler.ConstantLR(optimizer, factor=1.0)
    # Adam's first moment is cycled. RMSprop has no momentum, and must get none.
    is_adam = settings.optimizer == "adam"
    return lr_scheduler.OneCycleLR(optimizer, settings.learning_rate, total_steps=steps, cycle_momentum=is_adam)


def _states(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part.state_dict() for name, part in parts.items()}


def bfloat16_is_faster(model: nn.Module, loss: Callable[[], Tensor], device: torch.device) -> bool:
    """Time this model's own step in both precisions. Its weights and buffers stay as they were."""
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
