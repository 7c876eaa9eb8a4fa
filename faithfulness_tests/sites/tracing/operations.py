"""The origin of each kind of operation's result. Views need no rule, since they share their source's memory."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import each_tensor, tensors_in
from faithfulness_tests.sites.tracing.origins import SAMPLE, Origin, compact, count_of_places, known, merged, resampled

MOVING = {
    "cat", "stack", "flip", "roll", "repeat", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "im2col", "index",
    "unsafe_index", "index_select", "index_put", "index_copy", "gather", "take", "scatter", "slice_scatter",
    "select_scatter", "masked_select", "masked_scatter", "pack_padded_sequence",
}  # fmt: skip
MOVED = ("self", "tensors", "input", "values", "src", "source")  # the names of those operations' data
BY_VALUE = ("sort", "topk", "grid_sampler", "cudnn_grid_sampler", "unique", "nonzero")  # no two samples move alike
FRESH = re.compile(r"new_.*|.*_like|fill|zero|bernoulli|normal|uniform")  # they take only a shape
PRODUCTS = {"mm": ("self", "mat2"), "bmm": ("self", "mat2"), "mv": ("self", "vec"), "addmm": ("mat1", "mat2")}
PRODUCTS |= {"baddbmm": ("batch1", "batch2"), "addmv": ("mat", "vec")}


@dataclass(frozen=True)
class Traced:
    origin: Origin
    depth: int = 0  # operations since the input


@dataclass(frozen=True)
class Operation:
    function: Any
    arguments: dict[str, Any]  # by their names in its schema
    result: Tensor
    sides: Sequence[int]  # of the input
    traced: Callable[[Tensor], Traced | None]  # None for a tensor that doesn't come from the input
    weighs: Callable[[Origin, Origin], bool]  # is told of two that are multiplied or added; true if a mask is used

    @property
    def name(self) -> str:
        return self.function.overloadpacket.__name__.strip("_")

    def of(self, name: str) -> Traced:
        given = self.arguments.get(name)
        traced = self.traced(given) if isinstance(given, Tensor) else None
        return traced or Traced({})


class _Operand(NamedTuple):
    origin: Origin
    size: int
    depth: int


def result_of(operation: Operation) -> Traced | None:
    name = operation.name
    if FRESH.fullmatch(name):
        return None
    if name.startswith(BY_VALUE):
        return Traced({})
    if name == "copy":
        return _elementwise(operation, [operation.arguments["src"]])
    if name == "embedding":
        indices = operation.of("indices")
        return Traced({axis: plane[..., None] for axis, plane in indices.origin.items()}, indices.depth)
    if name in MOVING:
        return _moved(operation)
    if name in PRODUCTS:
        return _product(operation, *PRODUCTS[name])
    if torch.Tag.pointwise in operation.function.tags:
        return _elementwise(operation, tensors_in(operation.arguments))
    return _of_first_argument(operation)


def _elementwise(operation: Operation, operands: list[Tensor]) -> Traced | None:
    """The operand that tells most places apart decides. Of equals it is the nearest to the input: a residual."""
    axes = operation.result.ndim
    sources: list[_Operand] = []
    for operand in operands:
        if traced := operation.traced(operand):
            origin = {key: plane[(None,) * (axes - plane.ndim)] for key, plane in traced.origin.items()}
            sources.append(_Operand(origin, operand.numel(), traced.depth))
    if not sources:
        return None
    if len(sources) == 1:
        return Traced(sources[0].origin, sources[0].depth)
    unused_cells: Origin = {}
    for source in sources:
        others = [other.origin for other in sources if other is not source]
        if not any(operation.weighs(source.origin, other) for other in others):
            unused_cells |= _cells(source.origin)
    deciding = max(sources, key=_precedence)
    return Traced(_places(deciding.origin) | unused_cells, deciding.depth)


def _precedence(operand: _Operand) -> tuple[int, int, int, int]:
    return count_of_places(operand.origin), len(operand.origin), operand.size, -operand.depth


def _product(operation: Operation, left: str, right: str) -> Traced:
    """It lies where its rows do, as attention's result lies at its queries. If those lie nowhere, its columns count."""
    rows = operation.of(left)
    columns = operation.of(right)
    sides = operation.sides
    is_vector = right == "vec"
    first = rows.origin
    second = {key: plane[:, None] if is_vector else plane for key, plane in columns.origin.items()}
    for factor, other, free_axis in ((first, second, -1), (second, first, -2)):
        if _cells(factor):
            weighed = {key: plane.mT for key, plane in merged(other, [free_axis], sides).items()}
            operation.weighs(factor, weighed)
    first = merged(first, [-1], sides)
    second = merged(second, [-2], sides)
    rows_decide = count_of_places(first) or (first and not count_of_places(second))
    origin = first if rows_decide else second
    depth = rows.depth if rows_decide else columns.depth
    return Traced({key: plane[..., 0] if is_vector else plane for key, plane in origin.items()}, depth)


def _moved(operation: Operation) -> Traced:
    """The operation itself moves the coordinates. If the input sets its indices, only what they can't change holds."""
    arguments = operation.arguments
    data = tensors_in([arguments.get(name) for name in MOVED])
    sources: dict[int, Traced] = {}
    for tensor in data:
        if traced := operation.traced(tensor):
            sources[id(tensor)] = traced
    indices = tensors_in([arguments.get(name) for name in ("index", "indices")])
    chosen = {id(index) for index in indices if index.dtype != torch.bool and operation.traced(index)}

    def moved(key: int, zeroed: bool) -> Tensor:
        def plane(tensor: Tensor) -> Tensor:
            planes = sources[id(tensor)].origin if id(tensor) in sources else {}
            coordinates = planes[key] if key in planes else torch.tensor(torch.nan)
            return coordinates.expand(tensor.shape).clone()

        def index(tensor: Tensor) -> Tensor:
            return (tensor * 0 if zeroed and id(tensor) in chosen else tensor).cpu()

        given = {name: each_tensor(plane if name in MOVED else index, value) for name, value in arguments.items()}
        if "value" in given:
            given["value"] = torch.nan
        return tensors_in(_called(operation.function, given))[0]

    origin = {}
    for key in {key for traced in sources.values() for key in traced.origin}:
        plane = moved(key, zeroed=False)
        other = moved(key, zeroed=True) if chosen else plane
        if other is plane or not (plane - other).nan_to_num().any():
            origin[key] = compact(plane)
    depth = min((traced.depth for traced in sources.values()), default=0)
    return Traced(known(origin), depth)


def _called(function: Any, given: dict[str, Any]) -> Any:
    schema = [argument for argument in function._schema.arguments if argument.name in given and not argument.is_out]
    positional = [given[argument.name] for argument in schema if not argument.kwarg_only]
    named = {argument.name: given[argument.name] for argument in schema if argument.kwarg_only}
    return function(*positional, **named)


def _of_first_argument(operation: Operation) -> Traced:
    """Convolutions and pooling lie evenly over their source. Otherwise an axis is kept as it is, or summed over."""
    first = next(iter(operation.arguments))
    source = operation.arguments[first]
    traced = operation.of(first)
    origin = traced.origin
    shape = operation.result.shape
    name = operation.name
    if not origin:
        return traced
    if re.search(r"_pad(_nd|\dd)$", name):
        amounts = operation.arguments.get("pad") or operation.arguments["padding"]
        padded = {key: F.pad(plane.expand(source.shape), amounts, value=torch.nan) for key, plane in origin.items()}
        return Traced(known({key: compact(plane) for key, plane in padded.items()}), traced.depth)
    if len(shape) < source.ndim:
        dims = torch.tensor(operation.arguments.get("dim") or [0]).flatten().tolist()
        summed = [axis % source.ndim for axis in dims]
        if "dim" not in operation.arguments or len(shape) + len(summed) != source.ndim:
            return Traced({})
        origin = merged(origin, summed, operation.sides)
        return Traced({key: plane.squeeze(summed) for key, plane in origin.items()}, traced.depth)
    if len(shape) > source.ndim:
        return Traced({})
    changed = [axis for axis, side in enumerate(shape) if side != source.shape[axis]]
    is_convolution = "convolution" in name
    mixed = set(changed)
    if is_convolution:
        mixed.add(1)  # it sums over the channels, even if their number stays
    spread: list[int] = []
    if re.search("convolution|pool|upsample", name):
        spread = [axis for axis in changed if shape[axis] > 1 and (axis > 1 or not is_convolution)]
    origin = merged(origin, mixed - set(spread), operation.sides)
    for axis in spread:
        origin = known({key: resampled(plane, axis, shape[axis]) for key, plane in origin.items()})
    return Traced(origin, traced.depth)


def _cells(origin: Origin) -> Origin:
    return {key: plane for key, plane in origin.items() if key < SAMPLE}


def _places(origin: Origin) -> Origin:
    return {key: plane for key, plane in origin.items() if key >= SAMPLE}
