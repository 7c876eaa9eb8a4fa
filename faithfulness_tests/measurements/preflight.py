"""The check before training: one small batch explains a wrong site or shape."""

import numpy as np
import torch
from torch import nn

from faithfulness_tests.measurements.trained import TrainedModel
from faithfulness_tests.problems import BadInput
from faithfulness_tests.saliency.repeatable import require_repeatable
from faithfulness_tests.store.fitting import Build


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
    split = model.split
    lengths = split.data.lengths
    shortest = min(lengths[lengths > 1], default=1)
    count = 3 if shortest == 2 else 2  # N ≠ T, so that a shape can't be misread
    frames = split.frames(np.resize(np.flatnonzero(lengths == shortest), count))
    frames[1] = frames[1].flip(0, 2, 3) * 0.7  # so that they differ, even if the data has one such sequence
    masks = model.predict(frames)[1]
    require_repeatable(lambda: model.predict(frames)[0])
    rotated = model.predict(frames.roll(1, 0))[1] if masks else {}
    for site in model.sites:
        values = masks[site.kind].values
        if values.shape[2] == 1:
            fix = "Raise the study's `frame_size`" if site.kind == "spatial" else "Use sequences of several frames"
            raise BadInput(
                f"{site} has only one {'cell' if site.kind == 'spatial' else 'frame'} to weigh. {fix}, or name the "
                "module after the softmax or sigmoid that gives the whole mask."
            )
        if not torch.allclose(rotated[site.kind].values, values.roll(1, 0), rtol=1e-2, atol=1e-3 * values.max().item()):
            raise BadInput(
                f"{site} gives a sequence another mask when the batch is reordered. The mask must be laid out "
                "sequence by sequence, not frame by frame, and must not be random in eval mode."
            )
