"""Running probes directly, without pytest's harness."""

import torch

from faithfulness_tests import Study
from faithfulness_tests.harness.scheduler import execute
from faithfulness_tests.store.experiment import Experiment
from faithfulness_tests.store.jobs import with_needs
from faithfulness_tests.store.store import Store


def make_experiment(folder, device="cpu", **settings):
    store = Store(folder / "store")
    store.create()
    return Experiment(Study(**settings), store, torch.device(device))


def result(experiment, probe, name, fold=0, repeat=0):
    job = experiment.job(probe, name, fold, repeat)
    for each in with_needs([job]):
        if not experiment.store.holds(each.kind, each.key):
            execute(each, experiment.store)
    return experiment.load(job)


def measured(experiment, name, *probes):
    return [
        {key: array for probe in probes for key, array in result(experiment, probe, name, *training).items()}
        for training in experiment.trainings(None)
    ]
