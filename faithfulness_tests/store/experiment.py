"""A study opened on a store and a device. It hands out subjects, whose jobs the probes describe."""

import hashlib
from collections.abc import Collection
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
from faithfulness_tests.tasks.colour_constancy import data as datasets
from faithfulness_tests.tasks.digits.mnist import stratified_folds
from faithfulness_tests.tasks.splits import DigitSplit, SequenceSplit
from tcc_models.data.copies import first_identical
from tcc_models.data.folds import cut_folds
from tcc_models.data.sequences import Sequences


class Experiment:
    def __init__(
        self,
        study: Study,
        store: Store,
        device: torch.device,
        settings_files: Collection[str] = (),
        progress: datasets.Progress = lambda done, total: None,
        once: Once = lambda name, compute: compute(),
    ) -> None:
        self.study, self.store, self.device, self.progress = study, store, device, progress
        self.users_code = UsersCode(Fingerprinter(settings_files), store.locks.run, store.locks.say, once)
        self.origins: dict[tuple[Measurement, str, int, int], Job] = {}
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
        images, labels = datasets.digits(study.digits, self.store)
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

    def job(self, probe: Measurement, name: str, fold: int, repeat: int = 0) -> Job:
        """Made once: a run must see one key for a job from start to end."""
        origin = probe, name, fold, repeat
        if origin not in self.origins:
            self.origins[origin] = probe(Trial(self, name, fold, repeat))
        return self.origins[origin]

    def trainings(self, fold: int | None) -> list[tuple[int, int]]:
        """The fold and repeat of each: on one fold, or on all."""
        folds = range(self.study.folds) if fold is None else [fold]
        return [(each, repeat) for each in folds for repeat in range(self.study.repeats)]
