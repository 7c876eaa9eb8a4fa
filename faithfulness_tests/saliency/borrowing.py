"""Lending a model to an attribution method, which may do anything to it. Many models can't be deep-copied."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def borrowed(model: nn.Module, with_weights: bool = True) -> Iterator[None]:
    """Afterwards its mode, hooks, submodules, attributes and weights are as they were, and so are the global hooks.

    The suite's own code leaves the weights' values alone, and can do without a copy of them.
    """
    classes = [(module, type(module)) for module in model.modules()]
    # A module keeps its attributes, hooks and children in dictionaries, and torch its global hooks.
    holders = [vars(module) for module in model.modules()]
    holders += [value for holder in holders for value in holder.values() if type(value) in (dict, OrderedDict)]
    holders += [v for name, v in vars(nn.modules.module).items() if name.startswith("_global_") and isinstance(v, dict)]
    contents = [(holder, dict(holder)) for holder in holders]
    tensors = [
        (t, t.detach().clone() if with_weights or not isinstance(t, nn.Parameter) else t.data, t.requires_grad, t.grad)
        for t in (*model.parameters(), *model.buffers())
        if t.is_leaf
    ]
    try:
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    finally:
        for module, kind in classes:
            module.__class__ = kind
        for holder, before in contents:
            holder.clear()
            holder.update(before)
        for tensor, values, requires_grad, gradient in tensors:
            tensor.data, tensor.requires_grad, tensor.grad = values, requires_grad, gradient
