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
    """The loss is the distance to the teacher's outputs, plus a penalty until one mask is very different from its."""
    split = student.split
    penalty = weight * penalty_scale(teacher)
    limits = floor_and_ceiling(teacher, list(teacher.batches(spread_over(split.train, 64))))
    target = target_distance(limits, kind) if kind else 0
    ask_teacher = frozen_outputs(teacher, split.train)

    def loss(batch: np.ndarray) -> Tensor:
        inputs = split.load(split.train[batch], training=True)[0]
        teacher_outputs, teacher_masks = ask_teacher(batch, inputs)
        outputs, masks = student.engine.with_masks(inputs)
        change = student.task.target.distance(outputs, teacher_outputs.float()).mean()
        if not kind:
            return change
        distance = js_distance(teacher_masks[kind], masks[kind]).mean().float()
        return change + penalty * (target - distance).relu()

    return loss


@measurement("adversaries", 1, cost=0.5, given=_second_models)
def adversaries(model: TrainedModel, student: TrainedModel, others: list[TrainedModel]) -> dict[str, Any]:
    remaining = iter(others)
    by_kind: dict[str, list[TrainedModel]] = {}
    for site in model.sites:
        site_adversaries = [next(remaining) for _ in WEIGHTS]
        by_kind[site.kind] = [student, *site_adversaries]

    def measure(batch: Batch) -> dict[str, Any]:
        result = floor_and_ceiling(model, [batch])
        for kind, models in by_kind.items():
            predictions = [other.predict(batch.inputs) for other in models]
            changes = [batch.change(outputs) for outputs, _ in predictions]
            distances = [as_array(js_distance(batch.masks[kind], masks[kind])) for _, masks in predictions]
            result |= Adversaries.stored(kind, change=np.transpose(changes), distance=np.transpose(distances))
        return result

    arrays = joined(map(measure, model.batches())) | {"weights": np.array([0.0, *WEIGHTS])}
    for kind, models in by_kind.items():
        arrays |= Adversaries.stored(kind, training=[other.losses for other in models])
    return arrays


class Adversaries(Alternative):
    """Its scores have a column for each second model. The first is the student, which has no penalty."""

    training: Scores  # their losses, by epoch

    @property
    def has_settled(self) -> bool:
        losses = np.mean(self.training, axis=0)
        if losses.shape[1] <= 1:
            return False
        is_still_falling = losses[1:, -2] > (1 + SETTLED) * losses[1:, -1]
        return not is_still_falling.any()

    def one(self, number: int) -> Self:
        column = itemgetter((slice(None), number))
        alone = copy.copy(self)
        alone.change = self.change.map(column)
        alone.distance = self.distance.map(column)
        return alone
