"""WP2's measurement: non-contextual twins, with their own masks and with the contextual model's imposed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from faithfulness_tests.criteria.leak import ridge_errors
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.criteria.needs import Twin
from faithfulness_tests.data.inputs import tensors_in
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trainings import frozen_outputs, supervised, trained
from faithfulness_tests.experiments.trials import Trial, job_of
from faithfulness_tests.models.fitting import Build
from faithfulness_tests.models.own_loop import guided_dataset, plain_dataset
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.models.training import Loss
from faithfulness_tests.sites.distances import js_distance, published_measures
from faithfulness_tests.sites.masks import Mask, permuted
from faithfulness_tests.statistics.records import Outcome, TwinMask


class HasTwin(Protocol):
    """Such a task has a twin of its own, for the masks in its `twin_masks`."""

    def twin(self, model: Callable[[], TrainedModel], sites: Sequence[str]) -> tuple[Build, dict[str, str]]:
        """Return how to build the twin, and its sites."""

    def context_shift(self, model: TrainedModel, batch: Batch, kind: str, generator: torch.Generator) -> Tensor:
        """Measure how far a mask moves when only its context changes."""


def _twins(trial: Trial) -> dict[str, Any]:
    build, sites = _twin(trial.experiment, trial.name)
    twin = Network(trial, build, sites)
    unguided = twin.trained("own twin", supervised, plain_dataset)
    guided = twin.trained("guided twin", imposed, guided_dataset, guide=trial.job(trained))
    return {"own": unguided, "guided": guided, "generic": trial.variant.twin is None}


@lru_cache(maxsize=64)
def _twin(experiment: Experiment, name: str) -> tuple[Build, dict[str, str]]:
    variant = experiment.study.judged[name]
    if variant.twin:
        return variant.twin, dict(variant.sites)
    return cast(HasTwin, experiment.task).twin(
        lambda: job_of(experiment, trained, name, 0).open(None), list(variant.sites)
    )


def imposed(twin: TrainedModel, guide: TrainedModel) -> Loss:
    """The loss is the task's, under the guide's masks, which stay frozen."""
    split = twin.split
    ask_guide = frozen_outputs(guide, split.train)
    forms: dict[str, dict[str, Mask]] = {}  # of the twin's own masks, by the inputs' shapes

    def loss(batch: np.ndarray) -> Tensor:
        inputs, targets = split.load(split.train[batch], training=True)
        shapes = repr([tensor.shape[1:] for tensor in tensors_in(inputs)])
        if shapes not in forms:
            twin.model.eval()  # so that this pass leaves no trace in the training
            forms[shapes] = twin.predict(inputs)[1]
            twin.model.train()
        masks = _fitted(ask_guide(batch, inputs)[1], forms[shapes])
        return twin.task.training_loss(twin.engine.with_masks(inputs, masks)[0], targets)

    return loss


@measurement("twins", 2, given=_twins, needs=[Twin])
def twins(model: TrainedModel, own: TrainedModel, guided: TrainedModel, generic: bool) -> dict[str, Any]:
    generator = model.generator()

    def measure(batch: Batch) -> dict[str, Any]:
        own_outputs, own_masks = own.predict(batch.inputs)
        masks = _fitted(batch.masks, own_masks)
        noisy_masks = model.predict(model.task.with_noise(batch.inputs, generator))[1]
        noisy = _fitted(noisy_masks, own_masks)
        result = Outcome.stored("twin_own", error=batch.error(own_outputs))
        for name, twin in (("twin_guided", guided), ("twin_swapped", own)):
            result |= Outcome.stored(name, error=batch.error(twin.predict(batch.inputs, masks)[0]))
        for kind, mask in masks.items():
            shuffled = permuted(mask, generator)
            result |= TwinMask.stored(
                kind,
                twin_distance=js_distance(mask, own_masks[kind]),
                twin_floor=js_distance(mask, noisy[kind]),
                twin_ceiling=js_distance(mask, shuffled),
            )
            for name, values in published_measures(mask, own_masks[kind]).items():
                result |= TwinMask.stored(f"{kind}/{name}", published=values)
            if generic:
                shift = cast(HasTwin, model.task).context_shift(model, batch, kind, generator)
                result |= TwinMask.stored(kind, context=shift)
        return result

    losses = Outcome.stored("twin_own", losses=own.losses) | Outcome.stored("twin_guided", losses=guided.losses)
    arrays = joined(map(measure, model.batches()))
    return arrays | {"ridge": ridge_errors(model), "generic_twin": generic} | losses


def _fitted(masks: dict[str, Mask], forms: dict[str, Mask]) -> dict[str, Mask]:
    return {kind: mask.like(forms[kind]) for kind, mask in masks.items()}
