"""Common random numbers: a model that is random in eval mode must draw the same in every pass that is compared."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.problems import BadInput

ROUNDING = 1e-4  # of the largest output: a GPU may sum in another order each time


@contextmanager
def same_draws(seed: int, device: torch.device) -> Iterator[None]:
    """The global generators start from `seed`, and afterwards go on as if nothing had been drawn."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def require_repeatable(run: Callable[[], Tensor]) -> None:
    first, second = run(), run()
    if (first - second).abs().max() > ROUNDING * first.abs().max():
        raise BadInput(
            "The model gives other outputs each time it runs in eval mode, even from one seed, so no two passes can "
            "be compared. Draw from torch's global generator, and keep no state between calls."
        )
