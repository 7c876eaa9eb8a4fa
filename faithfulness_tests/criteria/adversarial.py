"""Adversaries (Wiegreffe and Pinter, 2019): second models, trained to give the same outputs with other masks."""

import copy
from dataclasses import replace
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any, Self

import numpy as np
from torch import Tensor

from faithfulness_tests.criteria.alternatives import (
    SETTLED,
    Alternative,
    floor_and_ceiling,
    penalty_scale,
    target_distance,
)
from faithfulness_tests.criteria.measurement import measurement
from faithfulness_tests.data.folds import spread_over
from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trainings import frozen_outputs, trained
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.models.training import Loss
from faithfulness_tests.sites.distances import js_distance
from faithfulness_tests.statistics.records import Scores

WEIGHTS = (3.0, 30.0)  # of the penalty, per unit of distance; a student with none comes first


def _second_models(trial: Trial) -> dict[str, Any]:
    split = trial.split
    split = replace(split, train=spread_over(split.train, trial.study.adversary_sequences or len(split.train)))
    taught = partial(Network(trial, split=split).trained, objective=imitation, teacher=trial.job(trained))
    pairs = product(sorted(trial.variant.sites), WEIGHTS)
    others = [taught(f"{kind} adversary at {weight:g}", kind=kind, weight=weight) for kind, weight in pairs]
    return {"student": taught("student", kind=None, weight=0.0), "others": others}


def imitation(student: TrainedModel, teacher: TrainedModel, kind: str | None, weight: float) -> Loss:
    """The distance to the teacher's outputs, and a penalty while one mask is not yet very different from its."""
    split, weight = student.split, weight * penalty_scale(teacher)
    limits = floor_and_ceiling(teacher, list(teacher.batches(spread_over(split.train, 64))))
    target, taught = target_distance(limits, kind) if kind else 0, frozen_outputs(teacher, split.train)

    def loss(batch: np.ndarray) -> Tensor:
        inputs = split.load(split.train[batch], training=True)[0]
        (wanted, theirs), (outputs, ours) = taught(batch, inputs), student.engine.with_masks(inputs)
        change = student.task.target.distance(outputs, wanted.float()).mean()
        if not kind:
            return change
        return change + weight * (target - js_distance(theirs[kind], ours[kind]).mean().float()).relu()

    return loss


@measurement("adversaries", 1, cost=0.5, given=_second_models)
def adversaries(model: TrainedModel, student: TrainedModel, others: list[TrainedModel]) -> dict[str, Any]:
    remaining = iter(others)
    by_kind = {site.kind: [student, *(next(remaining) for _ in WEIGHTS)] for site in model.sites}

    def measure(batch: Batch) -> dict[str, Any]:
        result = floor_and_ceiling(model, [batch])
        for kind, models in by_kind.items():
            outputs = [other.predict(batch.inputs) for other in models]
            changes = [batch.change(theirs) for theirs, _ in outputs]
            distances = [as_array(js_distance(batch.masks[kind], masks[kind])) for _, masks in outputs]
            result |= Adversaries.stored(kind, change=np.transpose(changes), distance=np.transpose(distances))
        return result

    arrays = joined(map(measure, model.batches())) | {"weights": np.array([0.0, *WEIGHTS])}
    for kind, models in by_kind.items():
        arrays |= Adversaries.stored(kind, training=[other.losses for other in models])
    return arrays


class Adversaries(Alternative):
    """With a column for each second model. The first is the student, which has no penalty."""

    training: Scores  # their losses, by epoch

    @property
    def has_settled(self) -> bool:
        losses = np.mean(self.training, axis=0)
        return losses.shape[1] > 1 and not (losses[1:, -2] > (1 + SETTLED) * losses[1:, -1]).any()

    def one(self, number: int) -> Self:
        alone, column = copy.copy(self), itemgetter((slice(None), number))
        alone.change, alone.distance = self.change.map(column), self.distance.map(column)
        return alone
