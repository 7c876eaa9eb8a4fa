"""One fold of a data set, served as tensors on the device."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.store.recipes import Recipe, samples_digest
from faithfulness_tests.store.training import equal_length_batches
from tcc_models.data.sequences import WHITE, Sequences

PIXELS_PER_BATCH = 2**18  # when measuring: 64 quick sequences, or one at the paper scale


def entropy(seed: int, fold: int, repeat: int) -> tuple[int, ...]:
    """The first repeat is seeded as a study without repeats, so that adding some keeps what is stored."""
    return (seed, fold, repeat) if repeat else (seed, fold)


@dataclass(frozen=True, eq=False)
class Split:
    fold: int
    seed: int
    train: np.ndarray
    test: np.ndarray
    device: torch.device
    groups: np.ndarray  # of the whole data set
    repeat: int = field(default=0, kw_only=True)

    @property
    def entropy(self) -> tuple[int, ...]:
        return entropy(self.seed, self.fold, self.repeat)

    @property
    def draw_seed(self) -> int:
        """For what a measurement draws."""
        return self.seed * 1009 + self.fold + (self.repeat << 40)

    def identity(self, checkpoint: str = "") -> dict[str, Any]:
        """The arrays that tell a rule whose measurements these are, and which samples belong together."""
        training = {"fold": self.fold, "repeat": self.repeat, "checkpoint": checkpoint}
        return training | {"samples": self.test, "groups": self.groups[self.test]}

    @property
    def content(self) -> str:
        """A digest of the whole data set."""
        raise NotImplementedError

    @property
    def train_lengths(self) -> np.ndarray:
        """Only examples of one length may share a batch."""
        return np.ones(len(self.train), dtype=int)

    @property
    def recipe(self) -> Recipe:
        samples = samples_digest(self.train, self.test)
        return {
            "data": self.content,
            "samples": samples,
            "seed": int(self.seed),
            "fold": self.fold,
            "repeat": self.repeat,
        }


@dataclass(frozen=True, eq=False)
class SequenceSplit(Split):
    data: Sequences

    @property
    def content(self) -> str:
        return self.data.fingerprint

    @property
    def train_lengths(self) -> np.ndarray:
        return self.data.lengths[self.train]

    def frames(self, indices: np.ndarray) -> Tensor:
        """Linear RGB [N, T, 3, S, S] in [0, 1]."""
        return torch.from_numpy(self.data.raw(indices)).to(self.device).float().div_(WHITE)

    def lights(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(self.data.illuminants[indices]).float().to(self.device)

    def batches(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """Shorter sequences come first, so sorting `indices` by length, stably, gives the order they come in."""
        lengths = self.data.lengths[indices]
        size = max(1, PIXELS_PER_BATCH // (int(lengths.max()) * self.data.pixels[0, 0].size))
        return (indices[positions] for positions in equal_length_batches(lengths, size))


@dataclass(frozen=True, eq=False)
class DigitSplit(Split):
    images: np.ndarray  # uint8 [N, 28, 28]
    labels: np.ndarray
    digest: str

    @property
    def content(self) -> str:
        return self.digest

    def tensors(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """Images [N, 1, 28, 28] in [0, 1], and their classes."""
        images = torch.from_numpy(self.images[indices]).to(self.device).float().div_(255).unsqueeze(1)
        return images, torch.from_numpy(self.labels[indices]).to(self.device)
