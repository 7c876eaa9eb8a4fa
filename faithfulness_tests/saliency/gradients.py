"""Hooks and gradients that can be trusted, in networks that were only ever meant to be trained and run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn
from torch.utils import checkpoint

from faithfulness_tests.saliency.borrowing import borrowed

NON_REENTRANT = "_checkpoint_without_reentrant_generator"  # some releases of torch add a suffix


@contextmanager
def plainly() -> Iterator[None]:
    """Within it, a model runs its Python code as written. Compiled code and torch's fused layers would skip hooks."""
    with ExitStack() as restore:
        restore.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:  # or nothing was compiled, and importing it takes seconds
            restore.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def whole_graph(model: nn.Module) -> Iterator[None]:
    """Run the forward pass within it.

    Activation checkpointing would run parts again during the backward pass, when no hook is there to impose a mask.
    cuDNN's recurrent layers give no gradient in eval mode.
    """
    stand_ins: dict[str, Any] = {name: _no_effect for name in vars(checkpoint) if name.startswith(NON_REENTRANT)}
    stand_ins["CheckpointFunction"] = SimpleNamespace(apply=_just_call)
    with plainly(), ExitStack() as restore:
        for name, stand_in in stand_ins.items():
            restore.callback(setattr, checkpoint, name, getattr(checkpoint, name))
            setattr(checkpoint, name, stand_in)
        if any(
            isinstance(module, nn.RNNBase | torch.jit.ScriptModule) and not module.training
            for module in model.modules()
        ):
            restore.enter_context(torch.backends.cudnn.flags(enabled=False))
        yield


@contextmanager
def prepared(model: nn.Module) -> Iterator[None]:
    """For a built-in explainer: in eval mode, and with no in-place module to overwrite what a hook has seen."""
    with borrowed(model, with_weights=False), whole_graph(model.eval()):
        for module in model.modules():
            if hasattr(module, "inplace"):
                module.inplace = False  # type: ignore[assignment]
        for parameter in model.parameters():
            parameter.requires_grad = False  # or every layer would keep its input
        yield


def _just_call(function: Callable[..., Any], _: bool, *arguments: Any) -> Any:
    return function(*arguments)


def _no_effect(*_: Any, **__: Any) -> Iterator[None]:
    yield
