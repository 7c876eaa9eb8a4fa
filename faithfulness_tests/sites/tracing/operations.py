"""The origin of each kind of operation's result. Views need no rule, since they share their source's memory."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
        return (isinstance(given, Tensor) and self.traced(given)) or Traced({})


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
    axes, found = operation.result.ndim, list[tuple[Origin, int, int]]()
    for operand in operands:
        if traced := operation.traced(operand):
            origin = {key: plane[(None,) * (axes - plane.ndim)] for key, plane in traced.origin.items()}
            found.append((origin, operand.numel(), traced.depth))
    if len(found) < 2:
        return Traced(found[0][0], found[0][2]) if found else None
    unused: Origin = {}
    for own, _, _ in found:
        if not any(operation.weighs(own, other) for other, _, _ in found if other is not own):
            unused |= _cells(own)
    origin, _, depth = max(found, key=lambda each: (count_of_places(each[0]), len(each[0]), each[1], -each[2]))
    return Traced(_places(origin) | unused, depth)


def _product(operation: Operation, left: str, right: str) -> Traced:
    """It lies where its rows do, as attention's result lies at its queries. If those lie nowhere, its columns count."""
    rows, columns, sides = operation.of(left), operation.of(right), operation.sides
    first = rows.origin
    second = {key: plane[:, None] if right == "vec" else plane for key, plane in columns.origin.items()}
    for own, other, free in ((first, second, -1), (second, first, -2)):
        if _cells(own):
            operation.weighs(own, {key: plane.mT for key, plane in merged(other, [free], sides).items()})
    first, second = merged(first, [-1], sides), merged(second, [-2], sides)
    origin = first if count_of_places(first) or (first and not count_of_places(second)) else second
    depth = rows.depth if origin is first else columns.depth
    return Traced({key: plane[..., 0] if right == "vec" else plane for key, plane in origin.items()}, depth)


def _moved(operation: Operation) -> Traced:
    """The operation itself moves the coordinates. If the input sets its indices, only what they can't change holds."""
    arguments = operation.arguments
    data = tensors_in([arguments.get(name) for name in MOVED])
    sources = {id(tensor): traced for tensor in data if (traced := operation.traced(tensor))}
    indices = tensors_in([arguments.get(name) for name in ("index", "indices")])
    chosen = {id(index) for index in indices if index.dtype != torch.bool and operation.traced(index)}

    def moved(key: int, zeroed: bool) -> Tensor:
        def plane(tensor: Tensor) -> Tensor:
            own = sources[id(tensor)].origin.get(key) if id(tensor) in sources else None
            return (torch.tensor(torch.nan) if own is None else own).expand(tensor.shape).clone()

        def index(tensor: Tensor) -> Tensor:
            return (tensor * 0 if zeroed and id(tensor) in chosen else tensor).cpu()

        given = {name: each_tensor(plane if name in MOVED else index, own) for name, own in arguments.items()}
        given |= {"value": torch.nan} if "value" in given else {}
        return tensors_in(_called(operation.function, given))[0]

    origin = {}
    for key in {key for traced in sources.values() for key in traced.origin}:
        plane = moved(key, zeroed=False)
        other = moved(key, zeroed=True) if chosen else plane
        if other is plane or not (plane - other).nan_to_num().any():
            origin[key] = compact(plane)
    return Traced(known(origin), min((traced.depth for traced in sources.values()), default=0))


def _called(function: Any, given: dict[str, Any]) -> Any:
    schema = [each for each in function._schema.arguments if each.name in given and not each.is_out]
    named = {each.name: given[each.name] for each in schema if each.kwarg_only}
    return function(*(given[each.name] for each in schema if not each.kwarg_only), **named)


def _of_first_argument(operation: Operation) -> Traced:
    """Convolutions and pooling lie evenly over their source. Otherwise an axis is kept as it is, or summed over."""
    first = next(iter(operation.arguments))
    source, traced, shape = operation.arguments[first], operation.of(first), operation.result.shape
    name, origin, sides = operation.name, traced.origin, operation.sides
    if not origin:
        return traced
    if re.search(r"_pad(_nd|\dd)$", name):
        amounts = operation.arguments.get("pad") or operation.arguments["padding"]
        padded = {key: F.pad(plane.expand(source.shape), amounts, value=torch.nan) for key, plane in origin.items()}
        return Traced(known({key: compact(plane) for key, plane in padded.items()}), traced.depth)
    if len(shape) < source.ndim:
        summed = [axis % source.ndim for axis in torch.tensor(operation.arguments.get("dim") or [0]).flatten().tolist()]
        if "dim" not in operation.arguments or len(shape) + len(summed) != source.ndim:
            return Traced({})
        origin = merged(origin, summed, sides)
        return Traced({key: plane.squeeze(summed) for key, plane in origin.items()}, traced.depth)
    if len(shape) > source.ndim:
        return Traced({})
    changed = [axis for axis, side in enumerate(shape) if side != source.shape[axis]]
    is_convolution = "convolution" in name
    spread = [axis for axis in changed if shape[axis] > 1] if re.search("convolution|pool|upsample", name) else []
    spread = [axis for axis in spread if axis > 1 or not is_convolution]
    origin = merged(origin, {*changed, *([1] if is_convolution else [])} - {*spread}, sides)
    for axis in spread:
        origin = known({key: resampled(plane, axis, shape[axis]) for key, plane in origin.items()})
    return Traced(origin, traced.depth)


def _cells(origin: Origin) -> Origin:
    return {key: plane for key, plane in origin.items() if key < SAMPLE}


def _places(origin: Origin) -> Origin:
    return {key: plane for key, plane in origin.items() if key >= SAMPLE}
