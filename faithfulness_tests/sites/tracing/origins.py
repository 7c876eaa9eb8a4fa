"""An origin gives each number of a tensor a coordinate along each axis of the input, or NaN if it has none."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

# By the input's axis. Each plane is on the CPU, has as many axes as the tensor, and broadcasts to it.
Origin = dict[int, Tensor]
PLANE = torch.float32  # whatever torch's default type is
SAMPLE = 0  # the batch's axis. Keys below it number a mask's cells


def of_input(shape: Sequence[int]) -> Origin:
    return {
        axis: along(torch.arange(side, dtype=PLANE), axis, len(shape)) for axis, side in enumerate(shape) if side > 1
    }


def along(line: Tensor, axis: int, axes: int) -> Tensor:
    return line.view([-1 if position == axis % axes else 1 for position in range(axes)])


def compact(plane: Tensor) -> Tensor:
    """Keep just one entry along each axis on which the plane is constant."""
    bits = plane.to(PLANE).view(torch.int32)  # or NaN would differ from itself
    for axis in reversed(range(bits.ndim)):
        if bits.shape[axis] > 1:
            first = bits.narrow(axis, 0, 1)
            # The second entry is a cheap test that rules most axes out.
            if torch.equal(first, bits.narrow(axis, 1, 1)) and torch.equal(first.expand_as(bits), bits):
                bits = first
    return bits.clone(memory_format=torch.contiguous_format).view(torch.float32)


def known(origin: Origin) -> Origin:
    return {axis: plane for axis, plane in origin.items() if not plane.isnan().all()}


def middle(low: Tensor, high: Tensor, side: int) -> Tensor:
    """Return the middle of a range of coordinates. What draws on half of an axis or more has no place along it."""
    return ((low + high) / 2).where((low <= high) & (high - low < side / 2), torch.nan)


def merged(origin: Origin, axes: Iterable[int], sides: Sequence[int]) -> Origin:
    """Return the origin of a sum over those axes, which keep a length of one. `sides` are the input's."""
    axes = list(axes)
    result: Origin = {}
    for key, plane in origin.items():
        if varying := [axis for axis in axes if plane.shape[axis] > 1]:
            low = plane.nan_to_num(torch.inf).amin(varying, keepdim=True)
            high = plane.nan_to_num(-torch.inf).amax(varying, keepdim=True)
            plane = compact(middle(low, high, sides[key] if key >= SAMPLE else 1))
        result[key] = plane
    return known(result)


def resampled(plane: Tensor, axis: int, size: int) -> Tensor:
    """Spread `size` cells evenly over the same places along an axis. Padding at either end is left out."""
    if plane.shape[axis] == 1:
        return plane
    line = plane.movedim(axis, 0).reshape(plane.shape[axis], -1).nan_to_num(-torch.inf).amax(1)
    is_lowest = line == line[line.isfinite()].min()
    is_highest = line == line.max()
    first, last = sorted([int(is_lowest.nonzero()[0]), int(is_highest.nonzero()[-1])])
    count = last - first + 1
    plane = plane.narrow(axis, first, count)
    if count in (1, size):
        return plane
    centres = (torch.arange(size, dtype=PLANE) + 0.5) * count / size - 0.5
    below = centres.floor().clamp(0, count - 2).long()
    low = plane.index_select(axis, below)
    high = plane.index_select(axis, below + 1)
    return compact(low + along(centres - below, axis, plane.ndim) * (high - low))


def count_of_places(origin: Origin) -> int:
    """Count the places of the input that an origin tells apart."""
    planes = [plane.double() * (axis + 0.5) ** 0.5 for axis, plane in origin.items() if axis > SAMPLE]
    codes = torch.stack(torch.broadcast_tensors(*planes)).sum(0) if planes else torch.zeros(0)
    return len(codes[codes.isfinite()].unique())
