"""Seeding, so that whatever is stored can be made again."""

import random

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
