"""Watching the functions that a model calls, and in which module it calls them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from faithfulness_tests.sites.attention import BLOCKING, FUSED, NO_WEIGHT
from faithfulness_tests.sites.lending import hooked
from faithfulness_tests.sites.names import ATTENTION, COMPILED

OTHER_NAMES = {"special_expit": "sigmoid", "special_softmax": "softmax", "_softmax": "softmax"}
MASKING = ("add", "sub", "masked_fill")
NEVER_A_SCORE = -9e3  # models block a key with −1e4, or less


@dataclass(frozen=True)
class Call:
    function: str  # "attention" for a fused one
    running: tuple[nn.Module, ...]  # from the root to the module whose `forward` makes the call
    number: int  # among that forward's calls of this function, from 1
    is_attention: bool


@dataclass(frozen=True)
class Weights:
    values: Tensor
    allowed: Tensor | None = None  # None where nothing is known to be blocked
    is_attention: bool = False

    def splits_among(self, count: int) -> bool:
        """Tell whether the first axis divides evenly among so many samples. A lone number counts as one row."""
        rows = self.values.shape[0] if self.values.shape else 1
        return rows % count == 0


Visit = Callable[[Weights], Tensor]  # returns the values to go on with
Listener = Callable[[Call], Visit | None]  # None for a call that isn't its own


class Watch(TorchFunctionMode):
    def __init__(self, model: nn.Module, functions: Collection[str], listeners: Iterable[Listener]) -> None:
        super().__init__()
        self.functions = {"softmax", *functions}
        self.listeners = list(listeners)
        self.running: list[nn.Module] = [getattr(model, COMPILED, model)]
        self.counts: list[Counter[str]] = [Counter()]
        self.masking: tuple[torch.Size, Tensor] | None = None  # the shape of the latest scores, and what masked them
        self.softmax: Weights | None = None  # the latest

    @contextmanager
    def within(self, modules: Iterable[nn.Module]) -> Iterator[None]:
        """Watch the calls, telling only these modules and their children apart. Any other's count as the root's."""
        inner = {module for outer in modules for module in outer.modules()}
        with hooked(inner, self._leave, self._enter, prepend=True), self:
            yield

    def behind(self, output: Tensor) -> Weights:
        """Wrap a module's output as weights. If it is the latest softmax, what that blocked is known."""
        latest = self.softmax
        if not latest or latest.values.numel() != output.numel():
            return Weights(output)
        allowed = None if latest.allowed is None else latest.allowed.reshape(output.shape)
        if allowed is not None and (output.masked_select(~allowed).abs() > NO_WEIGHT).any():
            return Weights(output)
        return Weights(output, allowed, latest.is_attention and latest.values.shape == output.shape)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        called = getattr(function, "__name__", "")
        name = OTHER_NAMES.get(called, called.strip("_"))
        if name in FUSED:
            visit = self._visit(ATTENTION, is_attention=True)
            if visit:
                return FUSED[name](lambda values, allowed: visit(Weights(values, allowed, True)), *args, **kwargs)
        if name in self.functions and name not in FUSED:
            in_place = kwargs.get("inplace") or (called.endswith("_") and not called.endswith("__"))
            if in_place:  # It runs on a copy, or its gradient would need the values that a mask overwrites.
                return args[0].copy_(self._shown(name, function, (args[0].clone(), *args[1:]), kwargs))
            return self._shown(name, function, args, kwargs)
        result = function(*args, **kwargs)
        if name in MASKING and len(args) > 1 and isinstance(args[1], Tensor):
            self.masking = result.shape, args[1]
        return result

    def _shown(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if not isinstance(result, Tensor):
            return result
        weights = Weights(result)
        if name == "softmax":
            scores = args[0] if args else kwargs["input"]
            axis = args[1] if len(args) > 1 else kwargs.get("dim")
            is_attention = result.ndim == 4 and axis in (-1, 3)
            weights = Weights(result, self._allowed(scores, result), is_attention)
            self.softmax = weights
        visit = self._visit(name, weights.is_attention)
        return visit(weights) if visit else result

    def _allowed(self, scores: Tensor, weights: Tensor) -> Tensor | None:
        """Return what the model's own masking allows. A weight that merely learned to be 0 may still be given more."""
        blocked = scores <= NEVER_A_SCORE
        if self.masking and self.masking[0].numel() == scores.numel():
            shape, mask = self.masking
            if mask.dtype == torch.bool or mask.numel() < scores.numel() or mask.unique().numel() <= 2:
                masked = mask if mask.dtype == torch.bool else mask.abs() >= -BLOCKING
                blocked |= masked.expand(shape).reshape(scores.shape) & (weights <= NO_WEIGHT)
        return ~blocked if blocked.any() else None

    def _visit(self, function: str, is_attention: bool) -> Visit | None:
        self.counts[-1][function] += 1
        call = Call(function, tuple(self.running), self.counts[-1][function], is_attention)
        answers = [listener(call) for listener in self.listeners]
        visits = [visit for visit in answers if visit]
        return partial(_in_turn, visits) if visits else None

    def _enter(self, module: nn.Module, _: Any) -> None:
        self.running.append(module)
        self.counts.append(Counter())

    def _leave(self, *_: Any) -> None:
        self.running.pop()
        self.counts.pop()


def _in_turn(visits: list[Visit], weights: Weights) -> Tensor:
    for visit in visits:
        weights = Weights(visit(weights), weights.allowed, weights.is_attention)
    return weights.values
