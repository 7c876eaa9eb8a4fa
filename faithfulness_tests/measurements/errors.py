"""What every rule needs of a trained model: its held-out errors, the guesses to beat, and whether its sites act."""

from typing import Any

import numpy as np

from faithfulness_tests.measurements.models import trained
from faithfulness_tests.measurements.trained import Batch, TrainedModel, as_array, joined
from faithfulness_tests.saliency.masks import permuted, random
from faithfulness_tests.saliency.repeatable import require_repeatable
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.tasks.colour_constancy.angles import angular_error


def errors(trial: Trial) -> Job:
    model = trial.job(trained)
    identity = trial.split.identity(model.recipe.get("checkpoint", ""))
    return trial.measure("errors", measure_errors, cost=0.3, model=model, identity=identity)


def measure_errors(model: TrainedModel, identity: dict[str, Any]) -> dict[str, Any]:
    data, test, generator = model.split.data, model.split.test, model.generator()
    lights, first = data.illuminants[test], model.split.frames(test[:1])
    require_repeatable(lambda: model.predict(first)[0])  # again: noise behind a gate shows only after training

    def measure(batch: Batch) -> dict[str, Any]:
        result = {"error/learned": batch.error(batch.estimates), "estimates": batch.estimates}
        for kind, mask in batch.masks.items():
            others = [batch.masks | {kind: control(mask, generator)} for control in (random, permuted)]
            estimates = [as_array(model.predict(batch.frames, masks)[0]) for masks in others]
            result[f"effect/{kind}"] = angular_error(estimates, as_array(batch.estimates)).max(0)
        return result

    return (
        identity
        | joined(map(measure, model.batches()))
        | {
            "losses": model.losses,
            "tuple_sites": np.array([site.kind for site in model.sites if site.element is not None], dtype=str),
            "constant-guess": angular_error(data.illuminants[model.split.train].mean(0), lights),
            "grey-world": angular_error(data.grey_world[test], lights),
        }
    )
