"""The jobs that give a variant's trained model, and others trained as it is."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.measurements.checkpoints import checkpoint_path, require_same_folds
from faithfulness_tests.measurements.preflight import check_sites, require_fresh
from faithfulness_tests.measurements.trained import TrainedModel
from faithfulness_tests.store.fitting import Build
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.training import Loss, Training, angular_loss
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.tasks.splits import SequenceSplit
from tcc_models.augmentation import augment


def trained(trial: Trial) -> Job:
    variant = trial.variant
    if variant.weights is None:
        return train(trial, "model", supervised)
    if trial.experiment.first_time("folds", variant.name):
        require_same_folds(trial.experiment, variant)
    path = checkpoint_path(variant, trial.fold)
    view = partial(TrainedModel, sites=dict(variant.sites))
    return _checked(trial.adopt(variant.build, view, trial.split, path), trial, variant.build)


def train(
    trial: Trial,
    what: str,
    objective: Callable[..., Loss],
    build: Build | None = None,
    sites: Mapping[str, str] | None = None,
    split: SequenceSplit | None = None,
    **inputs: Any,
) -> Job:
    """Train with the study's settings: the variant's own network on its fold, unless others are given."""
    study, build = trial.study, build or trial.variant.build
    settings = Training(**{field.name: getattr(study, field.name) for field in fields(Training)})
    view = partial(TrainedModel, sites=dict(sites or trial.variant.sites))
    split = split or trial.split
    job = trial.train(what, build, view, split, settings, objective, augmented=study.augment, **inputs)
    return _checked(job, trial, build)


def supervised(model: TrainedModel, augmented: bool, labels_from: np.ndarray | None = None) -> Loss:
    """The mean angular error. `labels_from` pairs each training sequence with another's illuminant."""
    split = model.split
    labelled = split.train if labels_from is None else labels_from

    def loss(batch: np.ndarray) -> Tensor:
        estimates = model.model(training_frames(split, batch, augmented))
        return angular_loss(estimates, split.lights(labelled[batch])).mean()

    return loss


def training_frames(split: SequenceSplit, batch: np.ndarray, augmented: bool) -> Tensor:
    frames = split.frames(split.train[batch])
    return augment(frames) if augmented else frames


def _checked(job: Job, trial: Trial, build: Build) -> Job:
    def check() -> None:
        job.check()
        if trial.experiment.first_time(job.recipe["model"], trial.name):
            require_fresh(build)
            check_sites(job.open(None))

    return replace(job, check=check)
