"""Lending a model to a method: with hooks and gradients that can be trusted, and as it was afterwards."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint

NON_REENTRANT = "_checkpoint_without_reentrant_generator"  # some releases of torch add a suffix


@contextmanager
def plainly() -> Iterator[None]:
    """Within it, a model runs its Python code as written. Compiled code and torch's fused layers would skip hooks."""
    with ExitStack() as restore:
        restore.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:  # Otherwise nothing was compiled, and importing it takes seconds.
            restore.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def whole_graph(model: nn.Module) -> Iterator[None]:
    """Keep the whole graph of a forward pass that runs within it, so that its gradients can be trusted.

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
            restore.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        yield


@contextmanager
def prepared(model: nn.Module) -> Iterator[None]:
    """Lend the model to a built-in explainer: in eval mode, and with no gradient for the weights."""
    with borrowed(model, with_weights=False), whole_graph(model.eval()):
        for parameter in model.parameters():
            parameter.requires_grad = False  # or every layer would keep its input
        yield


def why_hidden(model: nn.Module) -> str | None:
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        return "The network runs as TorchScript, which hides its layers. Give the model as it was before scripting."
    return None


def why_no_gradient(model: nn.Module, values: Tensor) -> str | None:
    """Say why no gradient leads from the model's scores back to `values`. Return None if one does."""
    watched = values.detach().requires_grad_(values.is_floating_point())
    with prepared(model), torch.enable_grad():
        with _Stops() as stops:
            scores = model(watched.clone())
        try:
            if scores.requires_grad and torch.autograd.grad(scores.sum(), watched, allow_unused=True)[0] is not None:
                return None
        except RuntimeError as error:
            return f"Torch can't differentiate the model: {error}" if "not implemented" in str(error) else None
    if stops.without_gradients:
        return "A part of the model's `forward` runs under torch.no_grad(), so no gradient passes. Take that out."
    return "No gradient leads from the model's output back to its input: it detaches, rounds or leaves torch between."


class _Stops(TorchFunctionMode):
    without_gradients = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.is_grad_enabled():
            self.without_gradients |= any(isinstance(argument, Tensor) and argument.ndim > 1 for argument in args)
        return function(*args, **(kwargs or {}))


def _just_call(function: Callable[..., Any], _: bool, *arguments: Any) -> Any:
    return function(*arguments)


def _no_effect(*_: Any, **__: Any) -> Iterator[None]:
    yield


@contextmanager
def borrowed(model: nn.Module, with_weights: bool = True) -> Iterator[None]:
    """Afterwards its mode, hooks, submodules, attributes and weights are as they were, and so are the global hooks.

    Many models can't be deep-copied. The suite's own code never writes to the weights, so it needs no copy of them.
    """
    modules = list(model.modules())  # walking a large model takes as long as one of its layers
    classes = [(module, type(module)) for module in modules]
    # A module keeps its attributes, hooks and children in dictionaries, and torch its global hooks.
    holders = [vars(module) for module in modules]
    for attributes in list(holders):
        holders += [value for value in attributes.values() if type(value) in (dict, OrderedDict)]
    for name, value in vars(nn.modules.module).items():
        if name.startswith("_global_") and isinstance(value, dict):
            holders.append(value)
    # Most are empty, and copies of those would only keep the garbage collector busy.
    contents = [(holder, dict(holder)) for holder in holders if holder]
    tensors = []
    for tensor in _tensors_of(modules):
        if tensor.is_leaf:
            needs_a_copy = with_weights or not isinstance(tensor, nn.Parameter)
            values = tensor.detach().clone() if needs_a_copy else tensor.data
            tensors.append((tensor, values, tensor.requires_grad, tensor.grad))
    try:
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    finally:
        for module, kind in classes:
            module.__class__ = kind
        for holder in holders:
            holder.clear()
        for holder, before in contents:
            holder.update(before)
        for tensor, values, requires_grad, gradient in tensors:
            tensor.data = values
            tensor.requires_grad = requires_grad
            tensor.grad = gradient


def _tensors_of(modules: list[nn.Module]) -> list[Tensor]:
    """List their parameters and buffers, each once."""
    tensors = [tensor for module in modules for tensor in (*module._parameters.values(), *module._buffers.values())]
    return [tensor for tensor in dict.fromkeys(tensors) if tensor is not None]


@contextmanager
def hooked(modules: Iterable[nn.Module], after: Any = None, before: Any = None, **options: Any) -> Iterator[None]:
    """Put forward hooks on each module that takes any. TorchScript doesn't."""
    with ExitStack() as hooks:
        for module in modules:
            if isinstance(module, torch.jit.ScriptModule):
                continue
            if before:
                hooks.enter_context(module.register_forward_pre_hook(before))
            if after:
                hooks.enter_context(module.register_forward_hook(after, **options))
        yield


def hook_ids(model: nn.Module) -> set[int]:
    return {number for hooks in _hooks_of(model) for number in hooks}


@contextmanager
def only_hooks(model: nn.Module, ids: set[int]) -> Iterator[None]:
    """Take every other hook out for a moment."""
    before = [(hooks, dict(hooks)) for hooks in _hooks_of(model) if hooks.keys() - ids]
    for hooks, _ in before:
        for number in hooks.keys() - ids:
            del hooks[number]
    try:
        yield
    finally:
        for hooks, entries in before:
            hooks.clear()
            hooks.update(entries)


def _hooks_of(model: nn.Module) -> list[dict[int, Any]]:
    kinds = ("_forward_pre_hooks", "_forward_hooks", "_backward_hooks")
    return [getattr(module, kind) for module in model.modules() for kind in kinds]
