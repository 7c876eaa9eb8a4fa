"""Which values of an input form each removable part, and what takes a part's place."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import each_tensor, largest, of_samples
from faithfulness_tests.data.samples import KEPT, Samples
from faithfulness_tests.problems import NotApplicable

OVER_A_GRID = 0  # in place of an axis
BlindMap = Callable[["Cut"], Tensor]  # a weight per place, made without the model


class Features:
    """A way to cut inputs. A *place* is what a map gives one weight, such as a pixel or a token."""

    removals: tuple[str, ...] = ("mean", "blur")  # the ways to remove one
    blind_maps: Mapping[str, BlindMap] = {}
    averages = False  # whether a feature has the mean of its places' weights, and not their sum
    are_alike = True  # whether one sample's map can be laid over another

    def along(self, axis: int) -> Features:
        """For a mask that lies along that axis of the input, or over a grid."""
        return self

    def axis(self, inputs: Any) -> int:
        """Along which an explainer's map lies."""
        return OVER_A_GRID if self.values(inputs).ndim == 4 else 1

    def values(self, inputs: Any) -> Tensor:
        """The tensor that is cut. Any other input is held fixed."""
        return largest(inputs)

    def with_values(self, inputs: Any, values: Tensor) -> Any:
        own = self.values(inputs)
        return each_tensor(lambda tensor: values if tensor is own else tensor, inputs)

    def ids(self, cut: Cut) -> Tensor:
        """Each place's feature, or KEPT. It broadcasts to the sample's values."""
        raise NotImplementedError

    def filling(self, cut: Cut, how: str) -> Tensor:
        """It broadcasts to the sample's values."""
        raise NotImplementedError

    def without(self, cut: Cut, places: list[Tensor], how: str) -> list[Any]:
        """The sample's inputs, with each of these sets of places removed."""
        if not cut.values.is_floating_point():
            raise NotApplicable("Deletion can't tell what a removed token becomes. Give Task(remove=...).")
        filling = self.filling(cut, how)
        return [self.with_values(cut.inputs, torch.where(each, filling, cut.values)) for each in places]

    def cut(self, samples: Samples, indices: Any, inputs: Any) -> list[Cut]:
        """Each sample of a batch. Inputs that aren't the data's own have None for their indices."""
        numbered = enumerate([None] * len(self.values(inputs)) if indices is None else indices)
        return [Cut(self, samples, index, of_samples(inputs, slice(row, row + 1))) for row, index in numbered]


@dataclass(frozen=True)
class Cut:
    """One sample, as a batch, and its features."""

    features: Features
    samples: Samples
    index: Any
    inputs: Any

    @property
    def values(self) -> Tensor:
        """Without the batch's axis."""
        return self.features.values(self.inputs)[0]

    @cached_property
    def ids(self) -> Tensor:
        return self.features.ids(self)

    @cached_property
    def count(self) -> int:
        return int(self.ids.max()) + 1

    def pooled(self, weights: Tensor, flat_as_zero: bool = True) -> np.ndarray:
        """From a weight per place. Patches may differ by a row of pixels, which must not count as saliency."""
        ids, values = self.ids.flatten().numpy(), weights.detach().cpu().double().flatten().numpy()
        ids, values = ids[ids != KEPT], values[ids != KEPT]
        if not len(values) or (flat_as_zero and np.ptp(values) <= 1e-6 * np.abs(values).max()):
            return np.zeros(self.count)  # a flat map marks no word, however many tokens that has
        sums = np.bincount(ids, values)
        return sums / np.bincount(ids) if self.features.averages else sums

    def spread(self, values: np.ndarray) -> Tensor:
        """The reverse of `pooled`: a weight per place, like `ids`."""
        if not self.features.averages:
            values = values / np.bincount(self.ids[self.ids != KEPT].numpy(), minlength=len(values))
        return torch.from_numpy(np.append(values, 0.0))[self.ids]  # KEPT reads the last

    def places(self, chosen: np.ndarray) -> Tensor:
        """Those of some features. Bool, like `ids` as a batch."""
        marks = torch.zeros(self.count + 1, dtype=torch.bool)  # KEPT reads the last
        marks[torch.from_numpy(chosen.copy())] = True
        return marks[self.ids][None].to(self.values.device)

    def key_without(self, chosen: np.ndarray) -> int:
        """Names one removal, in whatever order its features were chosen."""
        numbers = np.array([self.index, *np.sort(chosen)], dtype=np.int64)
        return int.from_bytes(hashlib.blake2b(numbers.tobytes(), digest_size=8).digest(), signed=True)
