"""What a test is given: the jobs behind it, and their stored results."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from faithfulness_tests.criteria.criterion import Case, Criterion
from faithfulness_tests.criteria.deletion.ranking import ranked
from faithfulness_tests.criteria.judgements import Judgement
from faithfulness_tests.criteria.needs import Baseline
from faithfulness_tests.criteria.trained_models import TrainedModels
from faithfulness_tests.criteria.verdict import Verdict
from faithfulness_tests.experiments.checkpoints import is_one_checkpoint
from faithfulness_tests.experiments.experiment import Experiments
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import Trial, job_of
from faithfulness_tests.harness.judging import Body, judge, judge_as_published
from faithfulness_tests.harness.scheduler import Scheduler
from faithfulness_tests.harness.selection import lacks
from faithfulness_tests.models.trained import TrainedModel
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics.units import Folds
from faithfulness_tests.store.jobs import Job, JobFailed


class Evidence:
    def __init__(self, experiments: Experiments, scheduler: Scheduler) -> None:
        self.experiments = experiments
        self.study = experiments[0].study
        self.scheduler = scheduler
        self._pooled: dict[tuple[str, str], str] = {}

    def training(self, case: Case) -> Job:
        if case.fold is None:
            raise BadInput("A criterion has a pooled test, so it can't use `trained_model`, which gives one fold.")
        return job_of(self.experiments.of(case.variant), trained, case.variant, case.fold, case.repeat)

    def own_jobs(self, spec: Criterion, case: Case) -> list[Job]:
        """Return the jobs that measure the variant, and the baseline that it is compared with."""
        baseline = self._baseline(spec, case)
        by_training = self._jobs(spec, case)
        if baseline:
            by_training += self._jobs(spec, baseline)
        return list(chain.from_iterable(by_training))

    def all_jobs(self, spec: Criterion, case: Case) -> list[Job]:
        family_jobs: list[Job] = []
        for name in self._family(spec):
            family_jobs += self.own_jobs(spec, Case(name, None))
        return self.own_jobs(spec, case) + family_jobs

    def ranking_jobs(self, tests: list[tuple[Criterion, Case]]) -> list[Job]:
        """Return the jobs that rank the explainers of each model that has several in a pooled `deletion` test."""
        candidates = []
        for spec, case in tests:
            if spec.name == "deletion" and case.fold is None:
                explanation = self.study.explanations[case.variant]
                if explanation.explainer and explanation.study is self.study:
                    candidates.append(explanation)
        main = self.experiments[0]
        jobs: list[Job] = []
        for explanation in candidates:
            of_same_model = [other for other in candidates if other.variant is explanation.variant]
            if len(of_same_model) > 1 or self.study.task.cites(self.study.data):
                name = explanation.name
                jobs += [job_of(main, ranked, name, fold, repeat) for fold, repeat in main.trainings(name, None)]
        return jobs

    def trained_model(self, case: Case) -> TrainedModel:
        job = self.training(case)
        self.scheduler.require([job])
        model = self.experiments[0].load(job)
        model.variant = case.variant
        return model

    def trained_models(self, spec: Criterion, case: Case) -> TrainedModels:
        baseline = self._baseline(spec, case)
        return replace(self._models(spec, case), baseline=self._models(spec, baseline) if baseline else None)

    def unmeasured(self, spec: Criterion, case: Case, reason: str) -> TrainedModels:
        """Return the models with only their errors measured, marked so that the criterion is skipped for `reason`."""
        models = self._models(replace(spec, measures=()), case)
        return replace(models, measured=[{**fold, "skipped": np.array(reason)} for fold in models.measured])

    def judgement(
        self, spec: Criterion, case: Case, models: TrainedModels, body: Body | None = None, given: Verdict | None = None
    ) -> Judgement:
        paired = judge(spec, models, body, given)
        names = self._family(spec)
        if case.variant not in names:
            return paired
        family: dict[str, Folds | None] = dict.fromkeys(names)
        for name in names:
            with suppress(JobFailed):  # another variant's error is its alone
                folds = self._measured(spec, Case(name, None))
                family[name] = None if any("skipped" in fold for fold in folds) else folds
        return judge_as_published(spec, models, family, paired)

    def pooled_verdict(self, spec: Criterion, variant: str) -> str:
        """Another worker may run that test, so its rule is applied here too."""
        if (spec.name, variant) not in self._pooled:
            case = Case(variant, None)
            self._pooled[spec.name, variant] = self.judgement(spec, case, self.trained_models(spec, case)).verdict
        return self._pooled[spec.name, variant]

    def is_one_model(self, case: Case) -> bool:
        variant = self.study.subject(case.variant).variant
        return variant.weights is not None and is_one_checkpoint(self.experiments[0], variant)

    def _models(self, spec: Criterion, case: Case) -> TrainedModels:
        study = self.experiments.of(case.variant).study
        explanation = self.study.explanations.get(case.variant)
        explainer = explanation.names["explainer"] if explanation else None
        load = partial(self._loaded, case.variant)
        models = TrainedModels(case.variant, self._measured(spec, case), study.task, study.thresholds, load, explainer)
        return replace(models, is_pretrained=study.variant_of(case.variant).pretrained)

    def _baseline(self, spec: Criterion, case: Case) -> Case | None:
        baseline = self.study.baseline_variant if Baseline in spec.needs else None
        return Case(baseline.name, case.fold) if baseline else None

    def _family(self, spec: Criterion) -> list[str]:
        """The published rule measures all of the study's variants, whichever tests were selected. It needs folds."""
        if not spec.published or self.study.rule != "published":
            return []
        return [
            name
            for name, explanation in self.study.explanations.items()
            if not lacks(spec, explanation) and len(explanation.folds) > 1
        ]

    def _jobs(self, spec: Criterion, case: Case) -> list[list[Job]]:
        """Return a list for each training, with a job for each of the criterion's measurements."""
        experiment = self.experiments.of(case.variant)
        return [
            [job_of(experiment, measurement, case.variant, fold, repeat) for measurement in spec.measurements]
            for fold, repeat in experiment.trainings(case.variant, case.fold)
        ]

    def _measured(self, spec: Criterion, case: Case) -> Folds:
        by_training = self._jobs(spec, case)
        self.scheduler.require(list(chain.from_iterable(by_training)))
        experiment = self.experiments.of(case.variant)
        trainings = experiment.trainings(case.variant, case.fold)
        splits = [Trial(experiment, case.variant, fold, repeat).split for fold, repeat in trainings]
        return [self._merged(jobs) | split.available for jobs, split in zip(by_training, splits, strict=True)]

    def _merged(self, jobs: list[Job]) -> dict[str, np.ndarray]:
        """A later measurement's limit is the tighter. Any other array must not hide another of its name."""
        merged: dict[str, np.ndarray] = {}
        for job in jobs:
            for name, array in self.experiments[0].arrays(job).items():
                if name in merged and name != "limit" and merged[name].tobytes() != array.tobytes():
                    raise JobFailed(f"{job.label}: another measurement of this criterion also gives an array {name!r}.")
                merged[name] = array
        return merged

    def _loaded(self, variant: str, arrays: Mapping[str, np.ndarray]) -> TrainedModel:
        return self.trained_model(Case(variant, int(arrays["fold"]), int(arrays["repeat"])))
