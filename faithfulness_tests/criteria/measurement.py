"""How a function becomes a measurement: a job whose arrays are stored."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from faithfulness_tests.criteria.needs import Need
from faithfulness_tests.data.inputs import as_array, describe
from faithfulness_tests.engine.cache import REVISION, Cache, stored_cache
from faithfulness_tests.engine.kernels import fast_kernels
from faithfulness_tests.experiments.networks import Network
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import Plan, Trial, jobs_among, resolved
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.explainers.given_maps import GivenMaps
from faithfulness_tests.explainers.libraries import is_of_a_library
from faithfulness_tests.models.trained import Batch, TrainedModel, joined
from faithfulness_tests.problems import BadInput, NotApplicable
from faithfulness_tests.statistics.records import OWN
from faithfulness_tests.store.jobs import MEASUREMENT, Job
from faithfulness_tests.store.packages import frameworks
from faithfulness_tests.store.recipes import SPOT_CHECK, Recipe, is_suites, key_of
from faithfulness_tests.store.seeds import seed_everything
from faithfulness_tests.store.store import file_digest

LIBRARIES = ("torch", "numpy", "scipy", "scikit-learn", "scikit-image", "captum", "zennit")
OWN_MEASUREMENT = "own measurement"


@dataclass(frozen=True, eq=False)
class Measurement:
    """The function's parameters name what it is given: the trained `model`, a seeded `generator`, or any other input.

    One that takes a `batch` runs on each that is held out, and its arrays are joined. An input that is a job stands
    for its result, and one that the function doesn't take only goes into the key. If the function raises
    NotApplicable, only the reason is stored, in `skipped`.
    """

    function: Callable[..., Any]
    what: str  # by which a criterion asks for it
    revision: int  # raise it whenever the results change
    cost: float = 1.0
    given: Callable[[Trial], Mapping[str, Any]] = lambda trial: {}  # settings, and other trainings
    needs: Sequence[Need] = ()  # of any criterion that asks for it
    of_model: bool = False  # it needs no explainer, so all of a model's share it
    says_whose: bool = False  # its arrays name their own samples, so its criterion needs no errors
    for_explainers: Plan | None = None  # takes its place for them
    needs_many_samples: bool = False  # so it is tried out by just reading the saliency
    rule: Callable[..., Any] | None = None  # by which it stops early, if its function takes one

    @property
    def recipe(self) -> Recipe:
        return {f"revision {self.what}": self.revision}

    def takes(self, name: str) -> bool:
        return name in inspect.signature(self.function).parameters

    def __call__(self, trial: Trial, /, *, cached_with: Job | None = None, **inputs: Any) -> Job:
        """Jobs that are `cached_with` the same intact outputs share one stored cache of removals.

        They also take the same `shortcuts`, which are among their inputs.
        """
        if trial.explainer and self.for_explainers:
            return self.for_explainers(trial)
        trial = trial.of_model if self.of_model else trial
        split = trial.split
        explainer = trial.explainer
        defaults: dict[str, Any] = {}
        if self.takes("model"):
            defaults["model"] = trial.job(trained)
        defaults.update(self.given(trial))
        inputs = defaults | inputs

        def compute(_: object) -> Any:
            given = resolved(inputs, trial.experiment.load)
            if "shortcuts" in given:
                given["model"].engine = given["model"].engine.taking(given["shortcuts"]["taken"])
            if not cached_with:
                return self._measured(trial, given)
            with _cache_of(trial, cached_with, inputs["shortcuts"]) as removals:
                given["model"].engine = given["model"].engine.caching(removals)
                return self._measured(trial, given)

        def try_out() -> Any:
            if self.needs_many_samples:
                return next(inputs["model"].try_out().batches())
            brief = {"measured": split.few().test, "steps": 2}
            given = resolved(inputs, lambda job: job.try_out())
            given |= {name: value for name, value in brief.items() if name in inputs}
            return self._measured(trial, given)

        keyed = {"function": self.function, "seeds": split.entropy} | inputs
        if split.held_out is not None:
            keyed["limited to"] = split.test
        if explainer:
            keyed |= _of_explainer(trial, explainer)
        recipe = frameworks(*LIBRARIES) | trial.task_recipe(training=False) | trial.recipe(self.what, keyed)
        return Job(
            trial.name, trial.fold, self.what, MEASUREMENT, recipe | self.recipe, jobs_among(inputs),
            compute=compute,
            try_out=cache(try_out),
            cost=self.cost * (explainer.traits.cost if explainer else 1),
            repeat=trial.repeat,
        )  # fmt: skip

    def _measured(self, trial: Trial, given: dict[str, Any]) -> Any:
        seed_everything(*trial.split.entropy)
        if self.takes("generator"):
            given["generator"] = given["model"].generator()
        arguments = {name: value for name, value in given.items() if self.takes(name)}
        function = partial(self.function, **arguments)
        model: Any = given.get("model")
        try:
            with fast_kernels(model.model) if model else nullcontext():
                if not self.takes("batch"):
                    return function()
                return joined(function(batch=batch) for batch in model.batches()) | model.layer_read()
        except NotApplicable as reason:
            return {"skipped": str(reason)}


def _cache_of(trial: Trial, intact: Job, shortcuts: Job) -> AbstractContextManager[Cache]:
    recipe = trial.of_model.recipe("removals", {"intact": intact, "shortcuts": shortcuts} | trial.removing)
    recipe["revision removals"] = REVISION
    record = {"variant": trial.variant.name, "fold": trial.fold, "repeat": trial.repeat, "what": "removals"}
    return stored_cache(trial.experiment.store, key_of(recipe), record | {"recipe": recipe})


def _of_explainer(trial: Trial, explainer: Explainer) -> dict[str, Any]:
    """Return what an explainer adds to the key of a measurement."""
    method = explainer.method
    traits = explainer.traits
    digest = None
    if isinstance(method, GivenMaps):
        name = repr(("maps", trial.name, trial.fold))
        digest = trial.experiment.once(name, partial(method.digest, trial.split))
        method = digest or method.source
    keyed = {"method": method, "layer": explainer.layer, "integration steps": explainer.steps}
    if not explainer.is_users_function:
        keyed[f"revision {traits.name}"] = traits.revision
    if traits.reads == "inputs" or traits.from_a_baseline:
        keyed |= trial.removing
    if not explainer.built_in and not is_of_a_library(explainer.method) and not digest:
        keyed[SPOT_CHECK] = Network(trial).spot_checked_maps(explainer, trial.recipe("explainer", keyed))
    return keyed


def measurement(what: str, revision: int, **options: Any) -> Callable[[Callable[..., Any]], Measurement]:
    return lambda function: Measurement(function, what, revision, **options)


@cache
def as_measurement(function: Callable[[TrainedModel, Batch], Any]) -> Measurement:
    def checked(model: TrainedModel, batch: Batch) -> dict[str, Any]:
        returned = function(model, batch)
        by_key = returned if isinstance(returned, Mapping) else {None: returned}
        result: dict[str, Any] = {}
        for key, values in by_key.items():
            name = function.__name__ if key is None else f"{function.__name__}/{key}"
            array = as_array(values) if isinstance(values, Tensor) else np.asarray(values, float)
            if array.shape != batch.indices.shape:
                raise BadInput(f"`{name}` gives {describe(array)}, not one number for each of {len(batch.indices)}.")
            result[OWN + name] = array
        return result

    keyed: dict[str, Any] = {f"{function.__module__}.{function.__qualname__}": function}
    if is_suites(function):  # in a test file, where it has no revision
        keyed["file"] = file_digest(Path(inspect.getfile(function)))
    return Measurement(checked, OWN_MEASUREMENT, 1, given=lambda trial: keyed)
