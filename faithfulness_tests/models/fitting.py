"""Training one model, and bringing it back from its weights."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn

from faithfulness_tests.models.training import Loss, train
from faithfulness_tests.problems import BadInput
from faithfulness_tests.settings import Training
from faithfulness_tests.sites.lending import hooked
from faithfulness_tests.store.jobs import Checkpoint
from faithfulness_tests.store.seeds import seed_everything
from faithfulness_tests.tasks.splits import Split

Build = Callable[[], nn.Module]


def fit(
    build: Build,
    objective: Callable[[nn.Module], Loss],
    split: Split,
    settings: Training,
    checkpoint: Checkpoint | None,
) -> dict[str, Any]:
    seed = int(seed_everything(*split.entropy).integers(2**32))
    model = build().to(split.device)
    with _lone_samples_allowed(model):
        losses = train(model, objective(model), split.samples.sizes[split.train], settings, seed, checkpoint)
    return {"state": model.state_dict(), "losses": losses}


def fit_by_own_loop(build: Build, loop: Callable[[nn.Module], object], split: Split) -> dict[str, Any]:
    seed_everything(*split.entropy)
    model = build().to(split.device).train()
    with _lone_samples_allowed(model):
        returned = loop(model)
    if isinstance(returned, nn.Module):
        given_ids = {id(parameter) for parameter in model.parameters()}
        if any(id(parameter) not in given_ids for parameter in returned.parameters()):
            raise BadInput("`train` returns another model than it was given. It must train that one, in place.")
    return {"state": model.state_dict(), "losses": []}


def restore(build: Build, split: Split, stored: dict[str, Any] | None) -> nn.Module:
    """The model is seeded as in `fit`, so that random attributes which a state dict leaves out come back the same."""
    with torch.random.fork_rng(devices=[]):
        seed_everything(*split.entropy)
        model = build()
    if stored:
        model.load_state_dict(stored["state"])
    return model.to(split.device).eval()


def _lone_samples_allowed(model: nn.Module) -> AbstractContextManager[None]:
    """Batch norm has no variance to take from one value per channel, so for that call it uses its running one."""
    norms = [module for module in model.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    paused: set[nn.Module] = set()

    def before(norm: nn.Module, given: tuple[torch.Tensor, ...]) -> None:
        if norm.training and given and given[0].numel() == given[0].shape[1]:
            paused.add(norm)
            norm.training = False

    def after(norm: nn.Module, *_: Any) -> None:
        if norm in paused:
            paused.remove(norm)
            norm.training = True

    return hooked(norms, after, before)
