"""A study opened on a store and a device. It hands out subjects, whose jobs the probes describe."""

import hashlib
import time
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from faithfulness_tests.lab import datasets
from faithfulness_tests.lab.checkpoint_files import read_checkpoint
from faithfulness_tests.lab.fingerprint import Fingerprinter
from faithfulness_tests.lab.fitting import Build, fit, restore
from faithfulness_tests.lab.jobs import MEASUREMENT, MODEL, Job
from faithfulness_tests.lab.packages import frameworks
from faithfulness_tests.lab.recipes import Recipe, describe_function, describe_model, is_suites
from faithfulness_tests.lab.revisions import revisions
from faithfulness_tests.lab.splits import DigitSplit, SequenceSplit, Split, entropy
from faithfulness_tests.lab.store import Store, file_digest
from faithfulness_tests.lab.users_code import Agree, UsersCode
from faithfulness_tests.study import Study, Variant
from tcc_models.data.copies import first_identical
from tcc_models.data.folds import cut_folds
from tcc_models.data.mnist import read_digits, stratified_folds
from tcc_models.data.sequences import Sequences
from tcc_models.problems import BadInput
from tcc_models.training import Checkpoint, Loss, Training, seed_everything

Probe = Callable[["Subject"], Job]
TRAINING_COST = 5.0
REHEARSED_STEPS = 2
MEASURING_LIBRARIES = ("torch", "numpy", "scipy", "scikit-learn", "scikit-image", "captum", "zennit")


class Lab:
    def __init__(
        self,
        study: Study,
        store: Store,
        device: torch.device,
        settings_files: Collection[str] = (),
        progress: datasets.Progress = lambda done, total: None,
        agree: Agree = lambda name, value: value,
    ) -> None:
        self.study, self.store, self.device, self.progress = study, store, device, progress
        self.users_code = UsersCode(Fingerprinter(settings_files), store.locks.run, store.locks.say, agree)
        self.origins: dict[tuple[Probe, str, int, int], Job] = {}
        self.arrays = lru_cache(maxsize=128)(self.load)  # a variant's fold and pooled tests read the same few
        self.file_digest = cache(file_digest)
        self._met: set[tuple[str, ...]] = set()

    @cached_property
    def data_key(self) -> str:
        return datasets.prepare(self.study, self.store, self.progress)

    @cached_property
    def data(self) -> Sequences:
        return datasets.open_sequences(self.store, self.data_key)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each sequence's test fold."""
        return cut_folds(self.data.groups, self.study.folds, self.study.seed)

    @cached_property
    def folds_id(self) -> str:
        return hashlib.sha256(repr((self.data.names, self.folds.tolist())).encode()).hexdigest()[:12]

    @cached_property
    def splits(self) -> list[SequenceSplit]:
        order = np.argsort(self.data.lengths, kind="stable")  # the order in which batches come
        parts = [
            (order[self.folds[order] != fold], order[self.folds[order] == fold]) for fold in range(self.study.folds)
        ]
        return [
            SequenceSplit(fold, self.study.seed, *part, self.device, self.data.groups, self.data)
            for fold, part in enumerate(parts)
        ]

    @cached_property
    def digit_splits(self) -> list[DigitSplit]:
        study = self.study
        assert study.digits
        images, labels = read_digits(study.digits.images, study.digits.labels)
        originals = first_identical(images)
        folds = stratified_folds(labels, study.digits.pairs, study.folds, study.seed)[originals]
        digest = hashlib.sha256(images.tobytes() + labels.tobytes()).hexdigest()
        parts = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(study.folds)]
        return [
            DigitSplit(fold, study.seed, *part, self.device, originals, images, labels, digest)
            for fold, part in enumerate(parts)
        ]

    def load(self, job: Job) -> Any:
        """A finished job's result."""
        stored = self.store.read_state(MODEL, job.key) if job.kind == MODEL else self.store.read_arrays(job.key)
        if stored is None:
            raise FileNotFoundError(f"The store lost '{job.label}' during the run. Run again to redo it.")
        return job.open(stored)

    def first_time(self, *what: str) -> bool:
        """True once for each `what`: a network needs checking on one fold only."""
        is_new = what not in self._met
        self._met.add(what)
        return is_new

    def job(self, probe: Probe, name: str, fold: int, repeat: int = 0) -> Job:
        """Made once: a run must see one key for a job from start to end."""
        origin = probe, name, fold, repeat
        if origin not in self.origins:
            self.origins[origin] = probe(Subject(self, name, fold, repeat))
        return self.origins[origin]

    def trainings(self, fold: int | None) -> list[tuple[int, int]]:
        """The fold and repeat of each: on one fold, or on all."""
        folds = range(self.study.folds) if fold is None else [fold]
        return [(each, repeat) for each in folds for repeat in range(self.study.repeats)]


@dataclass(frozen=True)
class Subject:
    """One training of a variant. Among a job's `inputs`, another job stands for its result."""

    lab: Lab
    name: str
    fold: int
    repeat: int

    @property
    def split(self) -> SequenceSplit:
        return replace(self.lab.splits[self.fold], repeat=self.repeat)

    @property
    def digit_split(self) -> DigitSplit:
        return replace(self.lab.digit_splits[self.fold], repeat=self.repeat)

    @property
    def study(self) -> Study:
        return self.lab.study

    @property
    def variant(self) -> Variant:
        variant = self.study.judged.get(self.name, self.study.baseline_variant)
        assert variant and variant.name == self.name
        return variant

    def job(self, probe: Probe) -> Job:
        return self.lab.job(probe, self.name, self.fold, self.repeat)

    def measure(self, what: str, function: Callable[..., Any], cost: float = 1.0, **inputs: Any) -> Job:
        """A job that stores the arrays which `function(**inputs)` returns. `what` names its revision."""
        seeds = entropy(self.study.seed, self.fold, self.repeat)

        def compute(_: Checkpoint) -> Any:
            given = _resolved(inputs, self.lab.load)
            seed_everything(*seeds)
            return function(**given)

        code = revisions(what) if is_suites(function) else {}
        recipe = (
            code
            | frameworks(*MEASURING_LIBRARIES)
            | self._recipe(what, {"function": function, "seeds": seeds} | inputs)
        )
        return Job(
            self.name, self.fold, what, MEASUREMENT, recipe, _jobs(inputs), compute, cost=cost, repeat=self.repeat
        )

    def train(
        self,
        what: str,
        build: Build,
        view: partial[Any],
        split: Split,
        settings: Training,
        objective: Callable[..., Loss],
        **inputs: Any,
    ) -> Job:
        """A job that trains `build()` on `objective(view(model, split), **inputs)`, and is opened as that view."""

        def run(split: Split, settings: Training, checkpoint: Checkpoint, load: Callable[[Job], Any]) -> Any:
            given = _resolved(inputs, load)
            return fit(build, lambda model: objective(view(model, split), **given), split, settings, checkpoint)

        def rehearse() -> float:
            few = min(len(split.train), REHEARSED_STEPS * settings.batch_size)
            typical = split.train[(len(split.train) - few) // 2 :][:few]  # of median length
            clock = _EpochClock()
            run(replace(split, train=typical), replace(settings, epochs=2), clock, lambda job: job.open(None))
            return (clock.ends[1] - clock.ends[0]) * len(split.train) / few * settings.epochs if clock.ends else 0.0

        job = self._model(what, build, view, split, partial(run, split, settings, load=self.lab.load))
        recipe = job.recipe | revisions("training", objective.__name__) | self._recipe(what, asdict(settings) | inputs)
        return replace(
            job, recipe=recipe, needs=_jobs(inputs), epochs=settings.epochs, cost=TRAINING_COST, rehearse=rehearse
        )

    def adopt(self, build: Build, view: partial[Any], split: Split, path: Path) -> Job:
        """A job whose model was trained elsewhere."""
        try:
            sha256 = self.lab.file_digest(path)
        except OSError as error:
            raise BadInput(f"Variant {self.name!r}: the checkpoint can't be read: {error}") from error

        def read(*_: Checkpoint) -> Any:
            return read_checkpoint(path, build, sha256)

        job = self._model("checkpoint", build, view, split, read)
        return replace(
            job, recipe=job.recipe | revisions("checkpoint", "training") | {"checkpoint": sha256}, check=read
        )

    def _model(self, what: str, build: Build, view: partial[Any], split: Split, compute: Callable[..., Any]) -> Job:
        def open_model(stored: dict[str, Any] | None) -> Any:
            model: nn.Module = restore(build, split, stored)
            return view(model, split, losses=stored["losses"] if stored else [])

        network = self.lab.users_code.described(build, describe_model, self._users_key, self.name, what)
        recipe = network.recipe | frameworks("torch") | split.recipe | self._recipe(what, view.keywords)
        job = Job(self.name, self.fold, what, MODEL, recipe, (), compute, open_model, repeat=self.repeat)
        return replace(job, unseen_by_v1=network.unseen_by_v1)

    @property
    def _users_key(self) -> Any:
        study = self.study
        variant = study.judged.get(self.name) or study.baseline_variant
        return variant.key if variant and variant.name == self.name else study.digits and study.digits.key

    def _recipe(self, what: str, inputs: dict[str, Any]) -> Recipe:
        recipe: Recipe = {"threads": int(self.study.threads)}
        for name, value in inputs.items():
            if isinstance(value, Job):
                recipe.setdefault("needs", {})[name] = value.key
            elif callable(value) and is_suites(value):
                recipe[name] = value.__name__
            elif callable(value):
                role = f"{what}: {name}"
                found = self.lab.users_code.described(value, describe_function, self._users_key, self.name, role).recipe
                recipe |= {name if part == "code" else part: digest for part, digest in found.items()}
            else:
                recipe[name] = _plain(value)
        return recipe


class _EpochClock:
    def __init__(self) -> None:
        self.ends: list[float] = []

    def load(self) -> None:
        return None

    def save(self, state: dict[str, Any]) -> None:
        self.ends.append(time.perf_counter())


def _jobs(inputs: dict[str, Any]) -> tuple[Job, ...]:
    return tuple(value for value in inputs.values() if isinstance(value, Job))


def _resolved(inputs: dict[str, Any], load: Callable[[Job], Any]) -> dict[str, Any]:
    return {name: load(value) if isinstance(value, Job) else value for name, value in inputs.items()}


def _plain(value: Any) -> Any:
    """As JSON gives it back, so that a recipe equals its stored record. An array stands for its digest."""
    if isinstance(value, Split):
        return value.recipe
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
    return value.item() if isinstance(value, np.generic) else value
