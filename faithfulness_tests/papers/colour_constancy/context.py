"""Does a mask depend on context? Swap half the input for another sequence's, and watch the other half's weights."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.sites.distances import js_distance
from faithfulness_tests.sites.masks import Mask


def context_shift(model: TrainedModel, batch: Batch, kind: str, generator: torch.Generator) -> Tensor:
    """Return the distance [N] that the kept half's weights move, once renormalised."""
    mask = _over_input(batch.masks[kind], batch)
    n, _, cells = mask.values.shape
    order = torch.rand(n, 1, cells, generator=generator).argsort(2).argsort(2).to(mask.values.device)
    kept = order < max(2, cells // 2)  # one weight alone renormalises to 1, and can't move
    if mask.grid:
        keep = F.interpolate(kept.unflatten(2, mask.grid).float(), batch.inputs.shape[-2:], mode="nearest-exact")
        keep = keep[:, None].bool()
    else:
        keep = kept.view(n, cells, 1, 1, 1)
    after = _over_input(model.predict(torch.where(keep, batch.inputs, _donors(model, batch)))[1][kind], batch)
    return js_distance(Mask(mask.values * kept, kept), Mask(after.values * kept, kept))


def _over_input(mask: Mask, batch: Batch) -> Mask:
    """Keep only the weights that lie over the input, which a class token's does not."""
    mask = mask.on_one_grid().merged()
    return mask if mask.grid else Mask.of(mask.values[..., -batch.inputs.shape[1] :])


def _donors(model: TrainedModel, batch: Batch) -> Tensor:
    """Return a training sequence for each in the batch, repeated or cut to its length."""
    split = model.split
    length = batch.inputs.shape[1]
    numbers = [split.train[index % len(split.train)] for index in batch.indices]
    donors = [split.load(np.array([number]))[0][0] for number in numbers]
    donors = [F.interpolate(frames, batch.inputs.shape[-2:]) for frames in donors]
    return torch.stack([frames[torch.arange(length) % len(frames)] for frames in donors])
