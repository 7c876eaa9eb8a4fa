"""One pass of a model, in which every number keeps its origin."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from faithfulness_tests.data.inputs import tensors_in
from faithfulness_tests.sites.tracing.operations import Operation, Traced, result_of
from faithfulness_tests.sites.tracing.origins import PLANE, SAMPLE, Origin, along, compact, known, middle, of_input

Geometry = tuple[tuple[int, ...], tuple[int, ...], int]  # shape, strides and offset


class Trace(TorchDispatchMode):
    """Run the model on the trace's `values` within it. With `tokens_only`, it follows only whole numbers."""

    def __init__(self, values: Tensor, tokens_only: bool = False) -> None:
        super().__init__()
        self.values = values.detach().contiguous().clone()
        self.sides = values.shape
        self.tokens_only = tokens_only
        self._shadows: WeakKeyDictionary[Any, _Shadow] = WeakKeyDictionary()
        self._masks: list[_Mask] = []
        self._put(self.values, Traced(of_input(values.shape)))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Compiled code runs uncompiled here, and importing the compiler takes seconds."""
        return False

    def origin(self, tensor: Tensor) -> Origin | None:
        """Return a tensor's origin, or None if it doesn't come from the input."""
        traced = self._traced(tensor)
        return traced.origin if traced else None

    def marked(self, weights: Tensor, cells: Tensor, count: int) -> Tensor:
        """Mark the weights as a mask, and return a copy for the model to go on with.

        `cells` broadcasts to the weights, and gives the number of each one's cell among `count`.
        """
        traced = self._traced(weights) or Traced({})
        copy = weights.clone(memory_format=torch.contiguous_format)
        plane = compact(cells.float()[(None,) * (weights.ndim - cells.ndim)])
        self._masks.append(_Mask(count, plane, traced.origin))
        key = -len(self._masks)
        self._put(copy, Traced(traced.origin | {key: plane}, traced.depth))
        return copy

    def weighed(self, numbers: list[int]) -> Origin:
        """Return the origin of what each cell weighs, as planes [cells]. `numbers` count the calls of `marked`, from 0.

        Weights that the model never uses lie where they were made.
        """
        masks = [self._masks[number] for number in numbers]
        uses: list[tuple[Tensor, Origin]] = []
        for mask in masks:
            uses += mask.uses or [(mask.cells, mask.origin)]
        return self._by_cell(uses, masks[0].count)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if self.tokens_only and type(result) is Tensor and result.is_floating_point():  # nearly every operation
            return result
        results = [tensor for tensor in tensors_in(result) if _has_memory(tensor)]
        if not results or (self.tokens_only and results[0].is_floating_point()) or not hasattr(function, "_schema"):
            return result
        memories = [tensor.untyped_storage() for tensor in tensors_in([args, kwargs]) if _has_memory(tensor)]
        is_in_place = function._schema.is_mutable and torch.Tag.inplace_view not in function.tags
        is_view = not is_in_place and results[0].untyped_storage() in memories
        if is_view or not any(memory in self._shadows for memory in memories):
            return result
        names = [argument.name for argument in function._schema.arguments]
        arguments = dict(zip(names, args, strict=False)) | (kwargs or {})
        traced = result_of(Operation(function, arguments, results[0], self.sides, self._traced, self._weighs))
        for tensor in results:
            if traced is None:
                self._put(tensor, None)
            else:
                origin = traced.origin if tensor.shape == results[0].shape else {}
                self._put(tensor, Traced(origin, traced.depth + 1))
        return result

    def _traced(self, tensor: Tensor) -> Traced | None:
        shadow = self._shadows.get(tensor.untyped_storage()) if _has_memory(tensor) else None
        return Traced(shadow.read(tensor), shadow.depth) if shadow else None

    def _put(self, tensor: Tensor, traced: Traced | None) -> None:
        memory = tensor.untyped_storage()
        length = memory.nbytes() // tensor.element_size()
        if tensor.numel() < length:  # a write to a part
            written = traced or Traced({})
            empty = _Shadow(_geometry(tensor), {}, written.depth, length)
            self._shadows.setdefault(memory, empty).write(tensor, written.origin)
        elif traced:
            self._shadows[memory] = _Shadow(_geometry(tensor), traced.origin, traced.depth, length)
        else:
            self._shadows.pop(memory, None)

    def _weighs(self, weights: Origin, other: Origin) -> bool:
        """A mask is used once its cells meet places that differ. Dividing it by its own sum is no use."""
        is_used = False
        for key, cells in weights.items():
            if key >= SAMPLE or key in other:
                continue
            mask = self._masks[-key - 1]
            places = self._by_cell([(cells, other)], mask.count).values()
            if any(_distinct(plane) >= min(_distinct(cells.round()), 2) for plane in places):
                mask.uses.append((cells, other))
                is_used = True
        return is_used

    def _by_cell(self, uses: list[tuple[Tensor, Origin]], count: int) -> Origin:
        by_axis: Origin = {}
        axes = {axis for _, origin in uses for axis in origin if axis > SAMPLE}
        for axis in axes:
            low = torch.full((count,), torch.inf, dtype=PLANE)
            high = torch.full((count,), -torch.inf, dtype=PLANE)
            for cells, origin in uses:
                if axis not in origin:
                    continue
                cells, plane = torch.broadcast_tensors(cells, origin[axis])
                both = cells.isfinite() & plane.isfinite()
                numbers = cells[both].round().long().clamp(0, count - 1)  # a mask may have been enlarged
                low.scatter_reduce_(0, numbers, plane[both], "amin")
                high.scatter_reduce_(0, numbers, plane[both], "amax")
            centres = middle(low, high, self.sides[axis])
            # In a band around each query, only the outermost cells would seem to have a place.
            some_are_too_wide = (centres.isnan() & (low <= high)).any()
            if not some_are_too_wide:
                by_axis[axis] = centres
        return known(by_axis)


@dataclass
class _Mask:
    count: int
    cells: Tensor
    origin: Origin
    uses: list[tuple[Tensor, Origin]] = field(default_factory=list)  # its cells, and what they met


class _Shadow:
    """A shadow holds the origins of one block of memory. Any view of the block reads them by its own strides."""

    def __init__(self, geometry: Geometry, origin: Origin, depth: int, length: int) -> None:
        self.geometry: Geometry | None = geometry  # of the tensor that `origin` is for
        self.origin = origin
        self.depth = depth
        self.length = length
        self._flat: dict[int, Tensor] | None = None

    def read(self, tensor: Tensor) -> Origin:
        if _geometry(tensor) == self.geometry:
            return self.origin
        if tensor.untyped_storage().nbytes() != self.length * tensor.element_size():  # viewed as another type
            return {}
        return known({key: compact(flat.as_strided(*_geometry(tensor))) for key, flat in self.flat().items()})

    def write(self, tensor: Tensor, origin: Origin) -> None:
        flat = self.flat()
        self.geometry = None
        for key in {*flat, *origin}:
            if key not in flat:
                flat[key] = torch.full((self.length,), torch.nan, dtype=PLANE)
            flat[key].as_strided(*_geometry(tensor)).copy_(origin.get(key, torch.tensor(torch.nan)))

    def flat(self) -> dict[int, Tensor]:
        if self._flat is None:
            assert self.geometry
            self._flat = {key: torch.full((self.length,), torch.nan, dtype=PLANE) for key in self.origin}
            for key, plane in self.origin.items():
                self._flat[key].as_strided(*self.geometry).copy_(plane)
        return self._flat


def last_axis(weights: Tensor) -> Tensor:
    """Number an attention's cells along its last axis, for `Trace.marked`."""
    return along(torch.arange(weights.shape[-1]), -1, weights.ndim)


def _geometry(tensor: Tensor) -> Geometry:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _has_memory(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and tensor.numel() > 0


def _distinct(plane: Tensor) -> int:
    return len(plane[plane.isfinite()].unique())
