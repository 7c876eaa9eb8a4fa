"""Where a model draws on its input while its masks are held."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faithfulness_tests.measurements.trained import Batch, TrainedModel
from faithfulness_tests.saliency.inputs import as_array, main_input, with_main_input
from faithfulness_tests.saliency.masks import Mask
from faithfulness_tests.saliency.places import Places

Parts = list[np.ndarray]  # of a batch: one, or one per sample where padding differs


class NoGradient(Exception):
    """The output can't be differentiated by the input."""


def reliance_of(model: TrainedModel, batch: Batch, masks: dict[str, Mask]) -> tuple[Tensor, dict[str, Tensor]]:
    """|Gradient × input| in the shape of the input or its embeddings, and each mask's rows that reach the output."""
    held = {kind: mask.holding(mask.values.clone().requires_grad_()) for kind, mask in masks.items()}
    try:
        with _differentiable(model.model, batch.inputs) as (inputs, leaves):
            components = model.task.differentiated(model.run(inputs, held)[0], batch.outputs)
        wanted = [leaves[0], *(mask.values for mask in held.values())]
        gradients = [
            torch.autograd.grad(component.sum(), wanted, retain_graph=True, materialize_grads=True)
            for component in components.unbind(1)
        ]
    except (RuntimeError, IndexError) as error:
        if "memory" in str(error).partition("\n")[0]:
            raise
        raise NoGradient(f"the {model.task.words.output} can't be differentiated by the input") from error
    to_input, *to_masks = (torch.stack(each) for each in zip(*gradients, strict=True))
    # A black pixel under a root has an infinite gradient, and nothing to rely on.
    products = torch.where(leaves[0] == 0, 0, to_input * leaves[0].detach()).double()
    rows = {kind: (found != 0).any(3).any(0) for kind, found in zip(held, to_masks, strict=True)}
    return products.square().sum(0).sqrt(), rows


def by_feature(mask: Mask, places: Places, rows_read: Tensor, reliance: Tensor) -> tuple[Parts, Parts]:
    """The mask and the reliance, as [N, steps, h, w] or [N, steps]. Of attention, only rows that are read count."""
    mask = mask.on_one_grid()
    if places.grid:
        by_step = reliance.ndim > 4 and mask.grid and mask.values.shape[1] % reliance.shape[1] == 0
        steps = reliance.shape[1] if by_step else 1  # one map for all frames is about their sum
        maps = reliance.reshape(len(reliance), steps, -1, *reliance.shape[-2:]).sum(2)
        used = F.adaptive_avg_pool2d(maps, places.grid)
    else:
        used = reliance.movedim(places.axis, 1).unsqueeze(-1).flatten(2).sum(2)
    if mask.grid:
        return [as_array(mask.over(used.shape[1]).values.unflatten(2, mask.grid))], [as_array(used)]
    # A row counts for all samples that read any, since a gradient may be zero by chance. Padding is never read.
    rows = (rows_read.any(0) if len(mask.visible) == 1 and rows_read.any() else rows_read).expand(len(used), -1)
    rows = torch.where(rows.any(1, keepdim=True), rows, True)[..., None]
    weights = ((mask.values * rows).sum(1) / rows.sum(1))[:, places.first :]
    if places.grid:
        return [as_array(weights.reshape(used.shape))], [as_array(used)]
    seen = (mask.visible & rows).any(1)[:, places.first :]
    if seen.all():
        return [as_array(weights)], [as_array(used)]
    return tuple([as_array(row[kept][None]) for row, kept in zip(side, seen, strict=True)] for side in (weights, used))  # type: ignore[return-value]


@contextmanager
def _differentiable(model: nn.Module, inputs: Any) -> Iterator[tuple[Any, list[Tensor]]]:
    """The inputs to run, and a list that then holds the leaf: the main input, or else its tokens' embeddings."""
    main = main_input(inputs)
    if main.is_floating_point():
        leaf = main.clone().requires_grad_()
        yield with_main_input(inputs, leaf), [leaf]
        return
    leaves: list[Tensor] = []

    def embedded(_: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        for arrange in (lambda values: values, lambda values: values.transpose(0, 1)):
            if not leaves and given and given[0].ndim == main.ndim and torch.equal(arrange(given[0]), main):
                leaves.append(arrange(output).detach().requires_grad_())
                return arrange(leaves[0]).clone()
        return None

    with ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                hooks.enter_context(module.register_forward_hook(embedded))
        yield inputs, leaves
