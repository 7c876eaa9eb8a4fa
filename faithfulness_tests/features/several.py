"""The features of the inputs that a dict or a tuple names. The other inputs are held fixed."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import repeated
from faithfulness_tests.data.samples import KEPT, Samples
from faithfulness_tests.features.features import ZERO, BlindMap, Cut, Features, View
from faithfulness_tests.problems import RECIPES, BadInput

ONE_INPUT = "To judge it, name only that input."
ALL_INPUTS = -1  # in place of an axis


def as_features(given: Any) -> Features:
    """From a task's `features`."""
    if isinstance(given, Features):
        return given
    named = given.items() if isinstance(given, Mapping) else enumerate(given) if isinstance(given, tuple | list) else ()
    parts = {key: copy.copy(part) for key, part in named if part is not None}
    if not parts or not all(isinstance(part, Features) for part in parts.values()):
        raise BadInput(
            f"The task's `features` is {given!r}. Write one such as features=Patches(7, 7), or a dict or tuple of "
            f"those, like the inputs. See {RECIPES}."
        )
    for key, part in parts.items():
        part.key = key
    return Several(list(parts.values())) if len(parts) > 1 else next(iter(parts.values()))


class Several(Features):
    """Its values are those of all parts, end to end. A feature has the sum of its values' weights."""

    def __init__(self, parts: list[Features]) -> None:
        self.parts = parts
        self.removals = tuple(dict.fromkeys(way for part in parts for way in part.removals))

    def described(self, cut: Cut) -> str:
        return ", and ".join(f"{own.features.described(own)} of {own.features.key!r}" for own in self._cuts(cut))

    def require_fit(self, samples: Samples, index: int, inputs: Any) -> None:
        for part in self.parts:
            part.require_fit(samples, index, inputs)

    @property
    def main(self) -> Features:
        return self.parts[0]

    def along(self, axis: int) -> Features:
        return self if axis == ALL_INPUTS else self.main

    def axis(self, inputs: Any) -> int:
        return ALL_INPUTS

    def values(self, inputs: Any) -> Tensor:
        return torch.cat([part.values(inputs).flatten(1) for part in self.parts], 1)

    def with_values(self, inputs: Any, values: Tensor) -> Any:
        owns = [part.values(inputs) for part in self.parts]
        for part, own, new in zip(self.parts, owns, values.split([own[0].numel() for own in owns], 1), strict=True):
            inputs = part.with_values(inputs, new.reshape(-1, *own.shape[1:]).to(own.dtype))
        return inputs

    def why_no_gradient(self, inputs: Any) -> str | None:
        whole = [part.key for part in self.parts if not part.values(inputs).is_floating_point()]
        return f"The input {whole[0]!r} holds whole numbers, which have no gradient." if whole else None

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        """Each ranks one input's features, before all others."""

        def first(number: int, blind_map: BlindMap, cut: Cut) -> Tensor:
            owns = self._cuts(cut)
            values = [np.zeros(own.count) for own in owns]
            found = owns[number].pooled(blind_map(owns[number]))
            values[number] = 1 + (found - found.min()) / (np.ptp(found) or 1)
            return cut.spread(np.concatenate(values))

        return {
            f"{name} of {part.key!r}": partial(first, number, blind_map)
            for number, part in enumerate(self.parts)
            for name, blind_map in part.blind_maps(samples).items()
        }

    def ids(self, cut: Cut) -> Tensor:
        owns = self._cuts(cut)
        firsts = np.cumsum([0, *(own.count for own in owns)]).tolist()
        shifted = [own.ids.where(own.ids == KEPT, own.ids + first) for own, first in zip(owns, firsts, strict=False)]
        return torch.cat([ids.expand(own.values.shape).flatten() for ids, own in zip(shifted, owns, strict=True)])

    def blanking(self, cut: Cut) -> str | None:
        return None if self.why_no_gradient(cut.inputs) else ZERO

    def remove(self, cut: Cut, keep: np.ndarray, how: str) -> list[Any]:
        part_cuts = self._cuts(cut)
        ends = np.cumsum([part_cut.count for part_cut in part_cuts])
        inputs = repeated(cut.inputs, len(keep))
        for part_cut, part_keep in zip(part_cuts, np.split(keep, ends[:-1], axis=1), strict=True):
            part = part_cut.features
            [reduced] = part.remove(part_cut, part_keep, how)
            inputs = part.with_values(inputs, part.values(reduced))
        return [inputs]

    def per_place(self, cut: Cut, weights: Any) -> Tensor | None:
        """Also of a dict or tuple of maps: like the inputs, or with one for each that is cut."""
        if isinstance(weights, Tensor):
            return super().per_place(cut, weights)
        in_order = not isinstance(weights, Mapping) and len(weights) == len(self.parts)
        found = []
        for number, own in enumerate(self._cuts(cut)):
            given = own.features.among(weights) if not in_order else weights[number]
            if given is None or (places := own.features.per_place(own, given)) is None:
                return None
            found.append((places * (places.numel() / own.values.numel())).expand(own.values.shape).flatten().cpu())
        return torch.cat(found)

    def image(self, inputs: Any) -> Tensor | None:
        return next((image for part in self.parts if (image := part.image(inputs)) is not None), None)

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        """Only one part can lie over the picture."""
        owns, views = self._cuts(cut), list[View]()
        for own, part in zip(owns, self._split(owns, weights.flatten()), strict=True):
            for view in own.features.views(own, own.gathered(part), outline):
                is_second = view["form"] == "grid" and any(each["form"] == "grid" for each in views)
                views.append(view | {"input": str(own.features.key), "apart": is_second})
        return views

    def _cuts(self, cut: Cut) -> list[Cut]:
        return [replace(cut, features=part) for part in self.parts]

    def _split(self, owns: list[Cut], flat: Tensor) -> list[Tensor]:
        parts = flat.split([own.values.numel() for own in owns])
        return [part.view(own.values.shape) for part, own in zip(parts, owns, strict=True)]
