"""Skipping the part of a model that runs before its first site, which no replaced mask can change."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.measurements.trained import Batch, TrainedModel

Output = Tensor | tuple[Tensor, ...]


@contextmanager
def encoder_replayed(model: TrainedModel, batch: Batch) -> Iterator[None]:
    """Within it, modules that had finished before any site began return their stored output for this batch.

    A model whose modules have side effects may not survive that. It is tried first, and runs whole if it differs.
    """
    outputs = _outputs_before_sites(model, batch.inputs)
    with ExitStack() as patches:
        for module, output in outputs.items():
            module.forward = partial(lambda stored, *args, **kwargs: _copied(stored), output)
            patches.callback(delattr, module, "forward")
        if not _reproduces(model, batch):
            patches.close()
        yield


def _outputs_before_sites(model: TrainedModel, inputs: Any) -> dict[nn.Module, Output]:
    early: dict[nn.Module, Output] = {}
    calls: Counter[nn.Module] = Counter()
    sites_begun: list[nn.Module] = []

    def record(module: nn.Module, _: Any, output: Any) -> None:
        calls[module] += 1
        parts = output if type(output) is tuple else (output,)
        if sites_begun or not all(isinstance(part, Tensor) for part in parts):
            return
        for inner in module.modules():  # the outermost output is enough
            early.pop(inner, None)
        early[module] = _copied(output)

    with ExitStack() as hooks:
        for site in model.sites:
            hooks.enter_context(site.module.register_forward_pre_hook(lambda module, _: sites_begun.append(module)))
        for module in model.model.modules():
            if not module._forward_hooks and "forward" not in vars(module):
                hooks.enter_context(module.register_forward_hook(record))
        model.predict(inputs)
    return {module: output for module, output in early.items() if calls[module] == 1}


def _copied(output: Output) -> Output:
    """The model may change it in place."""
    return output.clone() if isinstance(output, Tensor) else tuple(part.clone() for part in output)


def _reproduces(model: TrainedModel, batch: Batch) -> bool:
    try:
        return torch.allclose(model.predict(batch.inputs)[0], batch.outputs, rtol=1e-5, atol=1e-7)
    except Exception:
        return False
