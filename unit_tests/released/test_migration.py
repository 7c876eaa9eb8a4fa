"""Stores that the real ae7e843 writes are adopted."""

import json
import shutil
import sys
from importlib.metadata import version

import numpy as np
import pytest

from unit_tests import planted
from unit_tests.project import ROOT, Project
from unit_tests.released.checkouts import checked_out, run_release

pytestmark = pytest.mark.slow

STUDY = """
from dataclasses import replace
import random
from model import MyNet
from networks import Net, classifier
from faithfulness_tests import QUICK, Digits, Study, Variant

def drawing():
    model = Net()
    model.generator = random.Random(1)
    return model

mine = Variant("mine", MyNet, {"spatial": "head.attention"})
variants = [mine, Variant("drawing", drawing, {"spatial": "gate"}), "C-S"]
digits = Digits(networks=[("linear", classifier)], methods=["gradients"], pairs=[(1, 7)], epochs=1, per_class=2)
criteria = ["wp1", "wp2", "adversarial", "label_randomisation"]
small = dict(data="data.npz", frame_size=8, folds=2, epochs=1)
study = replace(QUICK, variants=variants, digits=digits, criteria=criteria, **small)
"""
ADOPTABLE = ["--faithfulness-variant=mine", "--faithfulness-variant=C-S", "--faithfulness-variant=digits"]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return checked_out("ae7e843", tmp_path_factory.mktemp("release"))


def v1_files(project, store=".faithfulness"):
    files = [file for file in (project.folder / store / "v1").rglob("*") if file.is_file()]
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


@pytest.fixture(scope="module")
def written(checkout, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("written"))
    for file in ("examples/gate/model.py", "unit_tests/released/program/networks.py"):
        shutil.copy(ROOT / file, project.folder)
    project.write("study.py", STUDY)
    assert run_release(checkout, project)["complete"]
    return project


@pytest.fixture
def project(written, tmp_path):
    project = Project(tmp_path)
    shutil.copytree(written.folder, tmp_path, dirs_exist_ok=True)
    return project


def test_trainings_are_adopted_and_v1_is_left_as_it_was(project, checkout):
    before, old = v1_files(project), json.loads((project.folder / "old" / "findings.json").read_bytes())
    assert "46 training(s) from release 0.1 that have not been adopted" in project.run("--faithfulness-dry-run").output
    project.write(
        "study.py", STUDY.replace("criteria=criteria", "criteria=[*criteria, 'placement'], search_sequences=9")
    )
    migrated = project.run(
        f"--faithfulness-migrate-from={checkout}", "--faithfulness-dry-run", "-k", "fold0", "-n", "2"
    )
    assert "adopted 34 training(s) from store v1; left 10, as their models hold state" in migrated.output
    run = project.run(*ADOPTABLE)
    assert (run.trained, run.document["complete"], v1_files(project) == before) == (0, True, True), run.output
    old_losses = [row["losses"] for row in old["losses"] if row["variant"] != "drawing"]
    assert sorted(row["losses"] for row in run.document["losses"]) == sorted(old_losses)


def test_an_edited_model_or_a_damaged_entry_is_not_adopted(project, checkout):
    project.write("model.py", (project.folder / "model.py").read_text().replace("- 3)", "- 2)"))
    for file in project.folder.glob(".faithfulness/v1/*.model"):
        if b"lstm" in file.read_bytes():
            file.write_bytes(file.read_bytes()[:-1])
    run = project.run(f"--faithfulness-migrate-from={checkout}", *ADOPTABLE[:2], "-m", "wp1")
    assert (run.trained, "they are damaged" in run.output, "other code" in run.output) == (4, True, True), run.output


def test_a_training_is_adopted_only_for_the_samples_it_was_trained_on(project, checkout):
    with np.load(project.folder / "data.npz") as data:
        np.savez(
            project.folder / "copies.npz",
            frames=np.tile(data["frames"][:60], (2, 1, 1, 1, 1)),
            illuminants=data["illuminants"],
        )
    selection = ["--faithfulness-data=copies.npz", "--faithfulness-variant=mine", "--faithfulness-criterion=wp1"]
    assert run_release(checkout, project, *selection)["run"]["trained"] == 2
    run = project.run(f"--faithfulness-migrate-from={checkout}", *selection)
    assert (run.trained, "left 2, as they were trained on other samples" in run.output) == (2, True), run.output


def test_the_pinned_store_is_adopted(released, checkout):
    written_with = json.loads((released.folder / "findings.json").read_bytes())["run"]["versions"]
    here = {"torch": version("torch"), "numpy": version("numpy"), "python": sys.version.split()[0]}
    if not here.items() <= written_with.items():
        pytest.skip("v1 keys hold the exact versions of Python, torch and NumPy")
    run = released.run("--faithfulness-store=store", f"--faithfulness-migrate-from={checkout}", study="studies:small")
    assert (run.trained, run.document["complete"]) == (0, True), run.output


def test_paper_scale_weights_of_that_release_give_the_same_estimates(checkout, tmp_path):
    project = Project(tmp_path)
    planted.write_data(tmp_path / "data.npz", "spatial", count=6)
    small = "variants=['C-S'], baseline=None, digits=None, criteria=['wp1'], data='data.npz', frame_size=64, folds=2"
    settings = f"{small}, epochs=1, precision='float32', encoder_weights='random'"
    header = "from dataclasses import replace\nfrom faithfulness_tests import PAPER\n"
    project.write("study.py", f"{header}study = replace(PAPER, {settings})\n")
    before = run_release(checkout, project)
    run = project.run(f"--faithfulness-migrate-from={checkout}")
    assert (run.trained, "go on reading linear frames" in run.output) == (0, True), run.output

    def learned(document):
        return [row["mean"] for row in document["errors"] if (row["variant"], row["condition"]) == ("C-S", "learned")]

    assert learned(run.document) == pytest.approx(learned(before), abs=1e-4)
    assert learned(project.run("--faithfulness-store=fresh").document) != pytest.approx(learned(before), abs=1e-4)
