"""Spot checks of stored results. No key can see a file or a variable that the user's code reads as it runs.

So each run recomputes a few numbers, and their name goes into the key. It stays the same while they do.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from faithfulness_tests.data.inputs import are_alike, as_array
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.store.recipes import Recipe, key_of
from faithfulness_tests.store.seeds import default_modes, same_draws
from faithfulness_tests.words import ATTRIBUTION

KIND = "spots"  # of the store's entries
SAMPLES = 2
TOLERANCE = 1e-3  # of the largest value: another machine rounds differently
MOST_REMEMBERED = 8
Measure = Callable[[], np.ndarray]


def spot_check(
    experiment: Experiment,
    subject: str,
    recipe: Recipe,
    measure: Measure,
    unnamed_at_first: bool,
    tolerance: float = TOLERANCE,
) -> str:
    """Name what `measure` gives in this run. `subject` says whose numbers they are, and `recipe` what a key sees.

    If they are `unnamed_at_first`, the name is empty until they change. So no stored training is lost.
    """
    key = key_of({"spot check": recipe})

    def check() -> str:
        try:
            with default_modes(), same_draws(0, experiment.device):
                values = measure()
        except (Exception, SystemExit):  # the trial before the run reports the fault, with its cause
            values = np.zeros(0)
        return _name_of(values, experiment, subject, key, unnamed_at_first, tolerance)

    if key not in experiment.spot_checks:
        experiment.store.locks.keep([key])
        experiment.spot_checks[key] = experiment.once(f"spot check {key}", check)
    return experiment.spot_checks[key]


@torch.no_grad()
def some_outputs(model: TrainedModel) -> np.ndarray:
    outputs = [model.engine.intact_outputs(model.split.load(index)[0]) for index in _checked_samples(model)]
    return _joined(outputs)


def some_maps(model: TrainedModel) -> np.ndarray:
    batches = [next(model.batches(index)) for index in _checked_samples(model)]
    return _joined([batch.masks[ATTRIBUTION].values for batch in batches])


def _checked_samples(model: TrainedModel) -> np.ndarray:
    """They don't depend on how many are measured. Each is a batch of its own."""
    split = model.split
    whole = split if split.held_out is None else replace(split, test=split.held_out)
    samples = split.train if len(split.train) else whole.group_by_group
    return samples[:SAMPLES, None]


def _joined(tensors: list[Any]) -> np.ndarray:
    return np.concatenate([as_array(tensor).ravel() for tensor in tensors])


def _name_of(
    values: np.ndarray, experiment: Experiment, subject: str, key: str, unnamed_at_first: bool, tolerance: float
) -> str:
    store = experiment.store
    with store.locks.holding(key, "a spot check"):
        earlier = dict(store.read_arrays(key, KIND) or {})
        for name, stored in earlier.items():
            if are_alike(stored, values, tolerance):
                return name
        if earlier:
            store.locks.say(
                f"{subject} changed since the last run, though its code didn't: it may be another model, or read a "
                "file or a variable as it runs. What was stored of it isn't used"
            )
        name = "" if unnamed_at_first and not earlier else hashlib.sha256(values.tobytes()).hexdigest()
        remembered = list(earlier.items())[1 - MOST_REMEMBERED :]
        store.write_arrays(key, dict(remembered) | {name: values}, {"what": "spot check"}, KIND)
    return name
