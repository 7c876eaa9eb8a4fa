"""Randomising a network: from the top down, or all at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.sites.lending import borrowed, hooked, plainly

OFFSETS = 2**16  # from which a parameter's noise may start


def layers_top_down(model: nn.Module, run: Callable[[Callable[[], None]], object]) -> list[nn.Module]:
    """List the modules with learned parameters that start before `run` last calls its argument, latest first."""
    started: dict[nn.Module, None] = {}
    below: list[nn.Module] = []

    def reached() -> None:
        below[:] = started

    learned = filter(_learned, model.modules())
    with torch.no_grad(), plainly(), hooked(learned, before=lambda module, _: started.setdefault(module)):
        run(reached)
    return below[::-1]


def cascade(model: nn.Module, layers: list[nn.Module], stages: int, generator: torch.Generator) -> Iterator[None]:
    """Redraw more layers at each stage, each parameter at its own scale. The weights come back at the end.

    The last stage takes all that remain, including parameters of modules that are never called as such.
    """
    groups = [list(group) for group in np.array_split(np.arange(len(layers)), stages)]
    rest = [module for module in model.modules() if module not in layers]
    with borrowed(model, with_weights=False):
        for stage, group in enumerate(groups, 1):
            modules = [layers[position] for position in group]
            if stage == stages:
                modules += rest
            for module in modules:
                for parameter in _learned(module):
                    scale = parameter.data.square().mean().sqrt()
                    parameter.data = torch.randn(parameter.shape, generator=generator).to(parameter).mul_(scale)
            yield


class Scrambler:
    """It redraws every parameter at its own scale. Drawing is dear, so each takes a random stretch of one draw."""

    def __init__(self, model: nn.Module, generator: torch.Generator) -> None:
        self.model = model
        self.parameters = list(dict.fromkeys(parameter for module in model.modules() for parameter in _learned(module)))
        self.scales = [parameter.data.float().square().mean().sqrt() for parameter in self.parameters]
        largest = max((parameter.numel() for parameter in self.parameters), default=0)
        self.noise = torch.randn(largest + OFFSETS, generator=generator)
        if self.parameters:
            self.noise = self.noise.to(self.parameters[0].device)

    @contextmanager
    def scrambled(self, seed: Sequence[int], scaled: dict[int, Tensor] | None = None) -> Iterator[None]:
        """`scaled` keeps each large parameter's noise at its scale. Its new weights are then only a view of that."""
        offsets = np.random.default_rng(seed).integers(OFFSETS, size=len(self.parameters))
        with borrowed(self.model, with_weights=False):
            for number, (parameter, offset) in enumerate(zip(self.parameters, offsets, strict=True)):
                parameter.data = self._weights(number, offset, scaled).view(parameter.shape)
            yield

    def _weights(self, number: int, offset: int, scaled: dict[int, Tensor] | None) -> Tensor:
        parameter = self.parameters[number]
        size = parameter.numel()
        stretch = slice(offset, offset + size)
        if scaled is None or size <= 2 * OFFSETS or not parameter.is_cpu:  # a GPU wants aligned weights
            return self._at_scale(number, stretch)
        if number not in scaled:
            scaled[number] = self._at_scale(number, slice(size + OFFSETS))
        return scaled[number][stretch]

    def _at_scale(self, number: int, stretch: slice) -> Tensor:
        parameter = self.parameters[number]
        weights = self.noise[stretch].to(parameter.device) * self.scales[number]
        return weights.to(parameter.dtype)


def _learned(module: nn.Module) -> list[nn.Parameter]:
    """Frozen parameters count as learned too, since a pretrained backbone learned its weights elsewhere."""
    return [parameter for parameter in module.parameters(recurse=False) if parameter.is_floating_point()]
