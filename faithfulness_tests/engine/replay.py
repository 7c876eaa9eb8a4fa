"""Skipping the part of a model that runs before its first site, which no replaced mask can change."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import each_tensor
from faithfulness_tests.engine.engine import Engine
from faithfulness_tests.sites.lending import hooked
from faithfulness_tests.sites.taps import Masks


@contextmanager
def encoder_replayed(engine: Engine, inputs: Any, masks: Masks, outputs: Tensor) -> Iterator[None]:
    """Within it, modules that had finished before any site was reached return their stored outputs for `inputs`.

    A model whose modules have side effects may not survive that. It runs whole if it misses its `outputs`.
    """
    early_outputs = _outputs_before_sites(engine, inputs, masks)
    with ExitStack() as patches:
        for module, stored in early_outputs.items():
            module.forward = partial(lambda calls, *args, **kwargs: _copied(next(calls)), cycle(stored))
            patches.callback(delattr, module, "forward")
        if not _reproduces(engine, inputs, masks, outputs):
            patches.close()
        yield


def _outputs_before_sites(engine: Engine, inputs: Any, masks: Masks) -> dict[nn.Module, list[Any]]:
    early: dict[nn.Module, list[Any]] = defaultdict(list)
    unfit: set[nn.Module] = set()
    reached: list[bool] = []

    def record(module: nn.Module, _: Any, output: Any) -> None:
        parts = output if type(output) in (tuple, list) else (output,)
        if reached or not all(isinstance(part, Tensor | None) for part in parts):
            unfit.add(module)
            return
        early[module].append(_copied(output))
        for inner in list(module.modules())[1:]:  # the outermost output is enough
            early.pop(inner, None)
            unfit.add(inner)

    site_modules = {module for site in engine.sites for module in site.modules if not site.function}
    plain = [module for module in engine.model.modules() if not module._forward_hooks and "forward" not in vars(module)]
    with torch.no_grad(), hooked(set(plain) - site_modules, record):
        engine.with_masks(inputs, masks, on_site=lambda: reached.append(True))
    return {module: outputs for module, outputs in early.items() if module not in unfit}


def _copied(output: Any) -> Any:
    """Copy an output, since the model may change it in place."""
    return each_tensor(Tensor.clone, output)


@torch.no_grad()
def _reproduces(engine: Engine, inputs: Any, masks: Masks, outputs: Tensor) -> bool:
    try:
        return torch.allclose(engine.with_masks(inputs, masks)[0], outputs, rtol=1e-4, atol=1e-6)
    except Exception:
        return False
