"""Seeding: what is stored can be made again, and a random model draws the same in every pass that is compared."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch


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
