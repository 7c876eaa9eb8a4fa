"""The check before training: one small batch explains a wrong site or shape."""

import numpy as np
import torch
from torch import nn

from faithfulness_tests.measurements.trained import TrainedModel
from faithfulness_tests.problems import BadInput
from faithfulness_tests.saliency.inputs import tensors_in
from faithfulness_tests.saliency.repeatable import require_repeatable
from faithfulness_tests.store.fitting import Build
from faithfulness_tests.tasks.splits import Split


def require_fresh(build: Build) -> None:
    first, second = build(), build()
    if not isinstance(first, nn.Module):
        raise BadInput(f"`build` returns a {type(first).__name__}, not an nn.Module.")
    learned = {id(parameter) for parameter in first.parameters() if parameter.requires_grad}
    if any(id(parameter) in learned for parameter in second.parameters()):
        raise BadInput(
            "`build` returns the same parameters each time, so the folds would leak. Make a new model in it."
        )


def check_sites(model: TrainedModel) -> None:
    """Whether a mask has any effect is not asked here: a gate may start at zero."""
    split, sample = model.split, model.task.words.sample
    indices = _examples(split)
    inputs, targets = split.load(indices)
    outputs, masks = model.predict(inputs)
    model.task.errors(outputs, targets)
    require_repeatable(lambda: model.predict(inputs)[0])
    rotated = model.predict(split.load(np.roll(indices, 1))[0])[1] if masks else {}
    for site in model.sites:
        values = masks[site.kind].values
        if values.shape[2] == 1:
            raise BadInput(
                f"{site} has only one cell to weigh. Give the model larger inputs (for files, by `frame_size`) or more "
                "frames, or name the module after the softmax or sigmoid that gives the whole mask."
            )
        if not torch.allclose(rotated[site.kind].values, values.roll(1, 0), rtol=1e-2, atol=1e-3 * values.max().item()):
            raise BadInput(
                f"{site} gives a {sample} another mask when the batch is reordered. The mask must be laid out "
                f"{sample} by {sample}, and must not be random in eval mode."
            )


def check_loss(model: TrainedModel) -> None:
    inputs, targets = model.split.load(_examples(model.split))
    outputs = model.predict(inputs)[0].float().requires_grad_()
    loss = model.task.training_loss(outputs, targets) if model.task.functions(training=True) else outputs
    if not loss.requires_grad:
        raise BadInput("The task's `error` or `loss` has no gradient, so nothing can be trained. Give Task(loss=...).")


def _examples(split: Split) -> np.ndarray:
    """A few samples of one size: a typical one, which several have. The smallest may have only one cell."""
    sizes = split.samples.sizes
    kinds, counts = np.unique(sizes, return_counts=True)
    larger = np.arange(len(kinds)) >= min(1, len(kinds) - 1)
    choice = kinds[larger & (counts > 1)] if (larger & (counts > 1)).any() else kinds[larger]
    alike = np.flatnonzero(sizes == choice[(len(choice) - 1) // 2])
    shapes = [tensor.shape[1:2] for tensor in tensors_in(split.load(alike[:1])[0])]
    return np.resize(alike, 3 if (2,) in shapes else 2)  # N is not the next axis's length, so no shape is misread
