"""Removing features from inputs, and what that does to the model's outputs."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, as_one_batch, main_input, of_samples, tensors_in
from faithfulness_tests.data.repeatable import same_draws
from faithfulness_tests.features.features import Features
from faithfulness_tests.saliency.gradients import plainly
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.tasks.task import Task, predicted

OVER_A_GRID = 0  # in place of an axis
HELD = 6  # batches of reduced inputs, among which those of one shape can run together


class Runnable(Protocol):
    """As much of a trained model as removing needs."""

    split: Split
    task: Task

    def forward(self, inputs: Any) -> Tensor: ...


@dataclass(frozen=True)
class Cut:
    """One sample, as a batch, and its features. Inputs that aren't the data's own have no index."""

    index: Any
    inputs: Any
    features: Features

    def key_without(self, chosen: np.ndarray) -> int:
        """Names one removal, in whatever order its features were chosen."""
        numbers = np.array([self.index, *np.sort(chosen)], dtype=np.int64)
        return int.from_bytes(hashlib.blake2b(numbers.tobytes(), digest_size=8).digest(), signed=True)


def cut(split: Split, indices: Iterable[Any], inputs: Any, axis: int) -> list[Cut]:
    """Each sample of a batch."""
    alone = [(index, of_samples(inputs, slice(row, row + 1))) for row, index in enumerate(indices)]
    along = None if axis == OVER_A_GRID else axis
    return [Cut(index, one, split.task.features(split.samples, index, one, along)) for index, one in alone]


def explained_axis(inputs: Any) -> int:
    """Along which an explainer's map cuts these inputs into features."""
    return OVER_A_GRID if main_input(inputs).ndim == 4 else 1


def outputs_without(model: Runnable, removals: Sequence[tuple[Cut, Sequence[np.ndarray]]]) -> Iterator[Tensor]:
    """For each sample, its outputs without each of those sets of features. Every sample needs at least one."""
    split = model.split
    indices = [each.index for each, _ in removals if each.index is not None]
    most = split.samples.batch_size(np.array(indices) if indices else split.test)

    def reduced() -> Iterator[Any]:
        for each, sets in removals:
            for some in _in_lots(sets, most):
                places = [each.features.places(chosen) for chosen in some]
                yield from model.task.without(split.samples, each.inputs, each.features, places, split.removal)

    outputs = (output for held in _in_lots(reduced(), HELD * most) for output in outputs_for(model, held, most))
    return (torch.stack(list(islice(outputs, len(sets)))) for _, sets in removals)


def without_each_feature(model: Runnable, cuts: Sequence[Cut], originals: Sequence[Tensor]) -> Iterator[Tensor]:
    """For each sample, its outputs without each feature alone. An only feature stays, as it does in deletion."""
    several = [(each, list(np.arange(each.features.count)[:, None])) for each in cuts if each.features.count > 1]
    outputs = outputs_without(model, several)
    for each, original in zip(cuts, originals, strict=True):
        yield next(outputs) if each.features.count > 1 else original.expand(each.features.count, *original.shape)


def occlusion_maps(model: Runnable, inputs: Any, components: Tensor, indices: np.ndarray | None) -> Tensor:
    """How far the evidence for each sample's component falls without each feature, laid over the input's places."""
    count = len(components)
    cuts = cut(model.split, [None] * count if indices is None else indices, inputs, explained_axis(inputs))
    originals = outputs_for(model, [inputs], count)
    rows = zip(cuts, without_each_feature(model, cuts, originals), originals, components.tolist(), strict=True)
    maps = [
        each.features.spread(falls(model.task, outputs, original, component))
        for each, outputs, original, component in rows
    ]
    return torch.stack(maps)


def falls(task: Task, outputs: Tensor, original: Tensor, component: int) -> np.ndarray:
    """In the evidence for one component of a sample's output."""
    evidence = as_array(task.evidence(torch.cat([original[None].to(outputs), outputs]), component))
    return evidence[0] - evidence[1:]


def effects(task: Task, outputs: Tensor, original: Tensor) -> np.ndarray:
    """For each removal, the change as the task measures it, and the fall in the explained component."""
    change = task.change_by_deletion(outputs, original.to(outputs).expand_as(outputs))
    return np.column_stack([change, falls(task, outputs, original, int(predicted(original[None])))])


@torch.no_grad()
def outputs_for(model: Runnable, batches: Sequence[Any], most: int) -> list[Tensor]:
    """Each sample's output. Batches of one shape are run together, up to `most` at a time."""
    by_shape: dict[str, list[int]] = defaultdict(list)
    for number, inputs in enumerate(batches):
        by_shape[repr([tensor.shape for tensor in tensors_in(inputs)])].append(number)
    found: dict[int, Sequence[Tensor]] = {}
    for numbers in by_shape.values():
        for together in np.array_split(numbers, -(-len(numbers) // most)):
            with plainly(), same_draws(model.split.draw_seed, model.split.device):
                outputs = model.forward(as_one_batch([batches[number] for number in together])).float()
            if not outputs.isfinite().all():
                raise FloatingPointError("The model returns NaN or infinity when parts of its input are removed.")
            found |= dict(zip(together, outputs.chunk(len(together)), strict=True))
    return [output for number in range(len(batches)) for output in found[number]]


def _in_lots(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while lot := list(islice(remaining, size)):
        yield lot
