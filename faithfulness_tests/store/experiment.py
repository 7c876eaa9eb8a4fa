"""A study opened on a store and a device."""

import hashlib
from collections.abc import Callable, Collection
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.jobs import MODEL, Job
from faithfulness_tests.store.store import Store, file_digest
from faithfulness_tests.store.trials import Measurement, Trial
from faithfulness_tests.store.users_code import Once, UsersCode
from faithfulness_tests.study import Study
from faithfulness_tests.tasks.folds import without_leaks
from faithfulness_tests.tasks.splits import Samples, Split


class Experiment:
    def __init__(
        self,
        study: Study,
        store: Store,
        device: torch.device,
        settings_files: Collection[str] = (),
        progress: Callable[[int, int], None] = lambda done, total: None,
        once: Once = lambda name, compute: compute(),
    ) -> None:
        self.study, self.task, self.store, self.device, self.progress = study, study.task, store, device, progress
        self.once: Once = lambda name, compute: once(f"{study.task.part} {name}", compute)
        self.users_code = UsersCode(Fingerprinter(settings_files), store.locks.run, store.locks.say, self.once)
        self.parts = [
            self,
            *(Experiment(part, store, device, settings_files, progress, once) for part in study.parts[1:]),
        ]
        self.origins: dict[tuple[Measurement, str, int, int], Job] = {}
        self.arrays = lru_cache(maxsize=128)(self.load)  # a variant's fold and pooled tests read the same few
        self.file_digest = cache(file_digest)
        self._met: set[tuple[str, ...]] = set()

    @cached_property
    def samples(self) -> Samples:
        return self.task.open(self)

    @cached_property
    def assignment(self) -> np.ndarray | None:
        """Each sample's test fold, unless the user gave the folds."""
        study = self.study
        return None if isinstance(study.folds, tuple) else self.samples.cut(study.folds, study.seed)

    @cached_property
    def folds_id(self) -> str:
        folds = self.study.folds if self.assignment is None else self.assignment.tolist()
        return hashlib.sha256(repr((self.samples.names or self.samples.fingerprint, folds)).encode()).hexdigest()[:12]

    @cached_property
    def splits(self) -> list[Split]:
        study, samples, cut = self.study, self.samples, self.assignment
        if cut is None:
            pairs = without_leaks(study.folds, samples.groups)
        else:
            pairs = [(np.flatnonzero(cut != fold), np.flatnonzero(cut == fold)) for fold in range(study.folds)]
        ordered = [[part[np.argsort(samples.sizes[part], kind="stable")] for part in pair] for pair in pairs]
        return [
            Split(self.task, samples, fold, study.seed, train, test, self.device)
            for fold, (train, test) in enumerate(ordered)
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

    def part_for(self, name: str) -> "Experiment":
        explanation = self.study.explanations.get(name)
        return next((part for part in self.parts if explanation and part.study is explanation.study), self)

    def job(self, measurement: Measurement, name: str, fold: int, repeat: int = 0) -> Job:
        """Made once: a run must see one key for a job from start to end. `name` is an explanation's or a variant's."""
        origin = measurement, name, fold, repeat
        if origin not in self.origins:
            self.origins[origin] = measurement(Trial(self.part_for(name), name, fold, repeat))
        return self.origins[origin]

    def trainings(self, name: str, fold: int | None) -> list[tuple[int, int]]:
        """The fold and repeat of each: on one fold, or on all."""
        folds = range(self.part_for(name).study.fold_count) if fold is None else [fold]
        return [(each, repeat) for each in folds for repeat in range(self.study.repeats)]
