"""A criterion's own measurement: a function from a trained model and a batch to a number per sample."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import as_array, describe
from faithfulness_tests.measurements.measurement import Measurement
from faithfulness_tests.models.trained import Batch, TrainedModel
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics.records import OWN
from faithfulness_tests.store.recipes import is_suites
from faithfulness_tests.store.store import file_digest

OWN_MEASUREMENT = "own measurement"


@cache
def as_measurement(function: Callable[[TrainedModel, Batch], Any]) -> Measurement:
    def checked(model: TrainedModel, batch: Batch) -> dict[str, Any]:
        found, result = function(model, batch), {}
        for key, values in found.items() if isinstance(found, Mapping) else [(None, found)]:
            name = function.__name__ if key is None else f"{function.__name__}/{key}"
            array = as_array(values) if isinstance(values, Tensor) else np.asarray(values, float)
            if array.shape != batch.indices.shape:
                raise BadInput(f"`{name}` gives {describe(array)}, not one number for each of {len(batch.indices)}.")
            result[OWN + name] = array
        return result

    keyed: dict[str, Any] = {f"{function.__module__}.{function.__qualname__}": function}
    if is_suites(function):  # in a test file, where it has no revision
        keyed["file"] = file_digest(Path(inspect.getfile(function)))
    return Measurement(checked, OWN_MEASUREMENT, 1, given=lambda trial: keyed)
