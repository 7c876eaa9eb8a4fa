"""Adversaries (Wiegreffe and Pinter, 2019): second models, trained to give the same outputs with other masks."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.data.inputs import as_array
from faithfulness_tests.experiments.trials import Trial
from faithfulness_tests.measurements.alternatives import floor_and_ceiling, penalty_scale, target_distance
from faithfulness_tests.measurements.frozen import frozen_outputs
from faithfulness_tests.measurements.models import train, trained
from faithfulness_tests.measurements.subsets import spread_over
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.models.training import Loss
from faithfulness_tests.saliency.distances import js_distance
from faithfulness_tests.store.jobs import Job

WEIGHTS = (3.0, 30.0)  # of the penalty, per unit of distance; a student with none comes first


def adversaries(trial: Trial) -> Job:
    model, split = trial.job(trained), trial.split
    split = replace(split, train=spread_over(split.train, trial.study.adversary_sequences or len(split.train)))
    others = {"student": train(trial, "student", imitation, split=split, teacher=model, kind=None, weight=0.0)}
    for kind in trial.variant.sites:
        for weight in WEIGHTS:
            what = f"{kind} adversary at {weight:g}"
            others[f"{kind}_{weight:g}"] = train(
                trial, what, imitation, split=split, teacher=model, kind=kind, weight=weight
            )
    return trial.measure("adversaries", measure_adversaries, 0.5, model=model, **others)


def imitation(student: TrainedModel, teacher: TrainedModel, kind: str | None, weight: float) -> Loss:
    """The distance to the teacher's outputs, and a penalty while one mask is not yet very different from its."""
    split, weight = student.split, weight * penalty_scale(teacher)
    limits = floor_and_ceiling(teacher, list(teacher.batches(spread_over(split.train, 64))))
    target, taught = target_distance(limits, kind) if kind else 0, frozen_outputs(teacher, split.train)

    def loss(batch: np.ndarray) -> Tensor:
        inputs = split.load(split.train[batch], training=True)[0]
        (wanted, theirs), (outputs, ours) = taught(batch, inputs), student.run(inputs)
        change = student.task.distance(outputs, wanted.float()).mean()
        if not kind:
            return change
        return change + weight * (target - js_distance(theirs[kind], ours[kind]).mean().float()).relu()

    return loss


def measure_adversaries(model: TrainedModel, student: TrainedModel, **others: TrainedModel) -> dict[str, Any]:
    """Arrays [N, weights], the student first."""
    by_kind = {site.kind: [student, *(others[f"{site.kind}_{weight:g}"] for weight in WEIGHTS)] for site in model.sites}

    def measure(batch: Batch) -> dict[str, Any]:
        result = floor_and_ceiling(model, [batch])
        for kind, models in by_kind.items():
            outputs = [other.predict(batch.inputs) for other in models]
            changes = [batch.change(theirs) for theirs, _ in outputs]
            distances = [as_array(js_distance(batch.masks[kind], masks[kind])) for _, masks in outputs]
            result |= {f"change/{kind}": np.transpose(changes), f"distance/{kind}": np.transpose(distances)}
        return result

    curves = {f"training/{kind}": [other.losses for other in models] for kind, models in by_kind.items()}
    return joined(map(measure, model.batches())) | curves | {"weights": (0.0, *WEIGHTS)}
