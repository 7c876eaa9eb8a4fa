"""A user's own measurement: a function from a trained model and a batch to a number per sample."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, describe
from faithfulness_tests.experiments.trials import Measurement, Trial
from faithfulness_tests.measurements.models import trained
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics.scores import OWN
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.recipes import is_suites

Measure = Callable[[TrainedModel, Batch], Any]


@cache
def as_measurement(function: Callable[..., Any]) -> Measurement:
    return function if is_suites(function) else partial(_own, function)


def _own(function: Measure, trial: Trial) -> Job:
    named = {f"{function.__module__}.{function.__qualname__}": function}
    return trial.measure("own measurement", measure_own, 1.0, model=trial.job(trained), **named)


def measure_own(model: TrainedModel, **named: Measure) -> dict[str, Any]:
    (function,) = named.values()

    def measure(batch: Batch) -> dict[str, Any]:
        found, result = function(model, batch), {}
        for key, values in found.items() if isinstance(found, Mapping) else [(None, found)]:
            name = function.__name__ if key is None else f"{function.__name__}/{key}"
            array = as_array(values) if isinstance(values, Tensor) else np.asarray(values, float)
            if array.shape != batch.indices.shape:
                raise BadInput(f"`{name}` gives {describe(array)}, not one number for each of {len(batch.indices)}.")
            result[OWN + name] = array
        return result

    return joined(map(measure, model.batches())) | model.layer_read()
