"""WP1's measurement: the errors with each mask replaced by each control, and how far the controls lie from it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.engine.replay import encoder_replayed
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.sites.distances import js_distance
from faithfulness_tests.sites.masks import CONTROLS, DRAWS, Mask
from faithfulness_tests.statistics.records import Limits, Outcome, condition


@measurement("controls", 4)
def controls(model: TrainedModel, batch: Batch, generator: torch.Generator) -> dict[str, Any]:
    """Measure with all masks replaced, and with just one replaced while the others stay as learned."""
    learned = batch.masks
    result: dict[str, Any] = {}
    noisy_masks = model.predict(model.task.with_noise(batch.inputs, generator))[1]
    for kind, noisy in noisy_masks.items():
        result |= Limits.stored(kind, floor=js_distance(learned[kind], noisy))
    with encoder_replayed(model.engine, batch.inputs, batch.masks, batch.outputs):
        for name, control in CONTROLS.items():
            count = 1 if name == "constant" else DRAWS
            draws: list[dict[str, Mask]] = []
            for _ in range(count):
                draws.append({kind: control(mask, generator) for kind, mask in learned.items()})
            result |= _costs(name, batch, [model.predict(batch.inputs, draw)[0] for draw in draws])
            for kind, mask in learned.items():
                if len(learned) > 1:
                    alone = [model.predict(batch.inputs, learned | {kind: draw[kind]})[0] for draw in draws]
                    result |= _costs(condition(name, kind), batch, alone)
                distances = torch.stack([js_distance(mask, draw[kind]) for draw in draws])
                result |= Outcome.stored(condition(name, kind), distance=distances.mean(0))
    return result


def _costs(name: str, batch: Batch, draws: list[Tensor]) -> dict[str, Any]:
    error = np.mean([batch.error(outputs) for outputs in draws], axis=0)
    change = np.mean([batch.change(outputs) for outputs in draws], axis=0)
    return Outcome.stored(name, error=error, change=change)
