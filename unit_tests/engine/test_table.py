"""One table serves all of a model's criteria, whatever happens to the workers that fill it."""

import os
import signal
import time

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import Score, Task, Variant
from faithfulness_tests.criteria.randomisation import randomised_layers
from faithfulness_tests.experiments.trials import job_of
from unit_tests.experiments import make_experiment, result
from unit_tests.project import Project

pytestmark = pytest.mark.slow

# While the file `hold` exists, the explainer `pausing` stops one run, once that has got beyond its first look.
STUDY = """
import os, pathlib, time
import torch
from torch import nn
from faithfulness_tests import *

def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 3))

rows = torch.randn(60, 12, generator=torch.Generator().manual_seed(1))

seen = set()

def pausing(model, inputs, classes):
    seen.update(inputs[:, 0].tolist())
    if len(seen) > 20 and os.path.exists("hold") and not os.path.exists("paused"):
        pathlib.Path("paused").touch()
        while os.path.exists("hold"):
            time.sleep(0.05)
    return model[0].weight.abs().sum(0).detach() * inputs.abs()

explainers = ["gradient-x-input", "occlusion", "lime", ("pausing", pausing)]
task, data = Task(target=PredictedClass(), features=Columns()), [(row, None) for row in rows]
study = Study(task=task, data=data, variants=[Variant("m", network, explainers=explainers, pretrained=True)])
"""


def results_of(run):
    assert run.document["complete"], run.output
    return [run.document[key] for key in ("findings", "ranking", "sample_scores")]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("study.py", STUDY)
    return project


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("clean"))
    project.write("study.py", STUDY)
    return project.run()


def wait_until_paused(project, process):
    while not (project.folder / "paused").exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.1)


def test_a_run_that_is_killed_between_looks_ends_as_a_clean_one(project, clean):
    project.write("hold", "")
    process = project.start()
    wait_until_paused(project, process)
    os.killpg(process.pid, signal.SIGKILL)
    assert not project.finish(process).document["complete"]
    (project.folder / "hold").unlink()
    resumed = project.run()
    assert results_of(resumed) == results_of(clean)
    assert 0 < resumed.document["run"]["measured"] < clean.document["run"]["measured"]


def test_two_runs_at_once_share_the_looks_and_equal_a_clean_one(project, clean):
    project.write("hold", "")
    first = project.start(report="first")
    wait_until_paused(project, first)
    second = project.start(report="second")
    while "waiting for another run" not in (line := second.stdout.readline()):
        assert line, "The second run ended without waiting."
    (project.folder / "hold").unlink()
    runs = [project.finish(first, "first"), project.finish(second, "second")]
    assert [results_of(run) for run in runs] == [results_of(clean)] * 2
    counts = [run.document["run"]["measured"] for run in runs]
    assert (sum(counts), min(counts) > 0) == (clean.document["run"]["measured"], True)


class Brittle(nn.Module):
    """It gives NaN if its third column alone is removed."""

    def forward(self, rows):
        is_alone = (rows[:, 2] == 0) & ((rows == 0).sum(1) == 1)
        return (rows @ torch.arange(10.0) ** 2).masked_fill(is_alone, torch.nan)


def test_a_removal_that_breaks_the_model_costs_only_the_map_that_asks_for_it(tmp_path):
    rows = 1 + torch.rand(30, 10, generator=torch.Generator().manual_seed(0))
    exact = ("exact", lambda model, rows, classes: rows * torch.arange(10.0) ** 2)
    third = ("third", lambda model, rows, classes: rows * (torch.arange(10) == 2))
    task = Task(target=Score(), remove=lambda rows, where: rows.masked_fill(where, 0))
    variant = Variant("m", Brittle(), explainers=[third, exact], pretrained=True)
    experiment = make_experiment(tmp_path, task=task, data=[(row, None) for row in rows], variants=[variant])
    for name in ("m/third", "m/exact"):  # so that their cells are asked for together
        job_of(experiment, randomised_layers, name, 0)
    assert np.isfinite(result(experiment, randomised_layers, "m/exact")["deletion/attribution"]).sum() >= 20
    with pytest.raises(FloatingPointError, match="NaN"):
        result(experiment, randomised_layers, "m/third")
