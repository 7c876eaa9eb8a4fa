"""The jobs that give a variant's trained model, and others trained as it is."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from faithfulness_tests.experiments.checkpoints import checkpoint_path, require_same_folds
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.models.fitting import Build, restore
from faithfulness_tests.models.own_loop import plain_dataset
from faithfulness_tests.models.preflight import check_loss, checked_sites, require_fresh
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.models.training import Loss
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.tasks.splits import Split


def trained(trial: Trial) -> Job:
    variant = trial.variant
    view = partial(TrainedModel, sites=dict(variant.sites), **variant.calling)
    if variant.pretrained:
        return _checked(trial.given(view), trial, variant.build, view)
    if variant.weights is None:
        return train(trial, trial.study.task.words.model, supervised, plain_dataset)
    if trial.experiment.first_time("folds", variant.name):
        require_same_folds(trial.experiment, variant)
    path = checkpoint_path(variant, trial.fold)
    return _checked(trial.adopt(variant.build, view, trial.split, path), trial, variant.build, view)


def train(
    trial: Trial,
    what: str,
    objective: Callable[..., Loss],
    for_own_loop: Callable[..., Any] | None = None,
    build: Build | None = None,
    sites: Mapping[str, str] | None = None,
    split: Split | None = None,
    **inputs: Any,
) -> Job:
    """Train the variant's own network on its fold, unless others are given.

    A variant's own loop is used if there is a setting `for_own_loop`. It never trains a network of the suite's.
    """
    variant = trial.variant
    is_theirs = build is None or build is variant.twin
    build = build or variant.build
    view = partial(TrainedModel, sites=dict(sites or variant.sites), **(variant.calling if is_theirs else {}))
    if variant.train and for_own_loop and is_theirs:
        job = trial.train_by_own_loop(what, build, view, for_own_loop, **inputs)
    else:
        job = trial.train(what, build, view, split or trial.split, objective, **inputs)
    return _checked(job, trial, build, view)


def supervised(model: TrainedModel, labels_from: np.ndarray | None = None) -> Loss:
    """The task's loss. `labels_from` pairs each training sample with another's target."""
    split = model.split

    def loss(batch: np.ndarray) -> Tensor:
        inputs, targets = split.load(split.train[batch], training=True)
        targets = targets if labels_from is None else split.targets(labels_from[batch])
        return model.task.training_loss(model.forward(inputs), targets)

    return loss


def untrained(trial: Trial, build: Build) -> nn.Module:
    """Or a pretrained model as it is."""
    if trial.variant.pretrained:
        return trial.experiment.pretrained.of(trial.variant).to(trial.split.device).eval()
    return restore(build, trial.split, None)


def _checked(job: Job, trial: Trial, build: Build, view: partial[TrainedModel]) -> Job:
    def check() -> None:
        job.check()
        if trial.experiment.first_time(job.recipe["model"], job.variant):
            if not trial.variant.pretrained:
                require_fresh(build)
            fresh = checked_sites(untrained(trial, build), trial.split, view)
            if job.epochs:
                check_loss(fresh)

    return replace(job, check=check)
