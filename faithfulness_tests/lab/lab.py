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
from faithfulness_tests.lab.splits import DigitSplit, SequenceSplit, Split, entropy
from faithfulness_tests.lab.store import Store, file_digest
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
        self.origins: dict[tuple[Probe, str, int, int], Job] = {}
        self.code = cache(self.fingerprint)
        self.arrays = lru_cache(maxsize=128)(self.load)  # a variant's fold and pooled tests read the same few
        self.file_digest = cache(file_digest)
        self._models: dict[int, tuple[Build, str]] = {}  # by identity: a user's callable may not be hashable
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
        except (Exception, SystemExit) as error:  # training will report it, as that variant's error
            model = repr(error)
        return self.fingerprint(build, model)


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
        """A job that stores the arrays which `function(**inputs)` returns."""
        seeds = entropy(self.study.seed, self.fold, self.repeat)

        def compute(_: Checkpoint) -> Any:
            given = _resolved(inputs, self.lab.load)
            seed_everything(*seeds)
            return function(**given)

        key = self._key(self.lab.code(function), seeds, inputs=inputs)
        return Job(self.name, self.fold, what, MEASUREMENT, key, _jobs(inputs), compute, cost=cost, repeat=self.repeat)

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
            sha256 = self.lab.file_digest(path)
        except OSError as error:
            raise BadInput(f"Variant {self.name!r}: the checkpoint can't be read: {error}") from error

        def read(*_: Checkpoint) -> Any:
            return read_checkpoint(path, build, sha256)

        job = self._model("checkpoint", build, view, split, read)
        return replace(
            job,
            key=self._key(job.key, self.lab.code(read_checkpoint), sha256, inputs={}),
            check=read,
            checkpoint=sha256,
        )

    def _model(self, what: str, build: Build, view: partial[Any], split: Split, compute: Callable[..., Any]) -> Job:
        def open_model(stored: dict[str, Any] | None) -> Any:
            model: nn.Module = restore(build, split, stored)
            return view(model, split, losses=stored["losses"] if stored else [])

        lab = self.lab
        made_from = lab.model_fingerprint(build), lab.code(restore, view.func), lab.code(split)
        return Job(
            self.name,
            self.fold,
            what,
            MODEL,
            self._key(*made_from, inputs=view.keywords),
            (),
            compute,
            open_model,
            repeat=self.repeat,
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
