"""Workers, shared stores, kills, interrupts and damage."""

import os
import shutil
import signal
import time

import pytest
import torch

from faithfulness_tests.store.store import Store
from unit_tests.project import Project

pytestmark = pytest.mark.slow

# Its training pauses in the third epoch of a model while the file `hold` exists, and says which process to kill.
PAUSING = """
import os, pathlib, time
class Pausing(Planted):
    def __init__(self):
        super().__init__("spatial", Scorer())
        self.steps = 0
    def forward(self, frames):
        self.steps += self.training
        if self.steps == 9 and len(list(pathlib.Path(".faithfulness/v2").glob("*.model"))) and os.path.exists("hold"):
            pathlib.Path(f"paused-{os.getpid()}").touch()
            while os.path.exists("hold"):
                time.sleep(0.05)
        return super().forward(frames)
"""


def pausing_study(project):
    project.study("[Variant('mine', Pausing, {'spatial': 'site'})]", PAUSING, criteria=["wp1"], folds=2, epochs=4)


def paused(project, process):
    while not (markers := list(project.folder.glob("paused-*"))):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.1)
    return int(markers[0].name.partition("-")[2])


def weights(project):
    store = Store(project.folder / ".faithfulness")
    return {path.stem: store.read_state("model", path.stem)["state"] for path in project.stored("model")}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unbroken"))
    pausing_study(project)
    return project, project.run().document


def test_any_number_of_workers_gives_the_same_findings_and_trains_each_model_once(project):
    project.study(["C-ST"], folds=2, epochs=2, criteria=["wp1", "wp2", "divergence", "lda_alignment"])
    runs = [project.run("-n", n, f"--faithfulness-store=store{n}", report=f"report{n}") for n in "024"]
    for run in runs:
        assert (run.trained, run.document["complete"]) == (6, True)
        assert [run.document[key] for key in ("findings", "errors")] == [
            runs[0].document[key] for key in ("findings", "errors")
        ]


@pytest.mark.parametrize(("how", "workers"), [(signal.SIGKILL, "0"), (signal.SIGINT, "1"), (signal.SIGTERM, "0")])
def test_a_stopped_run_is_incomplete_and_the_next_redoes_only_what_was_lost(project, unbroken, how, workers):
    pausing_study(project)
    shutil.copytree(unbroken[0].folder / "report", project.folder / "report")
    project.write("hold", "")
    process = project.start("-n", workers, page=True)
    paused(project, process)
    os.killpg(process.pid, how)
    stopped = project.finish(process)
    assert stopped.status != 0
    assert not stopped.document["complete"]
    page = (stopped.report / "index.html").read_text("utf-8")
    assert "Incomplete run" in page
    assert how == signal.SIGKILL or "interrupted" in page
    assert len(project.stored("model")) == len(project.stored("epoch")) == 1

    resumed = project.run(page=True)  # `hold` is still there: a training from scratch would pause again
    assert (resumed.trained, resumed.document["findings"]) == (1, unbroken[1]["findings"])
    torch.testing.assert_close(weights(project), weights(unbroken[0]), rtol=0, atol=0)


def test_a_killed_worker_is_never_green(project, unbroken):
    pausing_study(project)
    project.write("hold", "")
    process = project.start("-n", "1")
    os.kill(paused(project, process), signal.SIGKILL)
    run = project.finish(process)
    assert (run.status, run.document["complete"]) == (1, False)
    assert "worker process(es) died" in run.output
    again = project.run()
    assert (again.trained, again.document["findings"]) == (0, unbroken[1]["findings"])


def test_damaged_files_are_redone(project, unbroken):
    pausing_study(project)
    project.run()
    for kind in ("model", "measurement", "index", "rendered"):
        project.stored(kind)[0].write_bytes(b"damaged")
    run = project.run()
    assert "retraining mine: a stored model was damaged" in run.output
    assert (run.trained, run.document["run"]["measured"], run.document["findings"]) == (1, 1, unbroken[1]["findings"])


def test_two_runs_share_a_store_and_pruning_spares_both(project, unbroken):
    pausing_study(project)
    project.write("hold", "")
    first = project.start(report="first")
    paused(project, first)
    second = project.start(report="second")
    while not project.stored("measurement"):  # it measures the first fold, while the first run holds the second
        assert second.poll() is None, second.stdout.read()
        time.sleep(0.1)
    assert project.run("--faithfulness-prune=0B", tests=[]).output.startswith("Removed 0 entries")
    waiting = next(line for line in second.stdout if "waiting" in line)
    assert f"another run, process {first.pid} of" in waiting
    assert "the lock on mine, fold 1: model" in waiting
    (project.folder / "hold").unlink()
    runs = project.finish(first, "first"), project.finish(second, "second")
    assert [run.trained for run in runs] == [2, 0]
    assert all(run.document["findings"] == unbroken[1]["findings"] for run in runs)


def test_trainings_sent_through_submitit_survive_pre_emption(project, unbroken):
    pausing_study(project)
    project.write("hold", "")
    process = project.start("--faithfulness-cluster=local", "--faithfulness-cluster-option=max_jobs=1")
    os.kill(paused(project, process), signal.SIGUSR2)
    run = project.finish(process)
    assert (run.trained, run.document["findings"]) == (0, unbroken[1]["findings"]), run.output
    assert any("requeue" in log.read_text().lower() for log in project.folder.glob(".faithfulness/cluster-logs/*.out"))
    torch.testing.assert_close(weights(project), weights(unbroken[0]), rtol=0, atol=0)


def test_a_built_in_twin_finds_its_guide_on_the_cluster(project):
    project.study(["C-S"], folds=2, epochs=1)
    run = project.run("--faithfulness-cluster=local", "-k", "wp2 and fold0")
    assert (run.trained, run.document["complete"], len(project.stored("model"))) == (0, True, 4), run.output
