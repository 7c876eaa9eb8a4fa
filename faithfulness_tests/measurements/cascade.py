"""Randomising a network from the top down."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np
import torch
from torch import nn

from faithfulness_tests.saliency.gradients import plainly


def layers_top_down(model: nn.Module, run: Callable[[Callable[[], None]], object]) -> list[nn.Module]:
    """The modules with learned parameters that start before `run` last calls its argument, latest first."""
    started: dict[nn.Module, None] = {}
    below: list[nn.Module] = []

    def reached() -> None:
        below[:] = started

    with torch.no_grad(), plainly(), ExitStack() as hooks:
        for module in model.modules():
            if _learned(module) and not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(lambda module, _: started.setdefault(module)))
        run(reached)
    return below[::-1]


def cascade(model: nn.Module, layers: list[nn.Module], stages: int, generator: torch.Generator) -> Iterator[None]:
    """Redraw more layers at each stage, each parameter at its own scale. The weights come back at the end.

    The last stage takes all that remain, including parameters of modules that are never called as such.
    """
    groups = [list(group) for group in np.array_split(np.arange(len(layers)), stages)]
    rest = [module for module in model.modules() if module not in layers]
    saved = [(parameter, parameter.data) for parameter in model.parameters()]
    try:
        for stage, group in enumerate(groups, 1):
            for module in [layers[position] for position in group] + (rest if stage == stages else []):
                for parameter in _learned(module):
                    scale = parameter.data.square().mean().sqrt()
                    parameter.data = torch.randn(parameter.shape, generator=generator).to(parameter).mul_(scale)
            yield
    finally:
        for parameter, value in saved:
            parameter.data = value


def _learned(module: nn.Module) -> list[nn.Parameter]:
    """Frozen ones too: a pretrained backbone learned its weights elsewhere."""
    return [parameter for parameter in module.parameters(recurse=False) if parameter.is_floating_point()]
