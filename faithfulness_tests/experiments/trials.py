"""One training of a variant, and what its jobs are keyed by."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faithfulness_tests.annotations.annotation import Annotation
from faithfulness_tests.experiments.base_study import BaseStudy
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.task_keys import aims, customised, own_loss
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.store.jobs import Job
from faithfulness_tests.store.recipes import (
    Recipe,
    describe_function,
    is_suites,
    samples_digest,
)
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.tasks.splits import Split

Plan = Callable[["Trial"], Job]


@dataclass(frozen=True)
class Trial:
    """A trial is one training of a variant. Among a job's `inputs`, another job stands for its result."""

    experiment: Experiment
    name: str
    fold: int
    repeat: int

    @property
    def study(self) -> BaseStudy:
        return self.experiment.study

    @property
    def split(self) -> Split:
        if self.variant.pretrained:
            return self.experiment.whole
        return replace(self.experiment.splits[self.fold], repeat=self.repeat)

    @property
    def variant(self) -> Variant:
        return self.study.variant_of(self.name)

    @property
    def explainer(self) -> Explainer | None:
        return self.study.explanations[self.name].explainer if self.name in self.study.explanations else None

    @property
    def is_pooled(self) -> bool:
        """Tell whether its variant has other trained models, with which this one is judged."""
        return len(self.study.trainings(self.variant)) > 1

    @property
    def of_model(self) -> Trial:
        return replace(self, name=self.variant.name)

    @property
    def removing(self) -> dict[str, Any]:
        """This goes into the key of whatever removes features."""
        return {"removal": self.split.removal, "remove": self.study.task.remove}

    def job(self, plan: Plan) -> Job:
        return job_of(self.experiment, plan, self.name, self.fold, self.repeat)

    def task_recipe(self, training: bool) -> Recipe:
        task = self.study.task
        recipe: Recipe = {}
        if task.revision:
            recipe |= revisions(task.revision)
        recipe |= self.recipe("task", task.functions(training))
        code = customised(task, training)
        if code:
            recipe |= self._users_code("task", "task", code)
        if training:
            for name, aim in own_loss(task, self.split.samples).items():
                recipe |= self._users_code("task", f"{name} in training", aim)
            return recipe
        for name, aim in aims(task).items():
            recipe |= self._users_code("task", name, aim)
        recipe["kind of target"] = type(task.target).__name__
        recipe |= {f"revision {name}": number for name, number in task.target.revisions.items()}
        return recipe | dict(self.split.samples.recipe)

    def recipe(self, what: str, inputs: dict[str, Any]) -> Recipe:
        recipe: Recipe = {"threads": int(self.study.threads)}
        for name, value in _spread(inputs).items():
            if isinstance(value, Job):
                recipe.setdefault("needs", {})[name] = value.key
            elif callable(value) and is_suites(value):
                recipe[name] = value.__name__
            elif callable(value):
                recipe |= self._users_code(what, name, value)
            else:
                recipe[name] = plain(value)
        return recipe

    def _users_code(self, what: str, name: str, code: Any) -> Recipe:
        described = self.experiment.users_code.described
        recipe = described(code, describe_function, self.variant.key, self.name, f"{what}: {name}").recipe
        return {name if part == "code" else part: digest for part, digest in recipe.items()}


def job_of(experiment: Experiment, plan: Plan, name: str, fold: int, repeat: int = 0) -> Job:
    """Make a job only once: a run must see one key for it throughout. `name` is an explanation's or a variant's."""
    origin = plan, name, fold, repeat
    if origin not in experiment.origins:
        experiment.origins[origin] = plan(Trial(experiment, name, fold, repeat))
    return experiment.origins[origin]


def jobs_among(inputs: dict[str, Any]) -> tuple[Job, ...]:
    return tuple(value for value in _spread(inputs).values() if isinstance(value, Job))


def resolved(inputs: dict[str, Any], load: Callable[[Job], Any]) -> dict[str, Any]:
    def result(value: Any) -> Any:
        if _are_jobs(value):
            return [load(job) for job in value]
        return load(value) if isinstance(value, Job) else value

    return {name: result(value) for name, value in inputs.items()}


def _spread(inputs: dict[str, Any]) -> dict[str, Any]:
    """Give each job in a list of jobs an entry of its own, after the other inputs."""
    single: dict[str, Any] = {}
    several: dict[str, Job] = {}
    for name, value in inputs.items():
        if _are_jobs(value):
            several |= {f"{name} {number}": job for number, job in enumerate(value)}
        else:
            single[name] = value
    return single | several


def _are_jobs(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(item, Job) for item in value)


def plain(value: Any) -> Any:
    """Return a value as JSON gives it back, so that a recipe equals its stored record. An array becomes its digest."""
    if isinstance(value, Split):
        held_out = value.test if value.held_out is None else value.held_out  # measuring fewer retrains nothing
        samples = {"data": value.samples.fingerprint, "samples": samples_digest(value.train, held_out)}
        return samples | {"seed": int(value.seed), "fold": value.fold, "repeat": value.repeat}
    if isinstance(value, Annotation):
        return [value.key, value.in_words]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
    return value.item() if isinstance(value, np.generic) else value
