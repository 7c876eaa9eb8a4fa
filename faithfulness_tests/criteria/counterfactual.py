"""Counterfactual masks (Jain and Wallace, 2019): search for a very different mask that keeps the output."""

from typing import Any

import torch

from faithfulness_tests.criteria.alternatives import (
    SETTLED,
    Alternative,
    floor_and_ceiling,
    penalty_scale,
    target_distance,
)
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.folds import spread_over
from faithfulness_tests.engine.replay import encoder_replayed
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.sites.distances import js_distance
from faithfulness_tests.sites.masks import permuted
from faithfulness_tests.statistics.records import Scores

STEP_SIZE = 0.3
PENALTY = 100.0  # per unit of distance short of the target
LAST_STEPS = 15  # over which the search must have stopped improving


def _effort(trial: Trial) -> dict[str, Any]:
    return {"steps": trial.study.search_steps, "most": trial.study.search_sequences}


@measurement("counterfactual search", 3, cost=2, given=_effort)
def searched_masks(model: TrainedModel, generator: torch.Generator, steps: int, most: int | None) -> dict[str, Any]:
    model.model.requires_grad_(False)
    searched = spread_over(model.split.test, most or len(model.split.test))
    batches = list(model.batches(searched))
    limits = floor_and_ceiling(model, batches)
    result = dict(limits)
    penalty = PENALTY * penalty_scale(model)
    for kind in batches[0].masks:
        target = target_distance(limits, kind)
        result |= joined(_search(model, batch, kind, target, penalty, steps, generator) for batch in batches)
    return result | {"measured": searched, "limit": "search_sequences", "steps": steps}


def _search(
    model: TrainedModel, batch: Batch, kind: str, target: float, penalty: float, steps: int, generator: torch.Generator
) -> dict[str, Any]:
    """Descend the gradient from a permutation of the mask. Each row keeps its sum, so scale alone finds nothing."""
    learned = batch.masks[kind]
    sums = learned.movable.sum(2, keepdim=True)
    start = permuted(learned, generator).movable
    jitter = 0.5 * torch.randn(start.shape, generator=generator).to(start)  # a flat mask is its own permutation
    logits = ((start + 0.05 * start.mean(2, keepdim=True) + 1e-30).log() + jitter).requires_grad_()
    optimizer = torch.optim.Adam([logits], STEP_SIZE)
    best = torch.full((3, len(start)), torch.inf, device=start.device)  # objective, change and distance
    earlier = best[0]
    steers = torch.zeros_like(best[0], dtype=torch.bool)
    not_finite = torch.zeros_like(steers)
    with encoder_replayed(model.engine, batch.inputs, batch.masks, batch.outputs):
        for step in range(steps):
            shares = logits.masked_fill(~learned.visible, -1e30).softmax(2)
            mask = learned.changed_to(shares * sums)
            outputs = model.engine.with_masks(batch.inputs, batch.masks | {kind: mask})[0]
            change = model.task.target.distance(outputs, batch.outputs).float()
            distance = js_distance(learned, mask).float()
            shortfall = penalty * (target - distance).relu()
            reached = torch.stack([change + shortfall, change, distance]).detach()
            best = torch.where(reached[0] < best[0], reached, best)
            if step == steps - 1 - LAST_STEPS:
                earlier = best[0]
            optimizer.zero_grad()
            if change.requires_grad:
                change.sum().backward(retain_graph=True)
            if logits.grad is not None:
                not_finite |= ~logits.grad.isfinite().flatten(1).all(1)
                steers |= logits.grad.nan_to_num_(0, 0, 0).flatten(1).any(1)
            shortfall.sum().backward()
            optimizer.step()
    result = dict(zip(("objective", "change", "distance"), best, strict=True))
    return Search.stored(kind, **result, earlier_objective=earlier, steers=steers, not_finite=not_finite)


class Search(Alternative):
    objective: Scores
    earlier_objective: Scores  # infinity, if the search was too short to have one
    steers: Scores  # whether the output has a gradient in the mask
    not_finite: Scores

    @property
    def has_settled(self) -> bool:
        pairs = zip(self.earlier_objective, self.objective, strict=True)
        return all(earlier.mean() <= (1 + SETTLED) * last.mean() for earlier, last in pairs)
