"""Deletion (ROAD; Rong et al., 2022): remove cells or frames from the input, and fill them from their neighbours."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from faithfulness_tests.measurements.removal import removal_curves
from faithfulness_tests.measurements.trained import Batch, TrainedModel, joined

SHARES = (0.1, 0.25, 0.5)
NEIGHBOURS = torch.tensor([[1.0, 2, 1], [2, 0, 2], [1, 2, 1]])  # ROAD's weights: sides count twice as much as corners


def measure_deletion(model: TrainedModel) -> dict[str, Any]:
    generator = model.generator()

    def measure(batch: Batch) -> dict[str, Any]:
        noise = (
            model.task.with_noise(torch.full_like(batch.inputs, 0.5), generator) * 2
        )  # a smooth fill would show the holes

        def estimate(grid: tuple[int, int] | None, removed: Tensor) -> Tensor:
            filled, holes = (
                fill_cells(batch.inputs, removed, grid) if grid else fill_frames(batch.inputs, removed[:, 0])
            )
            return model.predict(torch.where(holes, (filled * noise).clamp(0, 1), batch.inputs))[0]

        result: dict[str, Any] = {}
        for kind, mask in batch.masks.items():
            result |= removal_curves(
                batch, kind, mask.over(batch.inputs.shape[1]), SHARES, partial(estimate, mask.grid), generator
            )
        return result

    return joined(map(measure, model.batches()))


def fill_cells(frames: Tensor, removed: Tensor, grid: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Frames in which each removed cell tends to the weighted mean of its neighbours, and where the holes are."""
    cells = F.adaptive_avg_pool2d(frames.flatten(0, 1), grid)  # [N·T, 3, h, w]
    holes = removed.reshape(-1, 1, *grid)
    mean_kept = (cells * ~holes).sum((2, 3), keepdim=True) / (~holes).sum((2, 3), keepdim=True)
    kernel = NEIGHBOURS.to(cells).expand(3, 1, 3, 3)
    inside = F.conv2d(torch.ones_like(cells[:1]), kernel, padding=1, groups=3)
    filled = torch.where(holes, mean_kept, cells)
    for _ in range(2 * max(grid)):  # Jacobi's iteration on ROAD's linear system
        filled = torch.where(holes, F.conv2d(filled, kernel, padding=1, groups=3) / inside, cells)
    filled, holes = (
        F.interpolate(part.float(), frames.shape[-2:], mode="nearest-exact").unflatten(0, frames.shape[:2])
        for part in (filled, holes)
    )
    return filled, holes.bool()


def fill_frames(frames: Tensor, removed: Tensor) -> tuple[Tensor, Tensor]:
    """Frames in which each removed one is blended from the nearest kept ones, and where the holes are."""
    count = frames.shape[1]
    steps = torch.arange(count, device=frames.device).expand_as(removed)
    before = steps.masked_fill(removed, -1).cummax(1).values
    after = steps.masked_fill(removed, count).flip(1).cummin(1).values.flip(1)
    before, after = torch.where(before < 0, after, before), torch.where(after == count, before, after)
    along = ((steps - before) / (after - before).clamp_min(1)).clamp(0, 1)[..., None, None, None]
    sequences = torch.arange(len(frames), device=frames.device)[:, None]
    return torch.lerp(frames[sequences, before], frames[sequences, after], along), removed[..., None, None, None]
