"""Which values of an input form each removable part, and what takes a part's place."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, candidates_in, each_tensor, largest, of_samples, repeated
from faithfulness_tests.data.pictures import is_image
from faithfulness_tests.data.samples import KEPT, Samples
from faithfulness_tests.problems import RECIPES, BadInput, NotApplicable

OVER_A_GRID = 0  # in place of an axis
ZERO = "zero"  # a way to remove that no study chooses: SHAP and LIME start from it
FINEST_MAP = 56  # cells along a side, in the report
BlindMap = Callable[["Cut"], Tensor]  # a weight per place, made without the model
View = dict[str, Any]  # a map as the report draws it: its `form`, its `values`, and whatever else that form needs


class Features:
    """A way to cut inputs. A *place* is what a map gives one weight, such as a pixel or a token."""

    noun = "part"
    removals: tuple[str, ...] = ("mean", "blur")  # the ways to remove one
    key: str | int | None = None  # of the input that is cut, in a dict or a tuple. None is the largest
    axes = 0  # the last so many are those of time or space
    averages = False  # whether a feature has the mean of its places' weights, and not their sum
    are_alike = True  # whether one sample's map can be laid over another
    are_few = False  # so that the report shows the removal of one, and not of a share
    can_be_blanked = True  # or a method that works by removal must have each removed as the task does
    removes_whole_numbers = False

    def described(self, cut: Cut) -> str:
        """Finishes "It is cut into …"."""
        raise NotImplementedError

    def why_unfit(self, values: Tensor) -> str | None:
        """For one sample's."""
        return None

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        """Before any work, for one sample, given as a batch."""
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
        """Those of the one input that a site's mask is about."""
        return self

    def along(self, axis: int) -> Features:
        """For a mask that lies along that axis of the input, or over a grid."""
        return self

    def axis(self, inputs: Any) -> int:
        """Along which an explainer's map lies."""
        return OVER_A_GRID if self.axes > 1 else 1

    def among(self, inputs: Any) -> Any:
        """The one that `key` names, or None."""
        named = dict(enumerate(inputs)) if isinstance(inputs, tuple | list) else inputs
        return named.get(self.key) if isinstance(named, Mapping) else None

    def values(self, inputs: Any) -> Tensor:
        """The tensor that is cut. Any other input is held fixed."""
        return largest(inputs) if self.key is None else inputs[self.key]

    def with_values(self, inputs: Any, values: Tensor) -> Any:
        own = self.values(inputs)
        return each_tensor(lambda tensor: values if tensor is own else tensor, inputs)

    def why_no_gradient(self, inputs: Any) -> str | None:
        return None

    def blank(self, cut: Cut) -> Tensor | None:
        """For tokens, those from which a method with a baseline starts."""
        return None

    def blanking(self, cut: Cut) -> str | None:
        """The way to remove that SHAP and LIME take. None is the study's."""
        return ZERO if cut.values.is_floating_point() else None

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        return {}

    def simple_maps(self) -> Mapping[str, BlindMap]:
        """Those that need the model's output, and no more of it. A ranking shows them as the ones to beat."""
        return {}

    def ids(self, cut: Cut) -> Tensor:
        """Each place's feature, or KEPT. It broadcasts to the sample's values."""
        raise NotImplementedError

    def count(self, cut: Cut) -> int:
        return int(cut.ids.max()) + 1

    def filling(self, cut: Cut, how: str) -> Tensor:
        """It broadcasts to the sample's values."""
        raise NotImplementedError

    def remove(self, cut: Cut, keep: np.ndarray, how: str) -> list[Any]:
        """The sample's inputs, once for each row of `keep` [passes, features]. They come as batches, in that order."""
        if not cut.values.is_floating_point() and not self.removes_whole_numbers:
            raise NotApplicable("Deletion can't tell what a removed token becomes. Give Task(remove=...).")
        filling = cut.values.new_zeros(()) if how == ZERO else self.filling(cut, how)
        values = torch.where(cut.places(~keep), filling, cut.values)
        return [self.with_values(repeated(cut.inputs, len(keep)), values)]

    def per_place(self, cut: Cut, weights: Any) -> Tensor | None:
        """Like `ids`, from one sample's map: of its values, its places or its features. None if it is none of those."""
        if not isinstance(weights, Tensor):
            return None
        if weights.shape == cut.values.shape:
            return cut.gathered(weights)
        if weights.squeeze().shape == cut.ids.squeeze().shape:
            return weights.reshape(cut.ids.shape)
        return cut.spread(weights.cpu().numpy()) if weights.shape == (cut.count,) else None

    def names(self, cut: Cut) -> list[str]:
        """Of each feature, if it has any that other samples share."""
        return []

    def image(self, inputs: Any) -> Tensor | None:
        """[C, H, W] or [frames, C, H, W], if one sample, given as a batch, can be shown so."""
        return sample if is_image(sample := self.values(inputs)[0]) else None

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        """Of a weight per place. `outline` marks the part of the output that is explained."""
        return [{"form": "places", "values": as_array(weights.flatten())}]

    def cut(self, samples: Samples, indices: Any, inputs: Any, axis: int = OVER_A_GRID) -> list[Cut]:
        """Each sample of a batch. Inputs that aren't the data's own have None for their indices."""
        numbered = enumerate([None] * len(self.values(inputs)) if indices is None else indices)
        return [Cut(self, samples, index, of_samples(inputs, slice(row, row + 1)), axis) for row, index in numbered]


@dataclass(frozen=True)
class Cut:
    """One sample, as a batch, and its features."""

    features: Features
    samples: Samples
    index: Any
    inputs: Any
    axis: int = OVER_A_GRID  # that the map lies along. One sample may be cut in several ways
    intact: Tensor | None = None  # the trained model's outputs, which set the target even if another is explained
    other_class: int | None = None  # whose effects are cached too, since they will be asked for

    @property
    def values(self) -> Tensor:
        """Without the batch's axis."""
        return self.features.values(self.inputs)[0]

    @cached_property
    def ids(self) -> Tensor:
        return self.features.ids(self)

    @cached_property
    def count(self) -> int:
        return self.features.count(self)

    def gathered(self, weights: Tensor) -> Tensor:
        """Like `ids`, from weights that broadcast to the values. They are summed over the rest, such as channels."""
        return weights.expand(torch.broadcast_shapes(weights.shape, self.ids.shape)).sum_to_size(self.ids.shape)

    def pooled(self, weights: Tensor, flat_as_zero: bool = True) -> np.ndarray:
        """From a weight per place. Patches may differ by a row of pixels, which must not count as saliency."""
        ids, values = self.ids.flatten().numpy(), weights.detach().cpu().double().flatten().numpy()
        ids, values = ids[ids != KEPT], values[ids != KEPT]
        if not len(values) or (flat_as_zero and np.ptp(values) <= 1e-6 * np.abs(values).max()):
            return np.zeros(self.count)  # a flat map marks no word, however many tokens that has
        sums = np.bincount(ids, values, self.count)
        return sums / np.bincount(ids) if self.features.averages else sums

    def spread(self, values: np.ndarray) -> Tensor:
        """The reverse of `pooled`: a weight per place, like `ids`."""
        if not self.features.averages:
            values = values / np.bincount(self.ids[self.ids != KEPT].numpy(), minlength=len(values)).clip(1)
        return torch.from_numpy(np.append(values, 0.0))[self.ids]  # KEPT reads the last

    def places(self, chosen: np.ndarray) -> Tensor:
        """From bool [rows, features] to bool [rows, *ids], on the device of the values."""
        marks = torch.from_numpy(np.pad(chosen, ((0, 0), (0, 1))))  # KEPT reads the last
        return marks.to(self.values.device)[:, self._ids_on_device]

    def all_places(self) -> Tensor:
        """Bool, like `ids` as a batch: the places that are in any feature."""
        return self._ids_on_device[None] != KEPT

    @cached_property
    def _ids_on_device(self) -> Tensor:
        return self.ids.to(self.values.device)


def has_tie(inputs: Any) -> bool:
    sizes = sorted(tensor.numel() for tensor in candidates_in(inputs))
    return len(sizes) > 1 and sizes[-1] == sizes[-2]


def suggested(inputs: Any) -> str:
    """Features for a batch's shapes, as a user would write them."""
    if isinstance(inputs, Mapping):
        named = [name for name, part in inputs.items() if any(part is each for each in candidates_in(inputs))]
        return "{" + ", ".join(f"{name!r}: {suggested(inputs[name])}" for name in named) + "}"
    if not isinstance(inputs, Tensor):
        return f"({', '.join(suggested(part) if isinstance(part, Tensor) else 'None' for part in inputs)})"
    sides = inputs.shape[1:]
    if len(sides) < 2:
        return "Columns()"
    if len(sides) == 2:
        return f"Patches({min(sides[1], 50)})" if sides[1] > sides[0] else "Items()"
    counts = [min(side, 7) for side in sides[-2:]] if len(sides) == 3 else [min(side, 4) for side in sides[-3:]]
    return f"Patches({', '.join(map(str, counts))})"
