"""Where a model draws on its input while its masks are held."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.data.inputs import as_array, precise, resized
from faithfulness_tests.explainers.embeddings import Table, embeddings_changed
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.sites.places import Places, mean_row, on_input

Parts = list[np.ndarray]  # of a batch: one, or one per sample where padding differs


class NoGradient(Exception):
    """The output can't be differentiated by the input."""


def reliance_of(model: TrainedModel, batch: Batch, masks: dict[str, Mask]) -> tuple[Tensor, dict[str, Tensor]]:
    """Return |gradient × input|, shaped as the input or its embeddings, and each mask's rows that reach the output."""
    held = {kind: mask.holding(mask.values.clone().requires_grad_()) for kind, mask in masks.items()}
    try:
        with _differentiable(model, batch) as (inputs, leaves):
            outputs = model.engine.with_masks(inputs, held)[0]
            components = model.task.target.differentiated(outputs, batch.outputs)
        wanted = [*leaves, *(mask.values for mask in held.values())]
        gradients = [
            torch.autograd.grad(component.sum(), wanted, retain_graph=True, materialize_grads=True)
            for component in components.unbind(1)
        ]
    except RuntimeError as error:
        if not re.search("grad|graph|derivative", str(error).partition("\n")[0]):  # so it would be a false reason
            raise
        raise NoGradient(f"the {model.task.words.output} can't be differentiated by the input") from error
    stacked = [torch.stack(by_component) for by_component in zip(*gradients, strict=True)]
    to_input = torch.cat(stacked[: len(leaves)], -1)
    to_masks = stacked[len(leaves) :]
    values = torch.cat(leaves, -1).detach()
    # A black pixel under a root has an infinite gradient, and nothing to rely on.
    products = precise(torch.where(values == 0, 0, to_input * values))
    if model.task.target.is_partial:
        products[:, ~model.task.target.applies(batch.outputs)] = 0
    rows = {kind: (gradient.nan_to_num() != 0).any(3).any(0) for kind, gradient in zip(held, to_masks, strict=True)}
    return products.square().sum(0).sqrt(), rows


def rows_read(model: TrainedModel, batch: Batch, kind: str) -> Tensor:
    """Mark a mask's rows [N, rows] that reach the output, such as a class token's. All do, if no gradient tells."""
    mask = batch.masks[kind]
    everything = torch.ones_like(mask.values[..., 0], dtype=torch.bool)
    if mask.grid or mask.layers or mask.values.shape[1] == 1:
        return everything
    model.model.requires_grad_(False)
    held = mask.holding(mask.values.clone().requires_grad_())
    with torch.enable_grad():
        outputs = model.engine.with_masks(batch.inputs, batch.masks | {kind: held})[0]
        components = model.task.target.differentiated(outputs, batch.outputs)
        if not components.requires_grad:
            return everything
        weighed = components * torch.arange(1, components.shape[1] + 1, device=components.device)
        [gradient] = torch.autograd.grad(weighed.sum(), held.values, materialize_grads=True)
        return (gradient != 0).any(2)


def by_feature(mask: Mask, places: Places, rows_read: Tensor, reliance: Tensor) -> tuple[Parts, Parts]:
    """Return the mask and the reliance, as [N, steps, h, w] or [N, steps]. Of attention, only the rows read count."""
    mask = mask.on_one_grid()
    shape = reliance.shape
    if places.depth:
        volumes = reliance.reshape(len(reliance), -1, *reliance.shape[-3:]).sum(1, keepdim=True)
        used = F.adaptive_avg_pool3d(volumes, places.sides)[:, 0]  # type: ignore[arg-type]
        return [as_array(on_input(mask, places, rows_read, reliance.shape))], [as_array(used)]
    if places.grid:
        by_step = places.has_frames or (reliance.ndim > 4 and mask.grid and mask.values.shape[1] % shape[1] == 0)
        steps = shape[1] if by_step else 1  # one map for all frames is about their sum
        frames = reliance.reshape(len(reliance), steps, -1, *shape[-2:]).sum(2)
        used = F.adaptive_avg_pool2d(frames, places.grid)
        if mask.grid:
            return [as_array(mask.over(steps).values.unflatten(2, mask.grid))], [as_array(used)]
        return [as_array(on_input(mask, places, rows_read, shape)[:, :steps])], [as_array(used)]
    along_axis = reliance.movedim(places.axes[0], 1).unsqueeze(-1).flatten(2).sum(2)
    used = resized(along_axis, places.sides)
    weights, seen = map(places.laid_out, mean_row(mask, rows_read))
    if seen.all():
        return [as_array(weights)], [as_array(used)]
    return _without_padding(weights, seen), _without_padding(used, seen)


def _without_padding(rows: Tensor, seen: Tensor) -> Parts:
    return [as_array(row[kept][None]) for row, kept in zip(rows, seen, strict=True)]


@contextmanager
def _differentiable(model: TrainedModel, batch: Batch) -> Iterator[tuple[Any, list[Tensor]]]:
    """Yield the inputs to run, and a list that then holds the leaves: the values that are cut, or their embeddings."""
    if batch.values.is_floating_point():
        leaf = batch.values.clone().requires_grad_()
        yield model.task.features.main.with_values(batch.inputs, leaf), [leaf]
        return
    leaves: list[Tensor] = []

    def as_leaf(_: int, table: Table) -> Tensor:
        leaves.append(table(batch.values).detach().requires_grad_())
        return leaves[-1]

    with embeddings_changed(batch.values, as_leaf) as tokens:
        yield model.task.features.main.with_values(batch.inputs, tokens), leaves
    if not leaves:
        raise NoGradient("the input is whole numbers, and no embedding that the suite can see looks them up")
