"""A study opened on a store and a device. It hands out subjects, whose jobs the probes describe."""

import hashlib
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import nn

from faithfulness_tests.lab import datasets
from faithfulness_tests.lab.fingerprint import fingerprint
from faithfulness_tests.lab.fitting import Build, fit, read_checkpoint, restore
from faithfulness_tests.lab.jobs import MEASUREMENT, MODEL, Job
from faithfulness_tests.lab.splits import DigitSplit, SequenceSplit, Split
from faithfulness_tests.lab.store import Store
from faithfulness_tests.study import Study, Variant
from tcc_models.data.folds import assign_folds
from tcc_models.data.mnist import read_digits, stratified_folds
from tcc_models.data.sequences import Sequences
from tcc_models.problems import BadInput
from tcc_models.training import Checkpoint, Loss, Training, seed_everything

Probe = Callable[["Subject"], Job]
TRAINING_COST = 5.0
REHEARSED_STEPS = 2


class Lab:
    def __init__(
        self,
        study: Study,
        store: Store,
        device: torch.device,
        settings_files: Collection[str] = (),
        progress: datasets.Progress = lambda done, total: None,
    ) -> None:
        self.study, self.store, self.device, self.progress = study, store, device, progress
        self.fingerprint = partial(fingerprint, settings_files=settings_files)
        self.origins: dict[tuple[Probe, str, int], Job] = {}
        self.code = cache(self.fingerprint)
        self.arrays = lru_cache(maxsize=128)(self.load)  # a variant's fold and pooled tests read the same few
        self._models: dict[int, tuple[Build, str]] = {}  # by identity: a user's callable may not be hashable
        self._met: set[tuple[str, ...]] = set()

    @cached_property
    def data_key(self) -> str:
        return datasets.prepare(self.study, self.store, self.progress)

    @cached_property
    def data(self) -> Sequences:
        return datasets.open_sequences(self.store, self.data_key)

    @cached_property
    def splits(self) -> list[SequenceSplit]:
        data, study = self.data, self.study
        folds = assign_folds(data.groups, data.illuminants, study.folds, study.seed)
        order = np.argsort(data.lengths, kind="stable")  # the order in which batches come
        return [
            SequenceSplit(fold, study.seed, order[folds[order] != fold], order[folds[order] == fold], self.device, data)
            for fold in range(study.folds)
        ]

    @cached_property
    def digit_splits(self) -> list[DigitSplit]:
        study = self.study
        assert study.digits
        images, labels = read_digits(study.digits.images, study.digits.labels)
        folds = stratified_folds(labels, study.digits.pairs, study.folds, study.seed)
        digest = hashlib.sha256(images.tobytes() + labels.tobytes()).hexdigest()
        parts = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(study.folds)]
        return [
            DigitSplit(fold, study.seed, *part, self.device, images, labels, digest) for fold, part in enumerate(parts)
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

    def job(self, probe: Probe, name: str, fold: int) -> Job:
        """Made once: a run must see one key for a job from start to end."""
        if (probe, name, fold) not in self.origins:
            self.origins[probe, name, fold] = probe(Subject(self, name, fold))
        return self.origins[probe, name, fold]

    def model_fingerprint(self, build: Build) -> str:
        if id(build) not in self._models:
            self._models[id(build)] = build, self._model_fingerprint(build)
        return self._models[id(build)][1]

    def _model_fingerprint(self, build: Build) -> str:
        """A fresh model shows what its source doesn't: classes chosen by name, and values read from files."""
        seed_everything(0)
        try:
            model: object = build()
        except BadInput:
            raise
        except Exception as error:  # training will report it, as that variant's error
            model = repr(error)
        return self.fingerprint(build, model)


@dataclass(frozen=True)
class Subject:
    """One variant on one fold. Among a job's `inputs`, another job stands for its result."""

    lab: Lab
    name: str
    fold: int

    @property
    def study(self) -> Study:
        return self.lab.study

    @property
    def variant(self) -> Variant:
        variant = self.study.judged.get(self.name, self.study.baseline_variant)
        assert variant and variant.name == self.name
        return variant

    def job(self, probe: Probe) -> Job:
        return self.lab.job(probe, self.name, self.fold)

    def measure(self, what: str, function: Callable[..., Any], cost: float = 1.0, **inputs: Any) -> Job:
        """A job that stores the arrays which `function(**inputs)` returns."""

        def compute(_: Checkpoint) -> Any:
            given = _resolved(inputs, self.lab.load)
            seed_everything(self.study.seed, self.fold)
            return function(**given)

        key = self._key(self.lab.code(function), self.study.seed, self.fold, inputs=inputs)
        return Job(self.name, self.fold, what, MEASUREMENT, key, _jobs(inputs), compute, cost=cost)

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

        code = self.lab.code(fit, objective)
        job = self._model(what, build, view, split, partial(run, split, settings, load=self.lab.load))
        key = self._key(job.key, code, self.lab.code(settings), inputs=inputs)
        return replace(job, key=key, needs=_jobs(inputs), epochs=settings.epochs, cost=TRAINING_COST, rehearse=rehearse)

    def adopt(self, build: Build, view: partial[Any], split: Split, path: Path) -> Job:
        """A job whose model was trained elsewhere."""
        try:
            sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
        except OSError as error:
            raise BadInput(f"Variant {self.name!r}: the checkpoint can't be read: {error}") from error

        def read(*_: Checkpoint) -> Any:
            return read_checkpoint(path, build, sha256)

        job = self._model("checkpoint", build, view, split, read)
        return replace(job, key=self._key(job.key, self.lab.code(read_checkpoint), sha256, inputs={}), check=read)

    def _model(self, what: str, build: Build, view: partial[Any], split: Split, compute: Callable[..., Any]) -> Job:
        def open_model(stored: dict[str, Any] | None) -> Any:
            model: nn.Module = restore(build, split, stored)
            return view(model, split, losses=stored["losses"] if stored else [])

        lab = self.lab
        made_from = lab.model_fingerprint(build), lab.code(restore, view.func), lab.code(split)
        return Job(
            self.name, self.fold, what, MODEL, self._key(*made_from, inputs=view.keywords), (), compute, open_model
        )

    def _key(self, *parts: object, inputs: dict[str, Any]) -> str:
        jobs = {name: value.key for name, value in inputs.items() if isinstance(value, Job)}
        values = {n: self.lab.code(v) if isinstance(v, FunctionType) else v for n, v in inputs.items() if n not in jobs}
        return self.lab.fingerprint(parts, self.study.threads, jobs, values)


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
