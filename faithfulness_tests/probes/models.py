"""The jobs that give a variant's trained model, and others trained as it is."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.lab.fitting import Build
from faithfulness_tests.lab.jobs import Job
from faithfulness_tests.lab.splits import SequenceSplit
from faithfulness_tests.lab.subjects import Subject
from faithfulness_tests.probes.checkpoints import checkpoint_path, require_same_folds
from faithfulness_tests.probes.preflight import check_sites, require_fresh
from faithfulness_tests.probes.trained import TrainedModel
from tcc_models.augmentation import augment
from tcc_models.training import Loss, Training, angular_loss


def trained(subject: Subject) -> Job:
    variant = subject.variant
    if variant.weights is None:
        return train(subject, "model", supervised)
    if subject.lab.first_time("folds", variant.name):
        require_same_folds(subject.lab, variant)
    path = checkpoint_path(variant, subject.fold)
    view = partial(TrainedModel, sites=dict(variant.sites))
    return _checked(subject.adopt(variant.build, view, subject.split, path), subject, variant.build)


def train(
    subject: Subject,
    what: str,
    objective: Callable[..., Loss],
    build: Build | None = None,
    sites: Mapping[str, str] | None = None,
    split: SequenceSplit | None = None,
    **inputs: Any,
) -> Job:
    """Train with the study's settings: the variant's own network on its fold, unless others are given."""
    study, build = subject.study, build or subject.variant.build
    settings = Training(**{field.name: getattr(study, field.name) for field in fields(Training)})
    view = partial(TrainedModel, sites=dict(sites or subject.variant.sites))
    split = split or subject.split
    job = subject.train(what, build, view, split, settings, objective, augmented=study.augment, **inputs)
    return _checked(job, subject, build)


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


def _checked(job: Job, subject: Subject, build: Build) -> Job:
    def check() -> None:
        job.check()
        if subject.lab.first_time(job.recipe["model"], subject.name):
            require_fresh(build)
            check_sites(job.open(None))

    return replace(job, check=check)
