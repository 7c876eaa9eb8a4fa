"""A run's CPU time beside that of the bare passes that it needs."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import each_tensor, tensors_in

EVERY = 10  # calls, of which one is repeated bare. They are spread over the run, so a busy moment slows both alike


class BarePasses:
    """Without gradients, each distinct input is needed once for each set of weights. With them, each pass makes a map.

    A language model's `generate` is bare as it is.
    """

    def __init__(self, network: Any) -> None:
        self.network, self.seen, self.is_apart = network, set[bytes](), False
        self.embedding = network.get_input_embeddings() if hasattr(network, "get_input_embeddings") else None

    def seconds(self, work: Callable[[], object]) -> tuple[float, float]:
        """Of the work, and of its bare passes. An input that earlier work has run is needed no more."""
        self.calls: dict[bool, int] = defaultdict(int)  # by whether the gradient goes back to the input
        self.values: dict[bool, int] = defaultdict(int)
        self.timed: dict[bool, list[tuple[float, int]]] = defaultdict(list)
        self.own_seconds = self.generating = 0.0
        began, kind = time.process_time(), type(self.network)
        with ExitStack() as watching:
            watching.enter_context(self.network.register_forward_hook(self._note, with_kwargs=True))
            if hasattr(kind, "generate"):
                watching.enter_context(patch.object(kind, "generate", self._apart(kind.generate)))
            work()
        spent = time.process_time() - began - self.own_seconds
        rates = {kind: sum(s for s, _ in own) / sum(n for _, n in own) for kind, own in self.timed.items()}
        return spent, self.generating + sum(rates[kind] * count for kind, count in self.values.items())

    def _apart(self, generate: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*given: Any, **named: Any) -> Any:
            self.is_apart, began = True, time.process_time()
            found = generate(*given, **named)
            self.is_apart, self.generating = False, self.generating + time.process_time() - began
            return found

        return timed

    def _note(self, _: nn.Module, given: tuple[Any, ...], named: dict[str, Any], returned: Any) -> None:
        if self.is_apart:
            return
        began = time.process_time()
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            tensors = [each for each in tensors_in([given, named]) if each.ndim > 1]
            has_gradient, is_backward = torch.is_grad_enabled(), self._reaches_input(_logits(returned), tensors[0])
            weights = next(self.network.parameters()).detach().flatten()[:8]
            for row in zip(*(each.detach() for each in tensors), strict=True):
                digest = hashlib.sha1(b"".join(each.numpy().tobytes() for each in (*row, weights))).digest()
                self.values[is_backward] += row[0].numel() * (has_gradient or digest not in self.seen)
                self.seen.add(digest)
            if not self.calls[is_backward] % EVERY:
                self.timed[is_backward].append((self._bare(given, named, is_backward), tensors[0].numel()))
        self.calls[is_backward] += 1
        self.own_seconds += time.process_time() - began

    def _reaches_input(self, logits: Tensor, values: Tensor) -> bool:
        """For tokens: whether the graph's leaves are shaped like their embeddings."""
        waiting, met = [logits.grad_fn] if self.embedding else [], set()
        while waiting:
            if (node := waiting.pop()) is not None and node not in met:
                met.add(node)
                waiting += [each for each, _ in node.next_functions]
        return values.requires_grad or any(getattr(node, "variable", values).ndim == 3 for node in met)

    def _bare(self, given: tuple[Any, ...], named: dict[str, Any], is_backward: bool) -> float:
        given, named = each_tensor(lambda each: each.detach().clone(), (given, named))
        watched = [given[0].requires_grad_()] if is_backward and not self.embedding else []
        self.is_apart, began = True, time.process_time()
        with torch.set_grad_enabled(is_backward), ExitStack() as hooks:
            if is_backward and self.embedding:
                hooks.enter_context(
                    nn.modules.module.register_module_forward_hook(
                        lambda module, _, out: watched.append(out.requires_grad_()) if _is_table(module, self) else None
                    )
                )
            logits = _logits(self.network(*given, **named))
            if watched:
                torch.autograd.grad(logits.sum(), watched)
        self.is_apart = False
        return time.process_time() - began


def _is_table(module: nn.Module, passes: BarePasses) -> bool:
    return isinstance(module, nn.Embedding) and module.weight is passes.embedding.weight


def _logits(returned: Any) -> Tensor:
    return next(getattr(returned, name) for name in ("logits", "start_logits", "real") if hasattr(returned, name))
