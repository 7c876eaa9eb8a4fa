"""The job that gives one network of a trial: by training it, from a checkpoint, or as it came."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from faithfulness_tests.data.devices import room_on
from faithfulness_tests.data.questions import Questions
from faithfulness_tests.engine.answered import answered_by
from faithfulness_tests.engine.answerers import Answerer, answerer_for
from faithfulness_tests.engine.endpoint import Endpoint
from faithfulness_tests.engine.engine import Engine, Memory
from faithfulness_tests.engine.kernels import fast_kernels
from faithfulness_tests.engine.served import SAME_MODEL, Served, probed
from faithfulness_tests.experiments.checkpoints import checkpoint_path, require_same_folds
from faithfulness_tests.experiments.spot_checks import some_maps, some_outputs, spot_check
from faithfulness_tests.experiments.task_keys import aims
from faithfulness_tests.experiments.trials import Trial, jobs_among, plain, resolved
from faithfulness_tests.explainers.black_box import BlackBox
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.models.fitting import Build, fit, fit_by_own_loop, restore
from faithfulness_tests.models.preflight import check_loss, checked_sites, require_fresh
from faithfulness_tests.models.sigmoids import fitted_task, require_known_scale
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.models.training import Diverged, Loss
from faithfulness_tests.problems import BadInput
from faithfulness_tests.settings import Training
from faithfulness_tests.store.checkpoint_files import read_checkpoint
from faithfulness_tests.store.jobs import GIVEN, MEASUREMENT, MODEL, Job
from faithfulness_tests.store.packages import frameworks
from faithfulness_tests.store.recipes import (
    SPOT_CHECK,
    Recipe,
    describe_model,
    describe_pretrained,
    is_built_in,
    is_suites,
)
from faithfulness_tests.store.revisions import revisions
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.targets.logits import OfLogits
from faithfulness_tests.tasks.answering.task import QuestionAnswering
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.tasks.task import Task

TRAINING_COST = 5.0
REHEARSED_STEPS = 2
COMPLETED_AT_ONCE = 10  # samples, on a CPU
COST_OF_ANSWERS = 3  # writing one takes many steps


class Network:
    """It is the variant's own network on its fold, unless others are given.

    Each explainer opens the one job for itself.
    """

    def __init__(
        self, trial: Trial, build: Build | None = None, sites: Mapping[str, str] = {}, split: Split | None = None
    ) -> None:
        variant = trial.variant
        self.trial = trial
        self.variant = variant
        self.build = build or variant.build
        self.split = split or trial.split
        self.is_users = build is None or build is variant.twin
        calling = variant.calling if self.is_users else {}
        self.keywords: dict[str, Any] = {"sites": dict(sites or variant.sites)} | calling

    def view(
        self,
        module: nn.Module,
        split: Split,
        answers: Mapping[str, Any] = {},
        losses: Sequence[float] = (),
        explainer: Explainer | None = None,
        with_sites: bool = True,
    ) -> TrainedModel:
        """Return the module as measurements see it. An explainer's view has no sites."""
        memory = self.trial.experiment.memories.setdefault((self.variant.name, id(self.build)), Memory())
        if not self.variant.pretrained:  # each training has weights of its own, and only their layouts are alike
            memory = Memory(memory.layouts)
        task = self._task()
        samples = split.samples
        if isinstance(module, BlackBox):
            module = module.reading(samples.columns)
        if isinstance(task, QuestionAnswering):
            memory.answerer = memory.answerer or self._answerer(module, task)
            samples = answered_by(module, memory.answerer, task, split, answers)
        keywords = self.keywords if with_sites and not explainer else self.keywords | {"sites": {}}
        engine = Engine(module, replace(split, task=task, samples=samples), memory=memory, **keywords)
        return TrainedModel(engine, losses, explainer)

    def untrained(self) -> nn.Module:
        """Return a freshly built network, or a pretrained model as it is."""
        if self.variant.pretrained:
            return self.trial.experiment.pretrained.of(self.variant).to(self.split.device).eval()
        return restore(self.build, self.split, None)

    def trained(self, what: str, objective: Callable[..., Loss], own_loop: Any = None, **inputs: Any) -> Job:
        """Return the job that trains on `objective(model, **inputs)`.

        A variant's `train` is used instead if there is an `own_loop`, which is called alike and gives its data.
        """
        trial = self.trial
        split = self.split
        settings = Training(**trial.study.group(Training))
        if self.variant.train and own_loop and self.is_users:
            return self._by_own_loop(what, self.variant.train, own_loop, inputs)

        def run(split: Split, settings: Training, checkpoint: Any, load: Callable[[Job], Any]) -> Any:
            given = resolved(inputs, load)
            return fit(self.build, lambda net: objective(self.view(net, split), **given), split, settings, checkpoint)

        def rehearse() -> float:
            few = min(len(split.train), REHEARSED_STEPS * settings.batch_size)
            start = (len(split.train) - few) // 2
            typical = split.train[start : start + few]  # of median size
            ends: list[float] = []
            clock = SimpleNamespace(load=lambda: None, save=lambda _: ends.append(time.perf_counter()))
            run(replace(split, train=typical), replace(settings, epochs=2), clock, lambda job: job.open(None))
            if not ends:
                return 0.0
            second_epoch = ends[1] - ends[0]
            return second_epoch * len(split.train) / few * settings.epochs

        def try_out() -> Any:
            if job.needs:  # any other training shows its faults as soon as it begins
                with suppress(Diverged):
                    run(split.few(), replace(settings, epochs=1, schedule="constant"), None, lambda job: job.try_out())
            return self._try_out()

        recipe = revisions("training", objective.__name__) | trial.recipe(what, asdict(settings) | inputs)
        if (settings.optimizer, settings.schedule) == ("rmsprop", "one-cycle"):
            recipe |= revisions("one-cycle RMSprop")
        if jobs_among(inputs) and aims(split.task):  # it learns from another model's outputs or masks
            recipe |= trial.task_recipe(training=False)
        job = self._job(what, partial(run, split, settings, load=trial.experiment.load), bool(settings.epochs))
        job = self._training(job, recipe | trial.task_recipe(training=True), inputs)
        return replace(job, epochs=settings.epochs, rehearse=rehearse, try_out=try_out)

    def given(self) -> Job:
        experiment = self.trial.experiment
        job = self._job("pretrained model", lambda _: None)
        parts = self._completions(job) if self.split.task.needs_completing else []

        def open_model(_: None) -> TrainedModel:
            answers: dict[str, Any] = {}
            for part in parts:
                answers.update(experiment.store.read_arrays(part.key) or {})
            return self.view(self.untrained(), self.split, answers, explainer=self.trial.explainer)

        recipe = dict(job.recipe)
        if parts:
            recipe |= self.trial.recipe(job.what, {"completions": parts})
        return replace(job, kind=GIVEN, open=open_model, recipe=recipe, needs=tuple(parts))

    def adopted(self) -> Job:
        if self.trial.experiment.first_time("folds", self.variant.name):
            require_same_folds(self.trial.experiment, self.variant)
        try:
            path = checkpoint_path(self.variant, self.trial.fold)
            sha256 = self.trial.experiment.file_digest(path)
        except OSError as error:
            raise BadInput(f"Variant {self.trial.name!r}: the checkpoint can't be read: {error}") from error
        job = self._job("checkpoint", lambda _: read_checkpoint(path, self.build, sha256))
        recipe = job.recipe | revisions("checkpoint", "training") | {"checkpoint": sha256}
        return replace(job, recipe=recipe, check=lambda: (read_checkpoint(path, self.build, sha256), job.check()))

    def _completions(self, model: Job) -> list[Job]:
        """What the model adds to its samples is stored, so that it is worked out once, and by the true weights."""

        def part(indices: np.ndarray) -> Job:
            recipe = model.recipe | self.trial.task_recipe(training=False) | {"completed": plain(indices)}

            def compute(_: object) -> Any:
                network = self.untrained()
                with fast_kernels(network):
                    return self.view(network, self.split).split.samples.completed(indices)

            cost = COST_OF_ANSWERS * len(indices) / len(drawn)
            return Job(model.variant, 0, "answers", MEASUREMENT, recipe, (), compute, cost=cost)

        drawn = cast(Questions, self.split.samples).first_of_each(self.split.drawn)
        size = room_on(self.split.device, COMPLETED_AT_ONCE).rows
        return [part(drawn[start : start + size]) for start in range(0, len(drawn), size)]

    def _answerer(self, module: nn.Module, task: QuestionAnswering) -> Answerer:
        if not isinstance(module, Endpoint):
            return answerer_for(module, task.prompter, self.split.device)
        return Served(module, task.prompter, self.trial.experiment.store, *self._probed(module))

    def _probed(self, endpoint: Endpoint) -> tuple[list[float], str]:
        """Return what the served model makes of a fixed text, and a name that stays the same while that does."""
        experiment = self.trial.experiment
        probe = experiment.once(f"probe of {self.variant.name}", partial(probed, endpoint))
        recipe = {"served as": endpoint.model}
        subject = f"The served model {endpoint.model}"
        return probe, spot_check(experiment, subject, recipe, lambda: np.array(probe), False, SAME_MODEL)

    def _task(self) -> Task:
        """Return the task, with a target that knows whether this network ends in a sigmoid."""
        fitted = self.trial.experiment.fitted
        split = self.split
        if not isinstance(split.task.target, OfLogits) or is_built_in(self.build) or isinstance(self.build, BlackBox):
            return split.task
        if id(self.build) not in fitted:
            with same_draws(0, split.device):
                fitted[id(self.build)] = fitted_task(lambda: Engine(self.untrained(), split, **self.keywords))
        return fitted[id(self.build)] or split.task

    def _by_own_loop(self, what: str, loop: Callable[..., object], data: Any, inputs: dict[str, Any]) -> Job:
        def run(model: nn.Module) -> object:
            with data(self.view(model, self.split), **resolved(inputs, self.trial.experiment.load)) as dataset:
                return loop(model, dataset)

        job = self._job(what, lambda _: fit_by_own_loop(self.build, run, self.split))
        return self._training(job, revisions("own loop") | self.trial.recipe(what, {"train": loop} | inputs), inputs)

    def _training(self, job: Job, recipe: dict[str, Any], inputs: dict[str, Any]) -> Job:
        recipe = self.split.task.training_recipe(job.recipe | recipe, self.split.samples)
        return replace(job, recipe=recipe, needs=jobs_among(inputs), trains=True, cost=TRAINING_COST)

    def spot_checked_maps(self, explainer: Explainer, recipe: Recipe) -> str:
        """Name what a user's explainer makes of the pretrained model, or of an untrained one, in this run."""
        first = self._on_first_fold()

        def measure() -> np.ndarray:
            return some_maps(first.view(first.untrained(), first.split, explainer=explainer))

        recipe = recipe | {"of": first._job("model", None).key}
        return spot_check(self.trial.experiment, f"The map of {self.trial.name}", recipe, measure, False)

    def _spot_checked_outputs(self, network: Recipe) -> Recipe:
        """Only the user's own code can read what no key sees. With `key`, the user has taken that on."""
        variant = self.variant
        if isinstance(self.build, Endpoint):
            return {SPOT_CHECK: self._probed(self.build)[1]}
        is_ours = is_suites(self.build) or is_built_in(self.build)
        if is_ours or (variant.key is not None and not variant.pretrained):
            return {}
        first = self._on_first_fold()

        def measure() -> np.ndarray:
            return some_outputs(first.view(first.untrained(), first.split, with_sites=False))

        recipe = network | plain(first.split) | first.trial.recipe("model", self.keywords)
        subject = f"The output of {variant.name}"
        name = spot_check(self.trial.experiment, subject, recipe, measure, unnamed_at_first=not variant.pretrained)
        return {SPOT_CHECK: name} if name else {}

    def _on_first_fold(self) -> "Network":
        first = copy.copy(self)
        first.trial = replace(self.trial, fold=0, repeat=0)
        first.split = first.trial.split
        return first

    def _describe(self, build: Any, fingerprint: Any) -> Any:
        if self.variant.pretrained:
            return describe_pretrained(build, self.trial.experiment.pretrained.of(self.variant), fingerprint)
        return describe_model(build, fingerprint)

    def _job(self, what: str, compute: Any, has_loss: bool = False) -> Job:
        trial = self.trial
        variant = self.variant
        network = trial.experiment.users_code.described(self.build, self._describe, variant.key, variant.name, what)
        recipe = network.recipe | frameworks("torch") | plain(self.split) | trial.recipe(what, self.keywords)
        recipe |= self._spot_checked_outputs(network.recipe)

        def check() -> None:
            if trial.experiment.first_time(recipe["model"], variant.name):
                if not variant.pretrained:
                    require_fresh(self.build)
                fresh = checked_sites(self.untrained(), trial.split, self.view)
                if variant.pretrained:
                    require_known_scale(fresh.engine)
                if has_loss:
                    check_loss(fresh)

        job = Job(variant.name, trial.fold, what, MODEL, recipe, (), compute, self.opened, check, self._try_out)
        return replace(job, repeat=trial.repeat, unseen_by_v1=network.unseen_by_v1)

    def opened(self, stored: dict[str, Any] | None, split: Split | None = None) -> TrainedModel:
        split = split or self.split
        losses = stored["losses"] if stored else []
        return self.view(restore(self.build, split, stored), split, losses=losses, explainer=self.trial.explainer)

    def _try_out(self) -> TrainedModel:
        fresh = self.opened(None, self.split.few())
        with torch.no_grad():
            fresh.engine.forward(self.split.load(fresh.split.test[:1])[0])  # which gives any lazy layer its weights
        return fresh
