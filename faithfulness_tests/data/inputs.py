"""A batch of inputs: a tensor, or a tuple or dict that holds some."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.problems import BadInput

PADDING = "attention_mask"  # as transformers names it
PLAIN = {int, float, bool, str, slice, type(None)}  # Asking whether these are tensors is slow.
Forward = Callable[[nn.Module, Any], Any]  # from a model and its inputs to what it returns


def each_leaf(change: Callable[[Any], Any], inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {name: each_leaf(change, part) for name, part in inputs.items()}
    if isinstance(inputs, tuple | list):
        return _of_same_type(inputs, [each_leaf(change, part) for part in inputs])
    return change(inputs)


def each_tensor(change: Callable[[Tensor], Any], inputs: Any) -> Any:
    return each_leaf(lambda leaf: change(leaf) if isinstance(leaf, Tensor) else leaf, inputs)


def tensors_in(inputs: Any) -> list[Tensor]:
    """Tracing calls this for every operation of a model, so it builds no copy of the containers."""
    tensors: list[Tensor] = []
    _gather([inputs], tensors)
    return tensors


def _gather(parts: Iterable[Any], tensors: list[Tensor]) -> None:
    for part in parts:
        if type(part) in PLAIN:
            continue
        if isinstance(part, Tensor):
            tensors.append(part)
        elif isinstance(part, (tuple, list)):
            _gather(part, tensors)
        elif isinstance(part, Mapping):
            _gather(part.values(), tensors)


def largest(inputs: Any) -> Tensor:
    """Returns the input with the most values. If several tie, it is the first of them."""
    tensors = candidates_in(inputs)
    if not tensors:
        raise BadInput(f"The inputs are {describe(inputs)}, which holds no tensor for saliency to be about.")
    return max(tensors, key=Tensor.numel)


def candidates_in(inputs: Any) -> list[Tensor]:
    """Lists the tensors that saliency could be about."""
    padding = inputs.get(PADDING) if isinstance(inputs, Mapping) else None
    return [tensor for tensor in tensors_in(inputs) if tensor is not padding] or tensors_in(inputs)


def count_of(inputs: Any) -> int:
    return len(largest(inputs) if tensors_in(inputs) else inputs)


def of_samples(inputs: Any, rows: slice) -> Any:
    """Takes some samples out of a batch. Collating leaves text as a list with an entry per sample."""
    if isinstance(inputs, Mapping):
        return {name: of_samples(part, rows) for name, part in inputs.items()}
    if isinstance(inputs, tuple | list) and tensors_in(inputs):
        return _of_same_type(inputs, [of_samples(part, rows) for part in inputs])
    has_rows = isinstance(inputs, tuple | list) or (isinstance(inputs, Tensor) and inputs.ndim)
    return inputs[rows] if has_rows else inputs


def as_one_batch(parts: Sequence[Any]) -> Any:
    """Joins batches into one, which is the reverse of `of_samples`."""
    first = parts[0]
    if isinstance(first, Mapping):
        return {name: as_one_batch([part[name] for part in parts]) for name in first}
    if isinstance(first, tuple | list) and tensors_in(first):
        return _of_same_type(first, [as_one_batch(pieces) for pieces in zip(*parts, strict=True)])
    if isinstance(first, tuple | list):
        return [entry for part in parts for entry in part]
    return torch.cat(list(parts)) if isinstance(first, Tensor) and first.ndim else first


def repeated(inputs: Any, count: int) -> Any:
    """Makes a batch of so many copies of one sample, which is given as a batch."""
    return as_one_batch([inputs] * count)


def call(model: nn.Module, inputs: Any) -> Any:
    """A tuple or a dict is spread over the model's arguments, unless they can't take it so."""
    kind: Any = type(getattr(model, "_orig_mod", model))  # torch.compile hides the signature
    if isinstance(inputs, Mapping) and _takes(kind, 0, tuple(inputs)):
        return model(**inputs)
    if isinstance(inputs, tuple | list) and _takes(kind, len(inputs), ()):
        return model(*inputs)
    return model(inputs)


def parameters_of(model: nn.Module) -> list[str]:
    """Lists what the model's `forward` names. A wrapper, as PEFT's or torch.compile's, passes those on."""
    inner: Any = getattr(model, "_orig_mod", model)
    if hasattr(inner, "get_base_model"):
        inner = inner.get_base_model()
    return list(inspect.signature(inner.forward).parameters)


def has_doubles(device: torch.device) -> bool:
    return device.type != "mps"


def precise(values: Tensor, device: torch.device | None = None) -> Tensor:
    """Returns the values in the highest precision that their device has, or on that `device`."""
    device = device or values.device
    return values.to(dtype=torch.float64 if has_doubles(device) else torch.float32).to(device)


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


def are_alike(known: np.ndarray, values: np.ndarray, tolerance: float) -> bool:
    """Tell whether they differ only by rounding. The `tolerance` is a share of the largest finite `known` value."""
    if known.shape != values.shape:
        return False
    largest = np.abs(known[np.isfinite(known)]).max(initial=0)
    return np.allclose(values, known, rtol=0, atol=tolerance * largest, equal_nan=True)


def resized(maps: Tensor, size: Sequence[int], smoothly: bool = False) -> Tensor:
    """Resizes the last one to three axes, as many as `size` has."""
    size = tuple(size)
    axes = len(size)
    if maps.shape[-axes:] == size:
        return maps
    if smoothly:
        mode = ("linear", "bilinear", "trilinear")[axes - 1]
    elif maps.shape[-1] > size[-1]:
        mode = "area"
    else:
        mode = "nearest-exact"
    as_batch = maps.reshape(-1, 1, *maps.shape[-axes:])
    return F.interpolate(as_batch, size, mode=mode).view(*maps.shape[:-axes], *size)


def describe(value: Any) -> str:
    return f"shape {list(value.shape)}" if isinstance(value, Tensor | np.ndarray) else f"a {type(value).__name__}"


def how_to_call(returned: Any) -> str:
    """Advises the user whose model returns something that its task doesn't take."""
    if isinstance(returned, Tensor):
        return "If it takes one sample at a time, give its Variant `max_batch=1`."
    first = next(iter(returned), 0) if isinstance(returned, Mapping) else 0
    return f"Say where its output is, as with Variant(forward=lambda model, inputs: model(inputs)[{first!r}])."


def _of_same_type(sequence: Any, parts: list[Any]) -> Any:
    """Makes a list, tuple or named tuple like `sequence` from other parts."""
    make = getattr(type(sequence), "_make", type(sequence))
    return make(parts)


@cache
def _takes(kind: Any, count: int, names: tuple[str, ...]) -> bool:
    """Tells whether a class's `forward` takes so many arguments by position, and these by name."""
    positional = [None] * (1 + count)  # the first stands for `self`
    try:
        inspect.signature(kind.forward).bind(*positional, **dict.fromkeys(names))
    except TypeError:
        return False
    except (AttributeError, ValueError):  # a scripted module shows no signature
        pass
    return True
