"""What every rule needs of a trained model: its held-out errors, the guess to beat, and whether its sites act."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.data.folds import spread_over
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.measurement import measurement
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.saliency.masks import permuted, random
from faithfulness_tests.statistics.records import Limits, Outcome
from faithfulness_tests.store.seeds import require_repeatable

SPREAD_SAMPLES = 128


def _identity(trial: Trial) -> dict[str, Any]:
    return {"identity": trial.split.identity(trial.job(trained).recipe.get("checkpoint", ""))}


@measurement("errors", 1, cost=0.3, given=_identity, of_model=True)
def errors(model: TrainedModel, generator: torch.Generator, identity: dict[str, Any]) -> dict[str, Any]:
    split, target = model.split, model.task.target
    first = split.load(split.test[:1])[0]
    require_repeatable(lambda: model.predict(first)[0])  # again: noise behind a gate shows only after training
    guess = target.trivial_guess(split, model.predict(first)[0][0])

    def measure(batch: Batch) -> dict[str, Any]:
        result = Outcome.stored("learned", error=batch.error(batch.outputs))
        result |= target.observations(split, batch.indices, batch.inputs, batch.targets, batch.outputs)
        for kind, mask in batch.masks.items():
            others = [batch.masks | {kind: control(mask, generator)} for control in (random, permuted)]
            changes = [batch.change(model.predict(batch.inputs, masks)[0]) for masks in others]
            result |= Limits.stored(kind, effect=np.max(changes, axis=0))
        return result | ({} if guess is None else {"constant-guess": batch.error(guess.expand_as(batch.outputs))})

    in_tuples = np.array([site.kind for site in model.sites if site.in_tuple], dtype=str)
    relative = {"spread": _spread(model)} if math.isnan(target.margins.unchanged) else {}
    of_model = identity | relative | {"losses": model.losses, "tuple_sites": in_tuples}
    return of_model | joined(map(measure, model.batches()))


def unchanged(model: TrainedModel) -> float:
    """The task's own, and not the study's, so that changing a threshold redoes nothing."""
    margins = model.task.target.margins
    return (margins.filled(0, _spread(model)) if math.isnan(margins.unchanged) else margins).unchanged


def _spread(model: TrainedModel) -> float:
    """The root mean square distance of the outputs from their mean. Where shapes differ, that is one number."""
    batches = model.batches(spread_over(model.split.test, SPREAD_SAMPLES))
    outputs: list[Tensor] = [output.double() for batch in batches for output in batch.outputs]
    alike = len({output.shape for output in outputs}) == 1
    middle = torch.stack(outputs if alike else [output.mean() for output in outputs]).mean(0)
    return math.sqrt(np.mean([float((output - middle).square().sum()) for output in outputs]))
