"""The features of the inputs that a dict or a tuple names. The other inputs are held fixed."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import repeated
from faithfulness_tests.data.samples import KEPT, Samples
from faithfulness_tests.features.features import BlindMap, Cut, Features, View
from faithfulness_tests.problems import RECIPES, BadInput

ONE_INPUT = "To judge it, name only that input."
ALL_INPUTS = -1  # in place of an axis


def as_features(given: Any) -> Features:
    """Reads a task's `features`, which are of one kind, or a dict or tuple with a kind for each input."""
    if isinstance(given, Features):
        return given
    named: Iterable[tuple[Any, Any]] = ()
    if isinstance(given, Mapping):
        named = given.items()
    elif isinstance(given, tuple | list):
        named = enumerate(given)
    parts = {key: copy.copy(part) for key, part in named if part is not None}
    if not parts or not all(isinstance(part, Features) for part in parts.values()):
        raise BadInput(
            f"The task's `features` is {given!r}. Write one such as features=Patches(7, 7), or a dict or tuple of "
            f"those, like the inputs. See {RECIPES}."
        )
    for key, part in parts.items():
        part.key = key
    features = list(parts.values())
    return Several(features) if len(features) > 1 else features[0]


class Several(Features):
    """Its values are those of all parts, end to end. A feature has the sum of its values' weights."""

    def __init__(self, parts: list[Features]) -> None:
        self.parts = parts
        self.removals = tuple(dict.fromkeys(way for part in parts for way in part.removals))

    @property
    def takes_missing_values(self) -> bool:  # type: ignore[override]
        return any(part.takes_missing_values for part in self.parts)

    def described(self, cut: Cut) -> str:
        descriptions = []
        for part_cut in self.parts_of(cut):
            part = part_cut.features
            descriptions.append(f"{part.described(part_cut)} of {part.key!r}")
        return ", and ".join(descriptions)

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
        old_values = [part.values(inputs) for part in self.parts]
        new_values = values.split([old[0].numel() for old in old_values], 1)
        for part, old, new in zip(self.parts, old_values, new_values, strict=True):
            inputs = part.with_values(inputs, new.reshape(-1, *old.shape[1:]).to(old.dtype))
        return inputs

    def why_no_gradient(self, inputs: Any) -> str | None:
        whole = [part.key for part in self.parts if not part.values(inputs).is_floating_point()]
        return f"The input {whole[0]!r} holds whole numbers, which have no gradient." if whole else None

    def blind_maps(self, samples: Samples) -> Mapping[str, BlindMap]:
        """Each map ranks one input's features, and puts them before those of all other inputs."""

        def first(number: int, blind_map: BlindMap, cut: Cut) -> Tensor:
            part_cuts = self.parts_of(cut)
            values = [np.zeros(part_cut.count) for part_cut in part_cuts]
            ranked_cut = part_cuts[number]
            weights = ranked_cut.pooled(blind_map(ranked_cut))
            values[number] = 1 + (weights - weights.min()) / (np.ptp(weights) or 1)
            return cut.spread(np.concatenate(values))

        maps: dict[str, BlindMap] = {}
        for number, part in enumerate(self.parts):
            for name, blind_map in part.blind_maps(samples).items():
                maps[f"{name} of {part.key!r}"] = partial(first, number, blind_map)
        return maps

    def ids(self, cut: Cut) -> Tensor:
        """Each part's features are numbered on from those of the part before it."""
        ids_of_parts = []
        first_id = 0
        for part_cut in self.parts_of(cut):
            shifted = part_cut.ids.where(part_cut.ids == KEPT, part_cut.ids + first_id)
            ids_of_parts.append(shifted.expand(part_cut.values.shape).flatten())
            first_id += part_cut.count
        return torch.cat(ids_of_parts)

    def other_removal(self, samples: Samples, how: str) -> str | None:
        """The first part that has one takes it. The others don't know that name, and keep their usual filling."""
        return next(filter(None, (part.other_removal(samples, how) for part in self.parts)), None)

    def ranges(self, cut: Cut) -> Tensor | None:
        ranges = []
        for part_cut in self.parts_of(cut):
            values = part_cut.values
            stated = part_cut.features.ranges(part_cut)
            ranges.append((values.max() - values.min() if stated is None else stated).expand(values.shape).flatten())
        return torch.cat(ranges)

    def remove(self, cut: Cut, keep: np.ndarray, how: str) -> list[Any]:
        part_cuts = self.parts_of(cut)
        ends = np.cumsum([part_cut.count for part_cut in part_cuts])
        inputs = repeated(cut.inputs, len(keep))
        for part_cut, part_keep in zip(part_cuts, np.split(keep, ends[:-1], axis=1), strict=True):
            part = part_cut.features
            [reduced] = part.remove(part_cut, part_keep, how)
            inputs = part.with_values(inputs, part.values(reduced))
        return [inputs]

    def per_place(self, cut: Cut, weights: Any) -> Tensor | None:
        """It also takes a dict or tuple of maps: one like the inputs, or one with a map for each that is cut."""
        if isinstance(weights, Tensor):
            return super().per_place(cut, weights)
        in_order = not isinstance(weights, Mapping) and len(weights) == len(self.parts)
        weights_of_parts = []
        for number, part_cut in enumerate(self.parts_of(cut)):
            part = part_cut.features
            given = weights[number] if in_order else part.among(weights)
            if given is None:
                return None
            places = part.per_place(part_cut, given)
            if places is None:
                return None
            # A place's weight is shared among its values, such as a pixel's channels.
            share = places.numel() / part_cut.values.numel()
            per_value = (places * share).expand(part_cut.values.shape)
            weights_of_parts.append(per_value.flatten().cpu())
        return torch.cat(weights_of_parts)

    def image(self, inputs: Any) -> Tensor | None:
        for part in self.parts:
            image = part.image(inputs)
            if image is not None:
                return image
        return None

    def views(self, cut: Cut, weights: Tensor, outline: Tensor | None = None) -> list[View]:
        """Only one part can lie over the picture."""
        part_cuts = self.parts_of(cut)
        views: list[View] = []
        for part_cut, part_weights in zip(part_cuts, self._split(part_cuts, weights.flatten()), strict=True):
            part = part_cut.features
            for view in part.views(part_cut, part_cut.gathered(part_weights), outline):
                is_second = view["form"] == "grid" and any(earlier["form"] == "grid" for earlier in views)
                views.append(view | {"input": str(part.key), "apart": is_second})
        return views

    def readable(self, cut: Cut, weights: Tensor) -> Any:
        """Each input that is cut has its own map, under its key."""
        part_cuts = self.parts_of(cut)
        maps = {}
        for part_cut, part_weights in zip(part_cuts, self._split(part_cuts, weights.flatten()), strict=True):
            part = part_cut.features
            maps[part.key] = part.readable(part_cut, part_cut.gathered(part_weights))
        return maps

    def parts_of(self, cut: Cut) -> list[Cut]:
        return [replace(cut, features=part) for part in self.parts]

    def _split(self, part_cuts: list[Cut], flat: Tensor) -> list[Tensor]:
        pieces = flat.split([part_cut.values.numel() for part_cut in part_cuts])
        return [piece.view(part_cut.values.shape) for piece, part_cut in zip(pieces, part_cuts, strict=True)]
