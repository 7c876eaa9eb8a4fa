"""Running measurements and criteria directly, without pytest's harness."""

from functools import partial

import torch

from faithfulness_tests import ColourConstancy, Study, TrainedModels
from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.harness.judging import judge
from faithfulness_tests.harness.scheduler import execute
from faithfulness_tests.harness.selection import built_in
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.store.jobs import GIVEN, with_needs
from faithfulness_tests.store.store import Store

DELETION = built_in()["deletion"].measurements[-1]  # which stops by the rule of its test


def make_experiment(folder, device="cpu", **settings):
    return experiment_of(Study(**settings), folder, device)


def experiment_of(study, folder, device="cpu"):
    store = Store(folder / "store")
    store.create()
    return Experiment(study, store, torch.device(device))


def result(experiment, measurement, name, fold=0, repeat=0):
    job = job_of(experiment, measurement, name, fold, repeat)
    _complete(experiment, job)
    return experiment.load(job)


def _complete(experiment, job):
    for each in with_needs([job]):
        if each.kind != GIVEN and not experiment.store.holds(each.kind, each.key):
            if each.shared:
                each.shared.do(partial(_failures, experiment))
            execute(each, experiment.store)


def _failures(experiment, jobs):
    failures = {}
    for job in jobs:
        try:
            _complete(experiment, job)
        except Exception as error:
            failures[job] = error
    return failures


def measured(experiment, name, *measurements):
    return [
        {key: array for each in measurements for key, array in result(experiment, each, name, *training).items()}
        for training in experiment.trainings(name, None)
    ]


def models_of(folds, task=None, explainer=None, baseline=None, study=None):
    """Made-up arrays, as a criterion is given them."""
    task = task or ColourConstancy()
    thresholds = (study or Thresholds()).with_margins(task.margins)
    return TrainedModels("mine", folds, task, thresholds, None, explainer, baseline and models_of(baseline, task))


def by_rule(criterion, folds, **options):
    return judge(built_in()[criterion], models_of(folds, **options))


def judged(experiment, name, criterion, change=lambda arrays: arrays):
    """A built-in criterion's pooled judgement."""
    found = experiment.study.explanations[name]
    folds = list(map(change, measured(experiment, name, *built_in()[criterion].measurements)))
    return by_rule(criterion, folds, task=found.study.task, explainer=found.names["explainer"], study=found.study)
