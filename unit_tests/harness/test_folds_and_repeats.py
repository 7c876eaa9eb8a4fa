"""Which samples a model is judged on, and how many models there are."""

import json
import re

import numpy as np
import pytest
import torch

from unit_tests.harness.test_gate import LEARNED
from unit_tests.planted import CUES

pytestmark = pytest.mark.slow


def with_copies(project):
    """The first 30 sequences again, rounded to 8 bits, with labels that differ in the fifth decimal."""
    with np.load(project.folder / "data.npz") as data:
        frames, lights = data["frames"], data["illuminants"]
    copies = (frames[:30] * 255).round() / 255
    np.savez(project.folder / "data.npz", frames=[*frames, *copies], illuminants=[*lights, *lights[:30].round(4)])


def save_checkpoints(project):
    for fold in range(4):
        torch.save({"site.score.cues.weight": torch.eye(CUES)[:1] * (1 + fold)}, project.folder / f"fold{fold}.pt")


def test_copies_share_a_fold_and_are_counted(project):
    with_copies(project)
    project.study(f"[{LEARNED}]", criteria=["wp1"], epochs=1)
    run = project.run()
    assert "150 sequences in 120 groups, with 30 copies" in run.output
    fold_of = {index: fold["fold"] for fold in run.document["folds"] for index in fold["indices"]}
    assert sorted(fold_of) == list(range(150))
    assert all(fold_of[index] == fold_of[120 + index] for index in range(30))
    assert run.document["folds"][0]["names"] == list(map(str, run.document["folds"][0]["indices"]))


def test_checkpoints_are_not_judged_on_other_folds_unawares(project):
    def run(extra="", **settings):
        weights = f"weights=lambda fold: f'fold{{fold}}.pt'{extra}"
        project.study(f"[Variant('mine', learned, {{'spatial': 'site'}}, {weights})]", criteria=["wp1"], **settings)
        return project.run()

    save_checkpoints(project)
    assert run().status == 0
    with_copies(project)
    stopped = run()
    assert (stopped.status, "copies (30 here)" in stopped.output) == (4, True), stopped.output
    promise = re.search(r'trained_on="\w+"', stopped.output)[0]
    resumed = run(f", {promise}")
    assert resumed.status == 0
    assert json.loads((stopped.report / "folds.json").read_bytes())["folds"] == resumed.document["folds"]
    assert run(f", {promise}", seed=1).status == 4


def test_one_checkpoint_is_one_model_whose_folds_only_inform(project):
    with_copies(project)
    save_checkpoints(project)
    torch.save({}, project.folder / "empty.pt")
    good = "Variant('good', learned, {'spatial': 'site'}, weights='fold0.pt')"
    project.study(f"[{good}, variant('idle', 'spatial', after_dark, 'ignored', weights='empty.pt')]", criteria=["wp1"])
    run = project.run()
    assert "1 failed, 5 passed, 4 skipped" in run.output
    assert (run.finding("idle", "wp1", 0)["verdict"], run.finding("idle", "wp1", 0)["blocks"]) == ("fail", False)
    assert all("train" not in run.finding(name, "wp1")["reason"] for name in ("good", "idle"))


def test_repeats_add_trainings_and_keep_the_stored_ones(project):
    project.write("test_own.py", "def test_it(trained_model):\n    assert trained_model.repeat < 2")
    settings = {"criteria": ["accuracy", "wp1"], "baseline": "'learned'", "folds": 2, "learning_rate": 0.05}
    project.study(f"[{LEARNED}]", **settings)
    once = project.run().document
    project.study(f"[{LEARNED}]", repeats=2, **settings)
    twice = project.run("test_own.py", "-v")
    assert (twice.trained, len(twice.document["findings"])) == (2, len(once["findings"]))
    assert "test_it[learned-fold1-repeat1] PASSED" in twice.output
    assert "4 of 4 trainings pass" in twice.finding("learned", "wp1")["reason"]
    assert len({tuple(row["losses"]) for row in twice.document["losses"]}) == 4
