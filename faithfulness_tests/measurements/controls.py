"""WP1's measurement: the errors with each mask replaced by each control, and how far the controls lie from it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.replay import encoder_replayed
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.saliency.distances import js_distance
from faithfulness_tests.saliency.masks import CONTROLS, DRAWS
from faithfulness_tests.store.jobs import Job


def controls(trial: Trial) -> Job:
    return trial.measure("controls", measure_controls, model=trial.job(trained))


def measure_controls(model: TrainedModel) -> dict[str, Any]:
    """`error/<control>` has all masks replaced, and `error/<control>:<kind>` just one, the others as learned.

    `change/…` is how far each moves the outputs.
    """
    generator = model.generator()
    return joined(_measure_batch(model, batch, generator) for batch in model.batches())


def _measure_batch(model: TrainedModel, batch: Batch, generator: torch.Generator) -> dict[str, Any]:
    learned = batch.masks
    noisy = model.predict(model.task.with_noise(batch.inputs, generator))[1]
    result: dict[str, Any] = {f"floor/{kind}": js_distance(mask, noisy[kind]) for kind, mask in learned.items()}
    with encoder_replayed(model, batch):
        for name, control in CONTROLS.items():
            count = 1 if name == "constant" else DRAWS
            draws = [{kind: control(mask, generator) for kind, mask in learned.items()} for _ in range(count)]
            together = [model.predict(batch.inputs, draw)[0] for draw in draws]
            result |= _costs(name, batch, together)
            for kind, mask in learned.items():
                if len(learned) > 1:
                    alone = [model.predict(batch.inputs, learned | {kind: draw[kind]})[0] for draw in draws]
                    result |= _costs(f"{name}:{kind}", batch, alone)
                result[f"distance/{name}:{kind}"] = torch.stack([js_distance(mask, d[kind]) for d in draws]).mean(0)
    return result


def _costs(name: str, batch: Batch, draws: list[Tensor]) -> dict[str, Any]:
    measures = {"error": batch.error, "change": batch.change}
    return {f"{kind}/{name}": np.mean(list(map(measure, draws)), axis=0) for kind, measure in measures.items()}
