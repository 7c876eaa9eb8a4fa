"""What every rule needs of a trained model: its held-out errors, the guess to beat, and whether its sites act."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.repeatable import require_repeatable
from faithfulness_tests.experiments.trials import Trial, job_of
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.subsets import spread_over
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.saliency.masks import permuted, random
from faithfulness_tests.store.jobs import Job

SPREAD_SAMPLES = 128


def errors(trial: Trial) -> Job:
    if trial.explainer:
        return job_of(trial.experiment, errors, trial.variant.name, trial.fold, trial.repeat)
    model = trial.job(trained)
    identity = trial.split.identity(model.recipe.get("checkpoint", ""))
    return trial.measure("errors", measure_errors, cost=0.3, model=model, identity=identity)


def measure_errors(model: TrainedModel, identity: dict[str, Any]) -> dict[str, Any]:
    split, task, generator = model.split, model.task, model.generator()
    first = split.load(split.test[:1])[0]
    require_repeatable(lambda: model.predict(first)[0])  # again: noise behind a gate shows only after training
    guess = task.trivial_guess(split, model.predict(first)[0][0])

    def measure(batch: Batch) -> dict[str, Any]:
        result = {"error/learned": batch.error(batch.outputs)}
        result |= task.observations(split, batch.indices, batch.inputs, batch.targets, batch.outputs)
        for kind, mask in batch.masks.items():
            others = [batch.masks | {kind: control(mask, generator)} for control in (random, permuted)]
            result[f"effect/{kind}"] = np.max([batch.change(model.predict(batch.inputs, m)[0]) for m in others], axis=0)
        return result | ({} if guess is None else {"constant-guess": batch.error(guess.expand_as(batch.outputs))})

    in_tuples = np.array([site.kind for site in model.sites if site.in_tuple], dtype=str)
    relative = {"spread": _spread(model)} if math.isnan(task.margins.unchanged) else {}
    return (
        identity | joined(map(measure, model.batches())) | relative | {"losses": model.losses, "tuple_sites": in_tuples}
    )


def unchanged(model: TrainedModel) -> float:
    """The task's own, and not the study's, so that changing a threshold redoes nothing."""
    margins = model.task.margins
    return (margins.filled(0, _spread(model)) if math.isnan(margins.unchanged) else margins).unchanged


def _spread(model: TrainedModel) -> float:
    """The root mean square distance of the outputs from their mean. Where shapes differ, that is one number."""
    batches = model.batches(spread_over(model.split.test, SPREAD_SAMPLES))
    outputs: list[Tensor] = [output.double() for batch in batches for output in batch.outputs]
    alike = len({output.shape for output in outputs}) == 1
    middle = torch.stack(outputs if alike else [output.mean() for output in outputs]).mean(0)
    return math.sqrt(np.mean([float((output - middle).square().sum()) for output in outputs]))
