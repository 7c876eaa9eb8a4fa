"""Laying one sample's annotation over its input."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.annotations.mask_files import read_mask
from faithfulness_tests.annotations.spans import features_within
from faithfulness_tests.data.geometry import Original
from faithfulness_tests.data.inputs import describe
from faithfulness_tests.data.marked_columns import Extents
from faithfulness_tests.data.samples import KEPT
from faithfulness_tests.features.columns import Columns
from faithfulness_tests.features.features import Cut
from faithfulness_tests.features.patches import Patches
from faithfulness_tests.features.words import Words
from faithfulness_tests.problems import BadInput

OVERHANG = 0.02  # of a side: how far a box may reach past the edge
MOST_CHANNELS = 4


class Marked(NamedTuple):
    """It holds one sample, and what is marked in each of the inputs that are cut."""

    cut: Cut
    places: list[Tensor]  # bool, on the CPU, and shaped like that input's values

    @property
    def parts(self) -> list[Cut]:
        return self.cut.features.parts_of(self.cut)

    @property
    def is_empty(self) -> bool:
        return not any(places.any() for places in self.places)

    @property
    def is_full(self) -> bool:
        return all(places.equal(in_features(part)) for part, places in zip(self.parts, self.places, strict=True))

    def covered(self) -> np.ndarray:
        """Return the share of each feature that is marked."""
        shares = []
        for part, places in zip(self.parts, self.places, strict=True):
            marked = part.pooled(part.gathered(places.double()), flat_as_zero=False)
            whole = part.pooled(part.gathered(torch.ones(places.shape)), flat_as_zero=False)
            shares.append(marked / whole)
        return np.concatenate(shares)


def in_features(cut: Cut) -> Tensor:
    """Mark the values that are neither padding nor special tokens."""
    return (cut.ids != KEPT).expand(cut.values.shape)


def marked_by(cut: Cut, entry: Any, subject: str) -> Marked:
    """`subject` names the entry in an error. Of several inputs, it marks the first unless it is a dict, or names."""
    parts = cut.features.parts_of(cut)
    keys = [part.features.key for part in parts]
    if isinstance(entry, Mapping):
        if not set(entry) <= set(keys):
            raise BadInput(f"{subject} has the keys {list(entry)}, and the inputs that are cut have {keys}.")
        entries = [entry.get(key) for key in keys]
    elif are_names(entry):
        entries = [entry] * len(parts)
    else:
        entries = [entry, *[None] * (len(parts) - 1)]
    pairs = zip(parts, entries, strict=True)
    return Marked(cut, [_places(part, given, subject) & in_features(part) for part, given in pairs])


def marked_features(cut: Cut, chosen: np.ndarray) -> Marked:
    """`chosen` is bool, with a value for each feature."""
    parts = cut.features.parts_of(cut)
    ends = np.cumsum([part.count for part in parts])
    pairs = zip(parts, np.split(chosen, ends[:-1]), strict=True)
    return Marked(cut, [_of_features(part, part_chosen) for part, part_chosen in pairs])


def are_names(entry: Any) -> bool:
    return isinstance(entry, list | tuple | set) and bool(entry) and all(isinstance(name, str) for name in entry)


def is_one_mask(cut: Cut, given: Any) -> bool:
    """Tell whether an array has the shape of one input, with or without its channels."""
    main = cut.features.parts_of(cut)[0]
    return isinstance(given, Tensor | np.ndarray) and _over_values(main, torch.zeros(given.shape)) is not None


def _places(cut: Cut, entry: Any, subject: str) -> Tensor:
    if entry is None or (isinstance(entry, list | tuple | set) and not entry):
        return torch.tensor(False)
    if are_names(entry):
        return _of_features(cut, cut.features.named(cut, entry))
    if isinstance(entry, Extents):
        return _of_extents(cut, entry.rows, subject)
    is_a_file = isinstance(entry, str | PathLike)
    values = _as_numbers(read_mask(Path(entry)) if is_a_file else entry, subject)
    if _are_extents(cut, values) and not is_a_file:
        return _of_extents(cut, values.reshape(-1, values.shape[-1]).tolist(), subject)
    if values.min() < 0 or (values % 1 != 0).any():
        raise BadInput(f"{subject} holds other values than whole numbers. Give True or 1 for what is marked, or 0.")
    return _of_mask(cut, values > 0, subject, is_a_file)


def _as_numbers(entry: Any, subject: str) -> Tensor:
    try:
        values = entry.detach().cpu().double() if isinstance(entry, Tensor) else torch.tensor(np.array(entry, float))
    except (TypeError, ValueError) as error:
        raise BadInput(f"{subject} is {describe(entry)}, not a mask, boxes, spans or names.") from error
    return values if values.numel() else values.new_zeros(0, 2)


def _are_extents(cut: Cut, values: Tensor) -> bool:
    """A row of two or four numbers that is no row of truths."""
    width = 2 if isinstance(cut.features, Words) else 2 * cut.features.axes
    if not values.numel():
        return True
    return values.ndim in (1, 2) and values.shape[-1] == width and not bool(((values == 0) | (values == 1)).all())


def _of_extents(cut: Cut, rows: Sequence[Sequence[float]], subject: str) -> Tensor:
    if not rows:
        return torch.tensor(False)
    if isinstance(cut.features, Words):
        return _of_features(cut, features_within(cut, rows, subject))
    axes = cut.features.axes
    if len(rows[0]) != 2 * axes:
        raise BadInput(f"{subject} has boxes or spans, and an input is cut into {cut.features.described(cut)}.")
    original = _original(cut)
    sides = original.size if original else cut.values.shape[-axes:]
    mask = torch.zeros(sides, dtype=torch.bool)
    for row in rows:
        mask[_slices(row, sides, subject)] = True
    return _of_mask(cut, mask, subject, is_over_the_file=True)


def _slices(row: Sequence[float], sides: Sequence[int], subject: str) -> tuple[slice, ...]:
    """A box begins with x, which is the last axis."""
    starts = row[: len(sides)][::-1]
    ends = row[len(sides) :][::-1]
    slices = []
    for start, end, side in zip(starts, ends, sides, strict=True):
        slack = max(1, OVERHANG * side)
        if not -slack <= start < end <= side + slack or max(row) <= 1:
            form = "x0, y0, x1, y1 in the file's pixels" if len(sides) == 2 else "where it starts and ends, in steps"
            size = "×".join(map(str, reversed(sides)))
            raise BadInput(f"{subject} is [{', '.join(f'{n:g}' for n in row)}], in a sample of {size}. Give {form}.")
        slices.append(slice(max(math.floor(start), 0), math.ceil(end)))
    return tuple(slices)


def _of_mask(cut: Cut, mask: Tensor, subject: str, is_over_the_file: bool) -> Tensor:
    """A size that is both the file's and the input's is the file's only if the mask `is_over_the_file`."""
    places = _over_values(cut, mask)
    original = _original(cut) if places is None or is_over_the_file else None
    if original and mask.squeeze().shape == original.size:
        moved = original.moved(mask.squeeze()[None])
        if moved is None:
            raise BadInput(
                f"{subject} lies over the whole image, and the suite can't follow how the transform moves that. Give "
                "the masks as an array, cropped and resized as the images are."
            )
        return moved[0] > 1e-6
    if places is not None:
        is_whole = isinstance(cut.features, Columns | Words)  # half a word or category can't be removed
        return _of_features(cut, Marked(cut, [places]).covered() > 0) if is_whole else places
    grid = cut.features.counts if isinstance(cut.features, Patches) else None
    if mask.numel() == cut.count and mask.shape in ((cut.count,), grid):
        return _of_features(cut, mask.flatten().numpy())
    of_the_file = f"the image's size, {list(original.size)}, or " if original else ""
    raise BadInput(
        f"{subject} has {describe(mask)}. It must have {of_the_file}the input's shape, {list(cut.values.shape)}, with "
        f"or without channels, or one value for each of the {cut.count} features."
    )


def _over_values(cut: Cut, mask: Tensor) -> Tensor | None:
    """Expand a mask to the input's shape. It may lack the channels, or all but the axes that are cut."""
    shape = list(cut.values.shape)
    axes = cut.features.axes
    forms = [shape, list(cut.ids.shape)]
    if axes:
        forms.append([1] * (len(shape) - axes) + shape[-axes:])
    for axis, side in enumerate(shape):
        if cut.ids.shape[axis] == 1 and side <= MOST_CHANNELS:
            forms.append([*shape[:axis], 1, *shape[axis + 1 :]])
    for form in forms:
        if [side for side in form if side > 1] == list(mask.squeeze().shape):
            return mask.reshape(form).expand(shape)
    return None


def _of_features(cut: Cut, chosen: np.ndarray) -> Tensor:
    return cut.places(chosen[None])[0].cpu().expand(cut.values.shape)


def _original(cut: Cut) -> Original | None:
    return Original.of(cut.samples, cut.index) if cut.features.axes == 2 else None
