"""One training of a variant, and the jobs that a measurement can ask of it."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.task_keys import customised
from faithfulness_tests.models.fitting import Build, fit, fit_by_own_loop, restore
from faithfulness_tests.models.training import Diverged, Loss
from faithfulness_tests.models.variant import Variant
from faithfulness_tests.problems import BadInput
from faithfulness_tests.saliency.explainers import Explainer
from faithfulness_tests.settings import Training
from faithfulness_tests.store.checkpoint_files import read_checkpoint
from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.jobs import GIVEN, MODEL, Checkpoint, Job
from faithfulness_tests.store.packages import frameworks
from faithfulness_tests.store.recipes import (
    Described,
    Recipe,
    describe_function,
    describe_model,
    describe_pretrained,
    is_suites,
    samples_digest,
)
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.store.users_code import Describe
from faithfulness_tests.study import BaseStudy
from faithfulness_tests.tasks.splits import Split

Plan = Callable[["Trial"], Job]
TRAINING_COST = 5.0
REHEARSED_STEPS = 2


@dataclass(frozen=True)
class Trial:
    """One training of a variant. Among a job's `inputs`, another job stands for its result."""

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
    def of_model(self) -> Trial:
        return replace(self, name=self.variant.name)

    @property
    def removing(self) -> dict[str, Any]:
        """For the key of whatever removes features."""
        return {"removal": self.split.removal, "remove": self.study.task.remove}

    def job(self, plan: Plan) -> Job:
        return job_of(self.experiment, plan, self.name, self.fold, self.repeat)

    def train(
        self,
        what: str,
        build: Build,
        view: partial[Any],
        split: Split,
        objective: Callable[..., Loss],
        **inputs: Any,
    ) -> Job:
        """A job that trains `build()` on `objective(view(model, split), **inputs)`, and is opened as that view."""
        settings = Training(**self.study.group(Training))

        def run(split: Split, settings: Training, checkpoint: Checkpoint | None, load: Callable[[Job], Any]) -> Any:
            given = resolved(inputs, load)
            return fit(build, lambda model: objective(view(model, split), **given), split, settings, checkpoint)

        def rehearse() -> float:
            few = min(len(split.train), REHEARSED_STEPS * settings.batch_size)
            typical = split.train[(len(split.train) - few) // 2 :][:few]  # of median size
            clock = _EpochClock()
            run(replace(split, train=typical), replace(settings, epochs=2), clock, lambda job: job.open(None))
            return (clock.ends[1] - clock.ends[0]) * len(split.train) / few * settings.epochs if clock.ends else 0.0

        def try_out() -> Any:
            if jobs_among(inputs):  # any other training shows its faults as soon as it begins
                with suppress(Diverged):
                    run(split.few(), replace(settings, epochs=1, schedule="constant"), None, lambda job: job.try_out())
            return job.try_out()

        job = self._model(what, build, view, split, partial(run, split, settings, load=self.experiment.load))
        recipe = job.recipe | revisions("training", objective.__name__) | self.recipe(what, asdict(settings) | inputs)
        if (settings.optimizer, settings.schedule) == ("rmsprop", "one-cycle"):
            recipe |= revisions("one-cycle RMSprop")
        recipe = self.study.task.training_recipe(recipe | self.task_recipe(training=True), split.samples)
        return replace(
            job, recipe=recipe, needs=jobs_among(inputs), trains=True, epochs=settings.epochs, cost=TRAINING_COST,
            rehearse=rehearse, try_out=try_out,
        )  # fmt: skip

    def train_by_own_loop(
        self, what: str, build: Build, view: partial[Any], setting: Callable[..., Any], **inputs: Any
    ) -> Job:
        """A job that gives `build()` to the variant's `train`, within `setting(view(model, split), **inputs)`.

        That context gives the dataset.
        """
        split, loop = self.split, self.variant.train
        assert loop

        def within_setting(model: Any) -> object:
            with setting(view(model, split), **resolved(inputs, self.experiment.load)) as dataset:
                return loop(model, dataset)

        job = self._model(what, build, view, split, lambda _: fit_by_own_loop(build, within_setting, split))
        recipe = job.recipe | revisions("own loop") | self.recipe(what, {"train": loop} | inputs)
        recipe = self.study.task.training_recipe(recipe, split.samples)
        return replace(job, recipe=recipe, needs=jobs_among(inputs), trains=True, cost=TRAINING_COST)

    def given(self, view: partial[Any]) -> Job:
        """A job that stands for a pretrained model."""
        variant, models = self.variant, self.experiment.pretrained

        def describe(build: Any, fingerprint: Fingerprinter) -> Described:
            return describe_pretrained(build, models.of(variant), fingerprint)

        def open_model(_: None) -> Any:
            return view(models.of(variant).to(self.split.device).eval(), self.split, explainer=self.explainer)

        job = self._model("pretrained model", variant.build, view, self.split, lambda _: None, describe)
        return replace(job, kind=GIVEN, open=open_model)

    def adopt(self, build: Build, view: partial[Any], split: Split, path: Path) -> Job:
        """A job whose model was trained elsewhere."""
        try:
            sha256 = self.experiment.file_digest(path)
        except OSError as error:
            raise BadInput(f"Variant {self.name!r}: the checkpoint can't be read: {error}") from error

        def read(*_: Checkpoint) -> Any:
            return read_checkpoint(path, build, sha256)

        job = self._model("checkpoint", build, view, split, read)
        return replace(
            job, recipe=job.recipe | revisions("checkpoint", "training") | {"checkpoint": sha256}, check=read
        )

    def _model(
        self,
        what: str,
        build: Build,
        view: partial[Any],
        split: Split,
        compute: Callable[..., Any],
        describe: Describe = describe_model,
    ) -> Job:
        """All explainers of a variant share it, and each opens it for itself."""

        def open_model(stored: dict[str, Any] | None, split: Split = split) -> Any:
            losses = stored["losses"] if stored else []
            return view(restore(build, split, stored), split, losses=losses, explainer=self.explainer)

        def try_out() -> Any:
            fresh = open_model(None, split.few())
            with torch.no_grad():
                fresh.forward(split.load(fresh.split.test[:1])[0])  # which gives any lazy layer its weights
            return fresh

        variant = self.variant
        network = self.experiment.users_code.described(build, describe, variant.key, variant.name, what)
        recipe = network.recipe | frameworks("torch") | _plain(split) | self.recipe(what, view.keywords)
        job = Job(variant.name, self.fold, what, MODEL, recipe, (), compute, open_model, repeat=self.repeat)
        return replace(job, unseen_by_v1=network.unseen_by_v1, try_out=try_out)

    def task_recipe(self, training: bool) -> Recipe:
        task = self.study.task
        recipe = (revisions(task.revision) if task.revision else {}) | self.recipe("task", task.functions(training))
        if code := customised(task, training):
            recipe |= self._users_code("task", "task", code)
        of_target: Recipe = {"target": type(task.target).__name__}
        of_target |= {f"revision {name}": number for name, number in task.target.revisions.items()}
        return recipe if training else recipe | of_target | dict(self.split.samples.recipe)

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
                recipe[name] = _plain(value)
        return recipe

    def _users_code(self, what: str, name: str, code: Any) -> Recipe:
        described = self.experiment.users_code.described
        found = described(code, describe_function, self.variant.key, self.name, f"{what}: {name}").recipe
        return {name if part == "code" else part: digest for part, digest in found.items()}


def job_of(experiment: Experiment, plan: Plan, name: str, fold: int, repeat: int = 0) -> Job:
    """Made once: a run must see one key for a job from start to end. `name` is an explanation's or a variant's."""
    origin = plan, name, fold, repeat
    if origin not in experiment.origins:
        experiment.origins[origin] = plan(Trial(experiment, name, fold, repeat))
    return experiment.origins[origin]


class _EpochClock:
    def __init__(self) -> None:
        self.ends: list[float] = []

    def load(self) -> None:
        return None

    def save(self, state: dict[str, Any]) -> None:
        self.ends.append(time.perf_counter())


def jobs_among(inputs: dict[str, Any]) -> tuple[Job, ...]:
    return tuple(value for value in _spread(inputs).values() if isinstance(value, Job))


def resolved(inputs: dict[str, Any], load: Callable[[Job], Any]) -> dict[str, Any]:
    def result(value: Any) -> Any:
        return [load(job) for job in value] if _are_jobs(value) else load(value) if isinstance(value, Job) else value

    return {name: result(value) for name, value in inputs.items()}


def _spread(inputs: dict[str, Any]) -> dict[str, Any]:
    several = {f"{name} {k}": job for name, value in inputs.items() if _are_jobs(value) for k, job in enumerate(value)}
    return {name: value for name, value in inputs.items() if not _are_jobs(value)} | several


def _are_jobs(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(each, Job) for each in value)


def _plain(value: Any) -> Any:
    """As JSON gives it back, so that a recipe equals its stored record. An array stands for its digest."""
    if isinstance(value, Split):
        held_out = value.test if value.held_out is None else value.held_out  # measuring fewer retrains nothing
        samples = {"data": value.samples.fingerprint, "samples": samples_digest(value.train, held_out)}
        return samples | {"seed": int(value.seed), "fold": value.fold, "repeat": value.repeat}
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
    return value.item() if isinstance(value, np.generic) else value
