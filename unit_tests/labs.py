"""Running probes directly, without pytest's harness."""

import torch

from faithfulness_tests import Study
from faithfulness_tests.harness.scheduler import execute
from faithfulness_tests.lab.jobs import with_needs
from faithfulness_tests.lab.lab import Lab
from faithfulness_tests.lab.store import Store


def make_lab(folder, device="cpu", **settings):
    store = Store(folder / "store")
    store.create()
    return Lab(Study(**settings), store, torch.device(device))


def result(lab, probe, name, fold=0, repeat=0):
    job = lab.job(probe, name, fold, repeat)
    for each in with_needs([job]):
        if not lab.store.holds(each.kind, each.key):
            execute(each, lab.store)
    return lab.load(job)


def measured(lab, name, *probes):
    return [
        {key: array for probe in probes for key, array in result(lab, probe, name, *training).items()}
        for training in lab.trainings(None)
    ]
