"""A run's CPU time beside that of the bare passes that it needs."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from faithfulness_tests.data.inputs import each_tensor, tensors_in

EVERY = 10  # calls, of which one is repeated bare. They are spread over the run, so a busy moment slows both alike


class BarePasses:
    """Without gradients, each distinct input is needed once. With them, each pass is: it makes a map."""

    def __init__(self, network: nn.Module) -> None:
        self.network, self.seen = network, set[bytes]()

    def seconds(self, work: Callable[[], object]) -> tuple[float, float]:
        """Of the work, and of its bare passes. An input that earlier work has run is needed no more."""
        self.calls: dict[bool, int] = defaultdict(int)  # by whether the gradient goes back to the input
        self.values: dict[bool, int] = defaultdict(int)
        self.timed: dict[bool, list[tuple[float, int]]] = defaultdict(list)
        self.own_seconds, self.is_repeating = 0.0, False
        began = time.process_time()
        with self.network.register_forward_pre_hook(self._note, with_kwargs=True):
            work()
        spent = time.process_time() - began - self.own_seconds
        rates = {kind: sum(s for s, _ in own) / sum(n for _, n in own) for kind, own in self.timed.items()}
        return spent, sum(rates[kind] * count for kind, count in self.values.items())

    def _note(self, _: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        if self.is_repeating:
            return
        began = time.process_time()
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            tensors = [each for each in tensors_in([given, named]) if each.ndim > 1]
            has_gradient, is_backward = torch.is_grad_enabled(), tensors[0].requires_grad
            for row in zip(*(each.detach() for each in tensors), strict=True):
                digest = hashlib.sha1(b"".join(each.numpy().tobytes() for each in row)).digest()
                self.values[is_backward] += row[0].numel() * (has_gradient or digest not in self.seen)
                self.seen.add(digest)
            if not self.calls[is_backward] % EVERY:
                self.timed[is_backward].append((self._bare(given, named, is_backward), tensors[0].numel()))
        self.calls[is_backward] += 1
        self.own_seconds += time.process_time() - began

    def _bare(self, given: tuple[Any, ...], named: dict[str, Any], is_backward: bool) -> float:
        given, named = each_tensor(lambda each: each.detach().clone(), (given, named))
        self.is_repeating, began = True, time.process_time()
        with torch.set_grad_enabled(is_backward):
            watched = given[0].requires_grad_() if is_backward else None
            outputs = self.network(*given, **named)
            if watched is not None:
                torch.autograd.grad(outputs.sum(), watched)
        self.is_repeating = False
        return time.process_time() - began
