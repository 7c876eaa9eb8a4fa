"""The jobs that give a variant's trained model, and others trained as it is."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.measurements.checkpoints import checkpoint_path, require_same_folds
from faithfulness_tests.measurements.preflight import check_loss, check_sites, require_fresh
from faithfulness_tests.measurements.trained import TrainedModel
from faithfulness_tests.store.fitting import Build
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.training import Loss
from faithfulness_tests.store.trials import Trial
from faithfulness_tests.tasks.splits import Split


def trained(trial: Trial) -> Job:
    variant = trial.variant
    if variant.weights is None:
        return train(trial, trial.study.task.words.model, supervised)
    if trial.experiment.first_time("folds", variant.name):
        require_same_folds(trial.experiment, variant)
    path = checkpoint_path(variant, trial.fold)
    view = partial(TrainedModel, sites=dict(variant.sites))
    return _checked(trial.adopt(variant.build, view, trial.split, path), trial, variant.build, view)


def train(
    trial: Trial,
    what: str,
    objective: Callable[..., Loss],
    build: Build | None = None,
    sites: Mapping[str, str] | None = None,
    split: Split | None = None,
    **inputs: Any,
) -> Job:
    """Train with the study's settings: the variant's own network on its fold, unless others are given."""
    build, view = build or trial.variant.build, partial(TrainedModel, sites=dict(sites or trial.variant.sites))
    return _checked(trial.train(what, build, view, split or trial.split, objective, **inputs), trial, build, view)


def supervised(model: TrainedModel, labels_from: np.ndarray | None = None) -> Loss:
    """The task's loss. `labels_from` pairs each training sample with another's target."""
    split = model.split

    def loss(batch: np.ndarray) -> Tensor:
        inputs, targets = split.load(split.train[batch], training=True)
        targets = targets if labels_from is None else split.targets(labels_from[batch])
        return model.task.training_loss(model.forward(inputs), targets)

    return loss


def _checked(job: Job, trial: Trial, build: Build, view: partial[TrainedModel]) -> Job:
    def check() -> None:
        job.check()
        if trial.experiment.first_time(job.recipe["model"], job.variant):
            require_fresh(build)
            fresh = view(job.open(None).model, trial.split)
            check_sites(fresh)
            if job.epochs:
                check_loss(fresh)

    return replace(job, check=check)
