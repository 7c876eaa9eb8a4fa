"""A study opened on a store and a device."""

import hashlib
from collections.abc import Callable, Collection
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from faithfulness_tests.annotations.annotation import Annotation
from faithfulness_tests.data.folds import without_leaks
from faithfulness_tests.data.samples import Samples, Source
from faithfulness_tests.engine.engine import Memory
from faithfulness_tests.experiments.base_study import BaseStudy
from faithfulness_tests.models.pretrained import PretrainedModels
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.jobs import GIVEN, MODEL, Job
from faithfulness_tests.store.store import Store, file_digest
from faithfulness_tests.store.users_code import Once, UsersCode
from faithfulness_tests.tasks.splits import Split
from faithfulness_tests.tasks.task import Task

PRETRAINED_SAMPLES = 200


class Experiment:
    def __init__(
        self,
        study: BaseStudy,
        store: Store,
        device: torch.device,
        settings_files: Collection[str] = (),
        progress: Callable[[int, int], None] = lambda done, total: None,
        once: Once = lambda name, compute: compute(),
    ) -> None:
        self.study = study
        self.task = study.task
        self.store = store
        self.device = device
        self.progress = progress
        self.task.refresh()
        self.once: Once = lambda name, compute: once(f"{study.task.part} {name}", compute)
        self.users_code = UsersCode(Fingerprinter(settings_files), store.locks.run, store.locks.say, self.once)
        self.origins: dict[tuple[Any, str, int, int], Job] = {}  # by measurement, name, fold and repeat
        self.arrays = lru_cache(maxsize=128)(self.load)  # a variant's fold and pooled tests read the same few
        self.file_digest = cache(file_digest)
        self.pretrained = PretrainedModels(self.once)
        self.fitted: dict[int, Task | None] = {}  # by the identity of a network's `build`
        self.memories: dict[tuple[str, int], Memory] = {}  # by variant, and the identity of its `build`
        self.tables: dict[str, Any] = {}  # each trained model's scores, by the key of its job
        self.spot_checks: dict[str, str] = {}  # what each has found, by its key
        self.annotations: dict[str, Annotation] = {}  # by setting
        self._met: set[tuple[str, ...]] = set()

    @cached_property
    def samples(self) -> Samples:
        study = self.study
        is_trained_on = not study.all_pretrained
        if is_trained_on and not self.task.has_targets(study.data):
            raise BadInput(self.task.why_untrainable)
        most_read = None if is_trained_on else study.samples or PRETRAINED_SAMPLES
        return self.task.open(
            Source(study.data, study.seed, most_read, is_trained_on, study, self.store, self.once, self.progress)
        )

    @cached_property
    def assignment(self) -> np.ndarray | None:
        """It gives each sample's test fold, unless the user gave the folds."""
        study = self.study
        if isinstance(study.folds, tuple) or study.all_pretrained:
            return None
        return self.samples.cut(study.folds, study.seed)

    @cached_property
    def folds_id(self) -> str:
        folds = self.study.folds if self.assignment is None else self.assignment.tolist()
        samples = self.samples.names or self.samples.fingerprint
        return hashlib.sha256(repr((samples, folds)).encode()).hexdigest()[:12]

    @cached_property
    def whole(self) -> Split:
        """This is a pretrained model's one fold."""
        read = np.flatnonzero(self.samples.sizes >= 0)
        return self._split(0, read[:0], read).limited(self.study.samples or PRETRAINED_SAMPLES)

    @cached_property
    def splits(self) -> list[Split]:
        study = self.study
        cut = self.assignment
        if study.all_pretrained:
            return [self.whole]
        if cut is None:
            pairs = without_leaks(study.folds, self.samples.groups)
        else:
            pairs = [(np.flatnonzero(cut != fold), np.flatnonzero(cut == fold)) for fold in range(study.folds)]
        return [self._split(fold, *pair).limited(study.samples) for fold, pair in enumerate(pairs)]

    def annotation(self, setting: str) -> Annotation:
        """The first worker checks it on all held-out samples, and the others take its digest."""
        if setting not in self.annotations:
            study = self.study
            annotation = Annotation(setting, getattr(study, setting), self.splits[0], study.forbidden_columns)
            tests = [split.test for split in self.splits]
            if any(variant.pretrained for variant in study.judged.values()):
                tests.append(self.whole.test)
            annotation.key = self.once(setting, lambda: annotation.digest(np.unique(np.concatenate(tests))))
            self.annotations[setting] = annotation
        return self.annotations[setting]

    def load(self, job: Job) -> Any:
        """Return a finished job's result."""
        if job.kind == GIVEN:
            return job.open(None)
        stored = self.store.read_state(MODEL, job.key) if job.kind == MODEL else self.store.read_arrays(job.key)
        if stored is None:
            raise FileNotFoundError(f"The store lost '{job.label}' during the run. Run again to redo it.")
        return job.open(stored)

    def first_time(self, *what: str) -> bool:
        """Return True once for each `what`: a network needs checking on one fold only."""
        is_new = what not in self._met
        self._met.add(what)
        return is_new

    def trainings(self, name: str, fold: int | None) -> list[tuple[int, int]]:
        """List the fold and repeat of each training on one fold, or on all."""
        trainings = self.study.trainings(self.study.variant_of(name))
        return [(its_fold, repeat) for its_fold, repeat in trainings if fold in (None, its_fold)]

    def _split(self, fold: int, train: np.ndarray, test: np.ndarray) -> Split:
        train = train[np.argsort(self.samples.sizes[train], kind="stable")]
        test = test[np.argsort(self.samples.sizes[test], kind="stable")]
        removal = self.study.removal or self.task.features.removals[0]
        return Split(self.samples, fold, self.study.seed, train, test, self.device, task=self.task, removal=removal)


class Experiments(list[Experiment]):
    """These are a run's studies. The first is the user's own."""

    def of(self, name: str) -> Experiment:
        """`name` is an explanation's, or the baseline's."""
        for experiment in self[1:]:
            if name in experiment.study.explanations:
                return experiment
        return self[0]
