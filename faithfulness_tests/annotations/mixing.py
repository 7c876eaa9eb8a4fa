"""The inputs that are made of a pair of samples. Inputs of two sizes are aligned at their starts."""

from collections.abc import Callable
from typing import Any

import torch
from scipy.ndimage import distance_transform_edt, maximum_filter
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.annotations.marking import Marked, in_features
from faithfulness_tests.features.features import Cut

MARGIN = 0.02  # of a side. An object's soft edge reaches past its mask, and would show its outline

Filling = Callable[[Cut], Tensor | None]  # from an input to its values with every feature removed, as a batch


class Mixer:
    """In each method, `marked` is the sample whose input is made, and `partner` the other of its pair."""

    def __init__(self, filling: Filling) -> None:
        self.filling = filling

    def misfit(self, marked: Marked, partner: Marked) -> float:
        """Count the places that only one of the two marks. It is infinite if either marks one that the other lacks."""
        count = 0
        for first, second in ((marked, partner), (partner, marked)):
            for part, ours, theirs in zip(first.parts, first.places, second.places, strict=True):
                moved = fitted(theirs, ours) & in_features(part)
                if moved.count_nonzero() < theirs.count_nonzero():
                    return torch.inf
                count += int((moved & ~ours).count_nonzero())
        return count

    def left(self, marked: Marked, partner: Marked) -> float:
        """Return the share of what lies outside the sample's marks that the pair's hole leaves."""
        outside = 0
        left = 0
        for part, places, hole in zip(marked.parts, marked.places, _holes(marked, partner), strict=True):
            outside += int((in_features(part) & ~places).count_nonzero())
            left += int((in_features(part) & ~hole).count_nonzero())
        return left / outside if outside else 0.0

    def hidden(self, marked: Marked, partner: Marked) -> Any:
        """Both of a pair lose what either marks, and get one filling. So the hole can't tell them apart."""
        values = []
        for part, other, hole in zip(marked.parts, partner.parts, _holes(marked, partner), strict=True):
            ours = self._filled(part)
            theirs = fitted(self._filled(other), ours)
            shared = (ours + theirs) / 2 if ours.is_floating_point() else torch.minimum(ours, theirs)
            values.append(_where(hole, shared, part.values))
        return _inputs(marked, values)

    def transplanted(self, marked: Marked, partner: Marked) -> Any:
        """Keep the sample's marked places, and take all else from the partner, also the inputs that aren't cut.

        In a picture, the partner's own ground closes over its marks. So neither their outline is left, nor anything
        that lay beside the sample's marks.
        """
        values = []
        for part, other, ours, theirs in zip(marked.parts, partner.parts, marked.places, partner.places, strict=True):
            kept = fitted(ours, theirs)
            ground = other.values
            known = ~_widened(other, theirs)
            if other.features.axes > 1 and known.any():
                ground = _spread(ground, known, other.features.axes)
            else:
                kept = kept | theirs
            values.append(_where(kept, fitted(part.values, ground), ground))
        return _inputs(partner, values)

    def overwritten(self, marked: Marked, partner: Marked) -> Any:
        """Give the sample's marked places the partner's marked content, and nothing else of the partner."""
        values = []
        pairs = zip(marked.parts, partner.parts, marked.places, partner.places, strict=True)
        for part, other, ours, theirs in pairs:
            offered = fitted(theirs, ours)
            content = fitted(other.values, part.values)
            axes = part.features.axes
            if not (ours & ~offered).any():
                replacement = content
            elif axes and offered.any():
                replacement = _spread(content, offered, axes)
            elif axes and not ours.all():
                replacement = _spread(part.values, ~ours, axes)
            else:
                replacement = _where(offered, content, self._filled(part))
            values.append(_where(ours, replacement, part.values))
        return _inputs(marked, values)

    def _filled(self, part: Cut) -> Tensor:
        """Tokens that nothing is known to replace stay. Both of a pair then get the lower, which tells neither."""
        filled = self.filling(part)
        return part.values if filled is None else filled[0]


def fitted(values: Tensor, like: Tensor) -> Tensor:
    """Crop the values, or pad them with zeros, at the end of each axis."""
    if values.shape == like.shape:
        return values
    padding: list[int] = []
    for side, wanted in zip(reversed(values.shape), reversed(like.shape), strict=True):
        padding += [0, wanted - side]
    return F.pad(values, padding)


def _holes(marked: Marked, partner: Marked) -> list[Tensor]:
    pairs = zip(marked.parts, marked.places, partner.places, strict=True)
    return [_widened(part, ours | fitted(theirs, ours)) for part, ours, theirs in pairs]


def _widened(part: Cut, places: Tensor) -> Tensor:
    axes = list(range(places.ndim - part.features.axes, places.ndim))
    if not axes:
        return places
    sizes = [2 * max(1, round(MARGIN * places.shape[axis])) + 1 for axis in axes]
    return torch.from_numpy(maximum_filter(places.numpy(), sizes, axes=axes))


def _where(places: Tensor, there: Tensor, elsewhere: Tensor) -> Tensor:
    return torch.where(places.to(elsewhere.device), there, elsewhere)


def _inputs(marked: Marked, values: list[Tensor]) -> Any:
    inputs = marked.cut.inputs
    for part, part_values in zip(marked.parts, values, strict=True):
        inputs = part.features.with_values(inputs, part_values[None])
    return inputs


def _spread(values: Tensor, known: Tensor, axes: int) -> Tensor:
    """Give each place the nearest known one's value. A flat filling would show the outline of what isn't known."""
    steps = [1e6] * (known.ndim - axes) + [1.0] * axes  # another channel is never the nearest
    nearest = distance_transform_edt(~known.numpy(), steps, return_distances=False, return_indices=True)
    return values[tuple(torch.from_numpy(nearest).long().to(values.device))]
