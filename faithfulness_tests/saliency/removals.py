"""Removing features from inputs, and what that does to the model's outputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.inputs import as_array, as_one_batch, each_tensor, tensors_in
from faithfulness_tests.features.features import Cut
from faithfulness_tests.problems import BadInput
from faithfulness_tests.saliency.gradients import plainly
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.store.users_code import Once
from faithfulness_tests.targets.target import Target
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.tasks.task import Task

CHANGED_SHAPE = 'The outputs change their shape when parts of an input are removed. For texts, set removal="mask".'
HELD = 6  # batches of reduced inputs, among which those of one shape can run together
Removals = Sequence[tuple[Cut, Sequence[np.ndarray]]]


class Runnable(Protocol):
    """As much of a trained model as removing and explaining need."""

    model: nn.Module
    split: Split
    task: Task
    max_batch: int
    layouts: dict[Any, Any]  # what tracing has found out about it
    once: Once

    def forward(self, inputs: Any) -> Tensor: ...


def outputs_without(model: Runnable, removals: Removals) -> Iterator[Tensor]:
    """For each sample, its outputs without each of those sets of features. Every sample needs at least one."""
    split = model.split
    indices = [each.index for each, _ in removals if each.index is not None]
    most = split.samples.batch_size(np.array(indices) if indices else split.test)

    def reduced() -> Iterator[Any]:
        for cut, sets in removals:
            for some in _in_lots(sets, most):
                if remove := model.task.remove:
                    yield from (remove(each_tensor(Tensor.clone, cut.inputs), cut.places(each)) for each in some)
                else:
                    yield from cut.features.without_sets(cut, some, split.removal)

    outputs = (output for held in _in_lots(reduced(), HELD * most) for output in outputs_for(model, held, most))
    return (_stacked(list(islice(outputs, len(sets)))) for _, sets in removals)


def shared_outputs_without(model: Runnable, removals: Removals) -> Iterator[Tensor]:
    """The same, of the trained weights. Where features are few, no job of a run repeats another's removal."""
    if not removals or not removals[0][0].features.are_few:
        return outputs_without(model, removals)

    def output(cut: Cut, chosen: np.ndarray) -> Any:
        name = f"without {cut.key_without(chosen)}"
        return model.once(name, lambda: next(outputs_without(model, [(cut, [chosen])]))[0].tolist())

    return (torch.tensor([output(cut, chosen) for chosen in sets]) for cut, sets in removals)


def without_each_feature(
    model: Runnable, cuts: Sequence[Cut], originals: Sequence[Tensor], run: Any = outputs_without
) -> Iterator[Tensor]:
    """For each sample, its outputs without each feature alone. An only feature stays, as it does in deletion."""
    outputs = run(model, [(each, list(np.arange(each.count)[:, None])) for each in cuts if each.count > 1])
    for each, original in zip(cuts, originals, strict=True):
        yield next(outputs) if each.count > 1 else original.expand(each.count, *original.shape)


def falls(
    target: Target, outputs: Tensor, original: Tensor, component: int, intact: Tensor | None = None
) -> np.ndarray:
    """In the evidence for one of a sample's scores. `intact` sets the target, if `original` doesn't."""
    before = original[None].to(outputs)
    intact = before if intact is None else intact.to(outputs)
    evidence = as_array(target.evidence(torch.cat([before, outputs]), intact, component))
    if np.isnan(evidence[1:]).any() and not np.isnan(evidence[0]):
        raise BadInput(
            "The target is NaN once parts of an input are removed, though it isn't for the intact input. Choose what "
            "to explain from the intact outputs alone."
        )
    return evidence[0] - evidence[1:]


def effects(target: Target, outputs: Tensor, original: Tensor) -> np.ndarray:
    """For each removal, the change that it made, and the fall in the explained component."""
    if outputs.shape[1:] != original.shape:
        raise BadInput(CHANGED_SHAPE)
    change = target.change(outputs, original.to(outputs).expand_as(outputs))
    return np.column_stack([change, falls(target, outputs, original, int(target.chosen(original[None])))])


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


def _stacked(outputs: list[Tensor]) -> Tensor:
    if len({output.shape for output in outputs}) > 1:
        raise BadInput(CHANGED_SHAPE)
    return torch.stack(outputs)


def _in_lots(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while lot := list(islice(remaining, size)):
        yield lot
