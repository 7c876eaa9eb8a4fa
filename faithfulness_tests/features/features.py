"""Which values of an input form each removable part, and what takes a part's place."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import (
    as_array,
    as_one_batch,
    candidates_in,
    each_tensor,
    largest,
    of_samples,
    repeated,
)
from faithfulness_tests.data.pictures import is_image
from faithfulness_tests.data.samples import KEPT, Samples
from faithfulness_tests.problems import RECIPES, BadInput, NotApplicable

OVER_A_GRID = 0  # in place of an axis
ZERO = "zero"  # a way to remove that no study chooses: only a task that follows its paper starts from it
FINEST_MAP = 56  # cells along a side, in the report
BlindMap = Callable[["Cut"], Tensor]  # a weight per place, made without the model
View = dict[str, Any]  # a map as the report draws it: its `form`, its `values`, and whatever else that form needs


class Features:
    """Says how inputs are cut. A *place* is what a map gives one weight, such as a pixel or a token."""

    noun = "part"
    removals: tuple[str, ...] = ("mean", "blur")  # the ways to remove one
    key: str | int | None = None  # of the input that is cut, in a dict or a tuple. None is the largest
    axes = 0  # the last so many are those of time or space
    averages = False  # whether a feature has the mean of its places' weights, and not their sum
    are_alike = True  # whether one sample's map can be laid over another
    are_few = False  # so that the report shows the removal of one, and not of a share
    are_shown_whole = False  # so that the report needs only a number per feature, and not one per place
    takes_missing_values = False  # as NaN
    removes_whole_numbers = False

    def described(self, cut: Cut) -> str:
        """Finishes "It is cut into …"."""
        raise NotImplementedError

    def why_unfit(self, values: Tensor) -> str | None:
        """Says why one sample's values can't be cut this way. It returns None if they can."""
        return None

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        """Raises before any work if this sample, given as a batch, can't be cut."""
        if self.key is not None and not isinstance(self.among(inputs), Tensor):
            why: str | None = f"`features` names the input {self.key!r}, which is no tensor of theirs"
        elif self.key is None and has_tie(inputs):
            why = "`features` doesn't say which of them it cuts"
        else:
            why = self.why_unfit(self.values(inputs)[0])
        if why:
            shapes = each_tensor(lambda tensor: list(tensor.shape[1:]), inputs)
            raise BadInput(
                f"A sample's inputs have the shape {shapes}, and {why}. Write features={suggested(inputs)}, or see "
                f"{RECIPES}."
            )

    @property
    def main(self) -> Features:
        """These are the features of the one input that a site's mask is about."""
        return self

    def along(self, axis: int) -> Features:
        """Returns the features for a mask that lies along that axis of the input, or over a grid."""
        return self

    def axis(self, inputs: Any) -> int:
        """Returns the axis along which an explainer's map lies."""
        return OVER_A_GRID if self.axes > 1 else 1

    def among(self, inputs: Any) -> Any:
        """Returns the input that `key` names, or None."""
        named = dict(enumerate(inputs)) if isinstance(inputs, tuple | list) else inputs
        return named.get(self.key) if isinstance(named, Mapping) else None

    def values(self, inputs: Any) -> Tensor:
        """Returns the tensor that is cut. Any other input is held fixed."""
        return largest(inputs) if self.key is None else inputs[self.key]

    def with_values(self, inputs: Any, values: Tensor) -> Any:
        replaced = self.values(inputs)
        return each_tensor(lambda tensor: values if tensor is replaced else tensor, inputs)

    def why_no_gradient(self, inputs: Any) -> str | None:
        return None

    def blank(self, cut: Cut, how: str) -> Tensor | None:
        """Returns the values with every feature removed, as a batch. A method with a baseline starts from them."""
        if not cut.values.is_floating_point() and not self.removes_whole_numbers:
            return None
        [inputs] = self.remove(cut, np.zeros((1, cut.count), dtype=bool), how)
        return self.values(inputs)

    def blanking(self, cut: Cut) -> str | None:
        """Names another way to remove, if the study's could leave nothing to run once every feature is gone."""
        return None

    def ranges(self, cut: Cut) -> Tensor | None:
        """Says how widely each value varies, if the sample's own range doesn't. It broadcasts to the values."""
        return None

    def other_removal(self, samples: Samples, how: str) -> str | None:
        """Name a second way to remove, which shows whether a result hangs on the first. None if there is none."""
        return None

    def can_be_emptied(self, samples: Samples, how: str) -> bool:
        """Tell whether anything is left to run once every feature is removed."""
        return True

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        return {}

    def simple_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        """Returns the maps that need the model's output, and no more of it. A ranking shows them as those to beat."""
        return {}

    def ids(self, cut: Cut) -> Tensor:
        """Returns each place's feature, or KEPT. The result broadcasts to the sample's values."""
        raise NotImplementedError

    def count(self, cut: Cut) -> int:
        return int(cut.ids.max()) + 1

    def filling(self, cut: Cut, how: str) -> Tensor:
        """Returns what takes a removed feature's place. The result broadcasts to the sample's values."""
        raise NotImplementedError

    def remove(self, cut: Cut, keep: np.ndarray, how: str) -> list[Any]:
        """Returns the sample's inputs once for each row of `keep` [passes, features], as batches in that order."""
        if not cut.values.is_floating_point() and not self.removes_whole_numbers:
            raise NotApplicable("Deletion can't tell what a removed token becomes. Give Task(remove=...).")
        filling = cut.values.new_zeros(()) if how == ZERO else self.filling(cut, how)
        values = torch.where(cut.places(~keep), filling, cut.values)
        return [self.with_values(repeated(cut.inputs, len(keep)), values)]

    def per_place(self, cut: Cut, weights: Any) -> Tensor | None:
        """Turns one sample's map into a weight per place, shaped like `ids`.

        The map may weigh the sample's values, its places or its features. Any other gives None.
        """
        if not isinstance(weights, Tensor):
            return None
        if weights.shape == cut.values.shape:
            return cut.gathered(weights)
        if weights.squeeze().shape == cut.ids.squeeze().shape:
            return weights.reshape(cut.ids.shape)
        if weights.shape == (cut.count,):
            return cut.spread(weights.cpu().numpy())
        return None

    def names(self, cut: Cut) -> list[str]:
        """Lists each feature's name, if the features have names that other samples share."""
        return []

    def named(self, cut: Cut, names: Collection[str]) -> np.ndarray:
        """Marks the features that hold a column or word of one of those names."""
        return np.zeros(cut.count, dtype=bool)

    def parts_of(self, cut: Cut) -> list[Cut]:
        """Returns a cut for each of the inputs that are cut."""
        return [cut]

    def image(self, inputs: Any) -> Tensor | None:
        """Returns one sample, given as a batch, as [C, H, W] or [frames, C, H, W], if it can be shown so."""
        sample = self.values(inputs)[0]
        return sample if is_image(sample) else None

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        """Prepares a weight per place for the report. `outline` marks the part of the output that is explained."""
        return [{"form": "places", "values": as_array(weights.flatten())}]

    def labels(self, cut: Cut) -> list[str]:
        """Lists each feature as a reader knows it in this sample. The list is empty if they are only places."""
        return self.names(cut)

    def readable(self, cut: Cut, weights: Tensor) -> Any:
        """Turns a weight per place into a Series if the features have labels, and else into an array."""
        import pandas as pd

        if labels := self.labels(cut):
            return pd.Series(cut.pooled(weights, flat_as_zero=False), labels)
        return as_array(weights.squeeze())

    def cut(self, samples: Samples, indices: Any, inputs: Any, axis: int = OVER_A_GRID) -> list[Cut]:
        """Cuts each sample of a batch. Inputs that aren't the data's own have None for their indices."""
        if indices is None:
            indices = [None] * len(self.values(inputs))
        cuts = []
        for row, index in enumerate(indices):
            sample = of_samples(inputs, slice(row, row + 1))
            cuts.append(Cut(self, samples, index, sample, axis))
        return cuts


@dataclass(frozen=True)
class Cut:
    """Holds one sample, as a batch, together with its features."""

    features: Features
    samples: Samples
    index: Any
    inputs: Any
    axis: int = OVER_A_GRID  # that the map lies along. One sample may be cut in several ways
    intact: Tensor | None = None  # the trained model's outputs, which set the target even if another is explained
    other_class: int | None = None  # whose effects are cached too, since they will be asked for

    @property
    def values(self) -> Tensor:
        """This is the tensor that is cut, without the batch's axis."""
        return self.features.values(self.inputs)[0]

    @cached_property
    def ids(self) -> Tensor:
        return self.features.ids(self)

    @cached_property
    def count(self) -> int:
        return self.features.count(self)

    def gathered(self, weights: Tensor) -> Tensor:
        """Sums weights that broadcast to the values, as over channels, into one per place, shaped like `ids`."""
        shape = torch.broadcast_shapes(weights.shape, self.ids.shape)
        return weights.expand(shape).sum_to_size(self.ids.shape)

    def pooled(self, weights: Tensor, flat_as_zero: bool = True) -> np.ndarray:
        """Turns a weight per place into one per feature.

        Patches may differ by a row of pixels, which must not count as saliency.
        """
        ids = self.ids.flatten().numpy()
        values = weights.detach().cpu().double().flatten().numpy()
        in_a_feature = ids != KEPT
        ids = ids[in_a_feature]
        values = values[in_a_feature]
        if not len(values) or (flat_as_zero and np.ptp(values) <= 1e-6 * np.abs(values).max()):
            return np.zeros(self.count)  # a flat map marks no word, however many tokens that has
        sums = np.bincount(ids, values, self.count)
        return sums / np.bincount(ids) if self.features.averages else sums

    def spread(self, values: np.ndarray) -> Tensor:
        """Turns a weight per feature into one per place, shaped like `ids`. It is the reverse of `pooled`."""
        if not self.features.averages:
            place_counts = np.bincount(self.ids[self.ids != KEPT].numpy(), minlength=len(values))
            values = values / place_counts.clip(1)
        return torch.from_numpy(np.append(values, 0.0))[self.ids]  # KEPT reads the last

    def places(self, chosen: np.ndarray) -> Tensor:
        """Turns bool [rows, features] into bool [rows, *ids], on the device of the values."""
        marks = torch.from_numpy(np.pad(chosen, ((0, 0), (1, 0))))  # KEPT reads the first
        ids = (self._ids_on_device.flatten() - KEPT).expand(len(marks), -1)
        return marks.to(ids.device).gather(1, ids).view(len(marks), *self.ids.shape)  # far faster than indexing

    def all_places(self) -> Tensor:
        """Marks the places that are in any feature. The result is bool, and shaped like `ids` as a batch."""
        return self._ids_on_device[None] != KEPT

    @cached_property
    def _ids_on_device(self) -> Tensor:
        return self.ids.to(self.values.device)


def inputs_of(cuts: Sequence[Cut]) -> Any:
    """Join the inputs of samples of one shape into a batch."""
    return as_one_batch([cut.inputs for cut in cuts])


def has_tie(inputs: Any) -> bool:
    sizes = sorted(tensor.numel() for tensor in candidates_in(inputs))
    return len(sizes) > 1 and sizes[-1] == sizes[-2]


def suggested(inputs: Any) -> str:
    """Suggests features for a batch's shapes, as a user would write them."""
    if isinstance(inputs, Mapping):
        candidates = candidates_in(inputs)
        entries = []
        for name, part in inputs.items():
            if any(part is candidate for candidate in candidates):
                entries.append(f"{name!r}: {suggested(part)}")
        return "{" + ", ".join(entries) + "}"
    if not isinstance(inputs, Tensor):
        entries = [suggested(part) if isinstance(part, Tensor) else "None" for part in inputs]
        return f"({', '.join(entries)})"
    sides = inputs.shape[1:]
    if len(sides) < 2:
        return "Columns()"
    if len(sides) == 2:
        return f"Patches({min(sides[1], 50)})" if sides[1] > sides[0] else "Items()"
    counts = [min(side, 7) for side in sides[-2:]] if len(sides) == 3 else [min(side, 4) for side in sides[-3:]]
    return f"Patches({', '.join(map(str, counts))})"
