"""Seeding: what is stored can be made again, and a random model draws the same in every pass that is compared."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import are_alike, as_array
from faithfulness_tests.problems import BadInput

ROUNDING = 1e-4  # of the largest output: a GPU may sum in another order each time


def seed_everything(*entropy: int) -> np.random.Generator:
    """Seed the global generators, any of which a user's model may draw from."""
    rng = np.random.default_rng([len(entropy), *entropy])
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    return rng


@contextmanager
def same_draws(seed: int, device: torch.device) -> Iterator[None]:
    """The global generators start from `seed`, and afterwards go on as if nothing had been drawn."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    on_a_gpu: dict[str, Any] = {"devices": [device], "device_type": device.type}
    with torch.random.fork_rng(devices=[]) if device.type == "cpu" else torch.random.fork_rng(**on_a_gpu):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def default_modes() -> Iterator[None]:
    """Turns gradients on and autocast off, whatever the caller has switched, since no key holds those modes."""
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as modes:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            modes.enter_context(torch.autocast(device, enabled=False))
        yield


def require_repeatable(run: Callable[[], Tensor]) -> None:
    first = run()
    second = run()
    if not are_alike(as_array(first), as_array(second), ROUNDING):
        raise BadInput(
            "The model gives other outputs each time it runs in eval mode, even from one seed, so no two passes can "
            "be compared. Draw from torch's global generator, and keep no state between calls."
        )
