"""Training one model, and bringing it back from its weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from faithfulness_tests.settings import Training
from faithfulness_tests.store.training import Checkpoint, Loss, seed_everything, train
from faithfulness_tests.tasks.splits import Split

Build = Callable[[], nn.Module]


def fit(
    build: Build, objective: Callable[[nn.Module], Loss], split: Split, settings: Training, checkpoint: Checkpoint
) -> dict[str, Any]:
    seed = int(seed_everything(*split.entropy).integers(2**32))
    model = build().to(split.device)
    losses = train(model, objective(model), split.samples.sizes[split.train], settings, seed, checkpoint)
    return {"state": model.state_dict(), "losses": losses}


def restore(build: Build, split: Split, stored: dict[str, Any] | None) -> nn.Module:
    """Seeded as in `fit`, so that random attributes which a state dict leaves out come back the same."""
    with torch.random.fork_rng(devices=[]):
        seed_everything(*split.entropy)
        model = build()
    if stored:
        model.load_state_dict(stored["state"])
    return model.to(split.device).eval()
