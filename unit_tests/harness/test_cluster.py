"""Slurm's answers, from scripts that stand in for its commands, and what a local job is given."""

import os
from types import SimpleNamespace

import pytest

from faithfulness_tests.harness import cluster
from faithfulness_tests.harness.cluster import cluster_parameter

SEES_GPUS = """
import os, pathlib
def build():
    with open("seen", "a") as file:
        print(os.environ.get("SUBMITIT_EXECUTOR"), os.environ.get("CUDA_VISIBLE_DEVICES"), file=file)
    return learned()
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "bin").mkdir()

    def write(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("answer", "ended"),
    [
        ("echo 7 SUSPENDED", {}),
        ("echo 7 CONFIGURING", {}),
        ("echo 'Socket timed out' >&2; exit 1", {}),
        ("echo 7 NODE_FAIL", {"7": "NODE_FAIL"}),
        ("true", {"7": "gone from the queue"}),
        ("echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1", {"7": "gone from the queue"}),
    ],
)
def test_a_job_has_ended_only_if_the_queue_says_so_twice(command, monkeypatch, answer, ended):
    monkeypatch.setattr(cluster, "INTERVAL", 0)
    command("squeue", answer)
    queue, jobs = cluster.Queue(), [SimpleNamespace(job_id="7", state="UNKNOWN")]
    assert [queue.ended(jobs), queue.ended(jobs)] == [{}, ended]


@pytest.mark.parametrize(("state", "ended"), [("SUSPENDED", {}), ("CANCELLED by 0", {"7": "CANCELLED"})])
def test_the_accounting_answers_when_the_queue_does_not(command, monkeypatch, state, ended):
    monkeypatch.setattr(cluster, "INTERVAL", 0)
    command("squeue", "exit 1")
    queue, jobs = cluster.Queue(), [SimpleNamespace(job_id="7", state=state)]
    assert [queue.ended(jobs), queue.ended(jobs)] == [{}, ended]


@pytest.mark.slow
def test_a_lost_job_ends_the_run_without_accounting(project, command, monkeypatch):
    for name, script in {"sbatch": "echo Submitted batch job 7", "srun": "", "squeue": "", "sacct": "exit 1"}.items():
        command(name, script)
    project.study(
        "[variant('mine', 'spatial', in_band)]", "from faithfulness_tests.harness import cluster\ncluster.INTERVAL = 0"
    )
    project.write("path.py", f"import os\nos.environ['PATH'] = {os.environ['PATH']!r}")
    options = ["--faithfulness-cluster=slurm", "--faithfulness-cluster-option=slurm_use_srun=False"]
    run = project.run(*options, "-k", "wp1 and fold0", "-p", "path", "-o", "pythonpath=.")
    assert (run.status, "cluster job 7 ended without a model" in run.output) == (1, True), run.output
    assert "srun" not in next(project.folder.glob(".faithfulness/cluster-logs/*.sh")).read_text()


@pytest.mark.slow
def test_a_local_job_sees_the_gpus_that_pytest_sees(project):
    project.study("[Variant('mine', build, {'spatial': 'site'})]", SEES_GPUS, epochs=1)
    project.write("gpus.py", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '2,3'")
    project.run("--faithfulness-cluster=local", "-k", "wp1 and fold0", "-p", "gpus", "-o", "pythonpath=.")
    assert set((project.folder / "seen").read_text().splitlines()) == {"None 2,3", "local 2,3"}


@pytest.mark.parametrize(
    ("text", "value"), [("a=False", False), ("a=true", True), ("a=4", 4), ("mem_gb=0.5", 0.5), ("a=1:00:00", "1:00:00")]
)
def test_options_have_types(text, value):
    assert repr(cluster_parameter(text)[1]) == repr(value)
