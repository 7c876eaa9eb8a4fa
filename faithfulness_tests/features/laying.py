"""Laying a map or a mask that was made elsewhere over a sample's input."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.geometry import Original
from faithfulness_tests.data.inputs import describe
from faithfulness_tests.features.features import Cut
from faithfulness_tests.problems import BadInput

COARSE = 4  # a map with under a quarter of the input's sides may have any proportions
STRETCH = 1.1  # a finer map's proportions may differ from the input's by this factor


class Laid(NamedTuple):
    weights: Tensor  # one for each place
    was_over_the_file: bool = False


def laid_over(cut: Cut, given: Tensor, subject: str) -> Laid:
    """`given` lies over the input in any resolution, or over the image's file, or has a number for each feature.

    `subject` names it in an error.
    """
    weights = given
    was_over_the_file = False
    is_plain = weights.shape in (cut.values.shape, (cut.count,))
    spatial = None if is_plain else _channels_first(cut, weights)
    if spatial is not None:
        moved = _from_the_file(cut, spatial, subject)
        was_over_the_file = moved is not None
        weights = _fitted(cut, spatial if moved is None else moved, subject)
    per_place = cut.features.per_place(cut, weights)
    if per_place is None:
        per_place = cut.features.per_place(cut, weights.squeeze(0))  # it may have been saved as a batch
    if per_place is None:
        raise BadInput(
            f"{subject} has {describe(given)}. It must lie over the input, {list(cut.values.shape)}, or give each of "
            f"the {cut.count} features a number."
        )
    if not per_place.isfinite().all():
        raise BadInput(f"{subject} holds NaN or infinity.")
    return Laid(per_place.contiguous(), was_over_the_file)


def _channels_first(cut: Cut, weights: Tensor) -> Tensor | None:
    """Return it with the axes of time or space last, after the input's other axes or none. None if it has no such."""
    axes = cut.features.axes
    weights = weights.squeeze()
    if not axes or weights.ndim < axes:
        return None
    leading = [tuple(side for side in shape[:-axes] if side > 1) for shape in (cut.values.shape, cut.ids.shape)]
    for candidate in (weights, weights.movedim(-1, 0)):
        if tuple(candidate.shape[:-axes]) in [(), *leading]:
            return candidate
    return None


def _from_the_file(cut: Cut, weights: Tensor, subject: str) -> Tensor | None:
    """It lies over the file if it has that size, or has the file's proportions and not the input's."""
    sides = tuple(weights.shape[-2:])
    if cut.features.axes != 2 or sides == cut.values.shape[-2:]:
        return None
    original = Original.of(cut.samples, cut.index)
    if not original:
        return None
    has_its_proportions = _stretch(sides, original.size) <= STRETCH and _is_misshapen(sides, cut.values.shape[-2:])
    if sides != original.size and not has_its_proportions:
        return None
    moved = original.moved(weights.reshape(-1, *sides))
    if moved is None:
        raise BadInput(
            f"{subject} lies over the whole image, {original.size[0]}×{original.size[1]}, and the suite can't follow "
            "how the transform moves that. Crop and resize it as the image is, so that it lies over the model's input."
        )
    return moved.reshape(*weights.shape[:-2], *moved.shape[-2:])


def _fitted(cut: Cut, weights: Tensor, subject: str) -> Tensor:
    """Bring it to the input's sides. One that lay over a whole photo would lie wrongly over a crop of it."""
    axes = cut.features.axes
    sides = weights.shape[-axes:]
    wanted = cut.values.shape[-axes:]
    is_coarser = all(side <= whole for side, whole in zip(sides, wanted, strict=True))
    if _is_misshapen(sides, wanted) and (axes == 2 or not is_coarser):  # a network may pool a volume's depth less
        raise BadInput(
            f"{subject} has {describe(weights)}, and the model's input is {'×'.join(map(str, wanted))}. Crop and "
            "resize it as the image is."
        )
    if is_coarser and weights.ndim == axes:
        return weights
    resized = F.interpolate(weights.reshape(1, -1, *sides), wanted, mode="area")
    return resized.reshape(cut.values.shape if resized.numel() == cut.values.numel() else (-1, *wanted))


def _stretch(sides: tuple[int, ...], other: tuple[int, ...]) -> float:
    scales = torch.tensor(sides) / torch.tensor(other)
    return float(scales.max() / scales.min())


def _is_misshapen(sides: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    is_coarse = all(side <= whole / COARSE for side, whole in zip(sides, wanted, strict=True))
    return not is_coarse and _stretch(sides, wanted) > STRETCH
