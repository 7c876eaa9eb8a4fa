"""With `max-drop`, every score on main is compared, or the run is red and names it."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch
from torch import nn

from faithfulness_tests import Columns, Inconclusive, Score, Study, Task, Unfaithful, Variant, run
from faithfulness_tests.findings.score_changes import falls
from faithfulness_tests.harness.accepted import read_changes
from faithfulness_tests.problems import BadInput
from unit_tests.project import ROOT, environment_of_a_run

DATA = [(row, None) for row in torch.randn(40, 10, generator=torch.Generator().manual_seed(0))]


class Net(nn.Module):
    def __init__(self, is_detached=False):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([4, -3, 2, -2, 1.5, 1, 0.5, 0, 0, 0]))
        self.is_detached = is_detached

    def forward(self, rows):
        return ((rows.detach() if self.is_detached else rows) @ self.weight)[:, None]


def without(columns):
    return ("e", lambda model, rows, _: rows * model.weight * (torch.arange(10) >= columns))


EXACT = without(0)
UNSIGNED = ("e", lambda model, rows, _: (rows * model.weight).abs())
GRADIENTS = "gradient-x-input"


def study_of(explainers, name="m", model=None):
    variant = Variant(name, model or Net(), explainers=explainers, pretrained=True)
    return Study(task=Task(target=Score(), features=Columns()), data=DATA, variants=[variant], criteria=["deletion"])


@pytest.fixture(scope="module")
def main(tmp_path_factory):
    folder = tmp_path_factory.mktemp("main")
    run(study_of([EXACT, GRADIENTS]), store=folder / "store", report=folder, no_page=True).require_pass()
    return folder / "findings.json"


@pytest.fixture
def gate(main, tmp_path):
    defaults = {"store": main.with_name("store"), "report": tmp_path / "report", "compare": main, "max_drop": 0.1}
    return lambda study, **options: run(study, no_page=True, **defaults | options)


@pytest.mark.parametrize(
    ("study", "named"),
    [
        (study_of([EXACT, GRADIENTS], model=Net(is_detached=True)), "m/gradient-x-input: .* test gave none"),
        (study_of([UNSIGNED, GRADIENTS]), "m/e: .* read in another way"),
        (study_of([EXACT]), "m/gradient-x-input: .* removed or renamed"),
        (study_of([EXACT, GRADIENTS], name="renamed"), "m/e: .* removed or renamed"),
    ],
)
def test_a_score_that_is_not_compared_blocks_until_it_is_accepted(gate, tmp_path, study, named):
    file = tmp_path / "accepted.toml"
    with pytest.raises(Inconclusive, match=named):
        gate(study, write_accepted=file).require_pass()
    results = gate(study, accepted=file)
    results.require_pass()
    assert "Accepted change" in repr(results)


def test_an_accepted_fall_covers_no_further_one_and_keeps_its_reason(gate, tmp_path):
    file = tmp_path / "accepted.toml"
    worse = study_of([without(1), GRADIENTS])
    with pytest.raises(Unfaithful, match="A deletion score has fallen"):
        gate(worse, write_accepted=file).require_pass()
    [change] = read_changes(file)
    file.write_text(file.read_text("utf-8").replace(change["reason"], "The first column is private."), "utf-8")
    gate(worse, accepted=file, write_accepted=file).require_pass()
    assert read_changes(file) == [change | {"reason": "The first column is private."}]
    with pytest.raises(Unfaithful):
        gate(study_of([without(2), GRADIENTS]), accepted=file).require_pass()

    gate(study_of([EXACT, GRADIENTS]), write_accepted=file).require_pass()
    assert tomllib.loads(file.read_text("utf-8")) == {"format": 2}


def test_an_entry_for_another_score_of_mains_accepts_nothing(gate, tmp_path):
    file = tmp_path / "accepted.toml"
    file.write_text('format = 3\n[[accepted_score]]\nvariant = "m/e"\nbefore = 1\nnow = 0\nreason = "Old."')
    with pytest.raises(Unfaithful):
        gate(study_of([without(1), GRADIENTS]), accepted=file).require_pass()


@pytest.mark.parametrize("lines", ['before = "high"', "now = 1", "before = nan", "before = 1\nfold = 2"])
def test_a_bad_entry_is_named(tmp_path, lines):
    file = tmp_path / "accepted.toml"
    file.write_text(f'format = 3\n[[accepted_score]]\nvariant = "m/e"\nreason = "Why."\n{lines}')
    with pytest.raises(BadInput, match="score 1"):
        read_changes(file)


def test_a_file_of_another_study_is_refused(gate):
    with pytest.raises(BadInput, match="is of another study"):
        gate(study_of(["occlusion"], name="other"))


def test_a_file_without_a_score_is_refused(gate, main, tmp_path):
    (tmp_path / "empty.json").write_text(json.dumps(json.loads(main.read_bytes()) | {"findings": []}))
    with pytest.raises(BadInput, match="has no deletion score"):
        gate(study_of([EXACT]), compare=tmp_path / "empty.json")


def test_a_retry_against_the_reports_own_findings_stays_red_and_loses_nothing(gate, main, tmp_path):
    shutil.copytree(main.parent, tmp_path / "own")
    (tmp_path / "link").symlink_to(tmp_path / "own")
    own = {"compare": tmp_path / "own/findings.json", "report": tmp_path / "link"}
    for _ in range(2):
        assert falls(gate(study_of([without(1), GRADIENTS]), **own).findings)
        assert (tmp_path / "own/compared-with.json").read_bytes() == main.read_bytes()
    assert not falls(gate(study_of([EXACT, GRADIENTS]), **own).findings)


@pytest.mark.slow
def test_the_workflows_script_blocks_a_worse_map_without_any_cache(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    environment = environment_of_a_run()
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"

    def call(*command):
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, check=False)

    def write_study(columns):
        imports = "from unit_tests.harness.test_max_drop import study_of, without"
        (project / "study.py").write_text(f"{imports}\n\nstudy = study_of([without({columns})])  {'#' * columns}\n")

    for name in ("gate.sh", "pytest.ini"):
        shutil.copy(ROOT / "examples/gate" / name, project)
    write_study(0)
    call("git", "init", str(tmp_path))
    call("git", "add", ".")
    call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Main")
    write_study(1)
    worse = call("bash", "gate.sh", "HEAD", "--faithfulness-no-page")
    assert (worse.returncode, "A score fell: m/e" in worse.stdout) == (1, True), worse.stdout + worse.stderr
    assert call("bash", "gate.sh", "0" * 40).returncode != 0
