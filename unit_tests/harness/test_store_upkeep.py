"""What is kept, redone, listed and pruned, through real pytest."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from faithfulness_tests.harness.options import Options
from faithfulness_tests.harness.planning import check_outputs
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.store import Store
from unit_tests.harness.test_gate import LEARNED
from unit_tests.project import ROOT

SMALL = {"criteria": ["wp1"], "folds": 2, "epochs": 1}
BACKBONES = """
import timm, transformers
class Backboned(nn.Module):
    def __init__(self, source):
        super().__init__()
        self.source, self.head, self.gate = source, nn.LazyConv2d(4, 1), nn.Sigmoid()
        tiny = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
        tiny |= dict(image_size=16, patch_size=4)
        self.backbone = (
            timm.create_model("test_resnet", features_only=True, out_indices=(1,))
            if source == "timm" else transformers.ViTModel(transformers.ViTConfig(**tiny))
        )
    def forward(self, frames):
        features = self.backbone(frames.flatten(0, 1))[0]
        maps = self.head(features if self.source == "timm" else features[:, 1:].mT.unflatten(2, (4, 4)))
        return (maps[:, :3].exp() * self.gate(maps[:, 3:])).sum((2, 3)).unflatten(0, frames.shape[:2]).sum(1)
"""


def retraining(run):
    return [line.partition(": retraining ")[2] for line in run.output.splitlines() if ": retraining " in line]


def holding(state, key=""):
    build = f"lambda: Planted('spatial', partial(lambda _, units: in_band(units), {state}))"
    return f"[Variant('mine', {build}, {{'spatial': 'site'}}{key})]"


@pytest.mark.slow
def test_timm_and_transformers_backbones_get_verdicts(project):
    variants = "[Variant(name, partial(Backboned, name), {'spatial': 'gate'}) for name in ('timm', 'transformers')]"
    project.study(variants, BACKBONES, **SMALL | {"criteria": ["wp1", "placement"]})
    run = project.run()
    assert (run.document["complete"], len(run.document["findings"])) == (True, 12), run.output


@pytest.mark.slow
def test_an_edit_to_the_suite_retrains_only_with_a_new_revision(project):
    def run():
        command = [sys.executable, "-B", "-m", "pytest", *project.arguments()]  # from the copy in the working folder
        return subprocess.run(command, cwd=project.folder, capture_output=True, text=True).stderr

    settings = "variants=['C-S'], data='data.npz', criteria=['wp1', 'wp2'], folds=2, epochs=1"
    project.write("study.py", f"from faithfulness_tests import Study\nstudy = Study({settings})")
    project.run()
    before = project.stored("model") + project.stored("measurement")
    for package in ("faithfulness_tests", "tcc_models"):
        for file in shutil.copytree(ROOT / package, project.folder / package).rglob("*.py"):
            file.write_text(f"{file.read_text('utf-8')}\n# An upgrade.\n", "utf-8")
    revisions = project.folder / "faithfulness_tests" / "store" / "revisions.py"
    revisions.write_text(f"{revisions.read_text()}REVISIONS['imposed'] += 100\n")
    assert "retraining C-S: this release of the suite changed its imposed (revision" in run()
    after = project.stored("model") + project.stored("measurement")
    assert sorted(file.suffix for file in set(after) - set(before)) == [".measurement"] * 2 + [".model"] * 2


@pytest.mark.slow
def test_one_line_says_why_a_run_retrains(project):
    project.study(f"[{LEARNED}]", **SMALL)
    assert retraining(project.run()) == []
    project.study(f"[{LEARNED}]", **SMALL | {"epochs": 2})
    assert retraining(project.run("-n", "2")) == ["learned: `epochs` changed from 1 to 2."]
    project.study(f"[{LEARNED}]", frame_size=8, **SMALL)
    assert retraining(project.run("--faithfulness-dry-run")) == ["learned: the data changed."]


@pytest.mark.slow
def test_a_model_that_cannot_be_keyed_is_judged_afresh_until_it_has_a_key(project):
    project.study(holding("(n for n in [1])"), **SMALL)
    for run in (project.run(), project.run()):
        assert (run.status, run.trained, run.output.count("mine can't be keyed")) == (0, 2, 1), run.output
    trained = []
    for key in (1, 1, 2):
        project.study(holding("(n for n in [1])", f", key={key}"), **SMALL)
        trained.append((run := project.run()).trained)
    assert (trained, retraining(run)) == ([2, 0, 2], ["mine: its `key` changed."])


@pytest.mark.slow
def test_workers_share_a_training_whose_state_differs_between_them(project):
    project.study(holding("random.Random()"), "import random", **SMALL)
    run = project.run("-n", "2")
    assert (run.status, run.trained) == (0, 2), run.output


@pytest.mark.slow
def test_listing_and_pruning_by_age_and_size(project):
    def command(*options):
        return project.run(*(f"--faithfulness-{option}" for option in options), tests=[])

    for epochs in (2, 1):
        project.study(f"[{LEARNED}]", **SMALL | {"epochs": epochs})
        project.run()
    project.write(".faithfulness/v1/old.model", "kept")
    for file in project.stored("*"):
        os.utime(file, (0, time.time() - 40 * 86400))
    report = project.run().document  # which uses the entries of one epoch again
    listing = command("list-store").output
    rows = [line.split() for line in listing.splitlines() if line.split()[:2] == ["learned", "model"]]
    assert sorted(row[-2] == time.strftime("%Y-%m-%d") for row in rows) == [False, False, True, True], listing
    assert {row[-3] for row in rows} == {"kB"}

    assert (command("prune=soon").status, command("prune=60d").status, len(project.stored("model"))) == (4, 0, 4)
    pruned = command("prune=30d")
    assert (len(project.stored("model")), pruned.document) == (2, report)
    assert project.run().trained == 0
    command("prune=100 kB")
    assert 0 < sum(file.stat().st_size for file in project.stored("*")) <= 100e3
    command("prune=0B")
    assert ([file.name for file in project.stored("*")], (project.folder / ".faithfulness/v1/old.model").exists()) == (
        [".gitignore"],
        True,
    )


@pytest.mark.parametrize("folder", ["v2", "v2/locks"])
def test_an_unwritable_folder_inside_the_store_is_named(tmp_path, folder):
    """A file in its place, since root may write to a read-only folder."""
    (tmp_path / folder).parent.mkdir(exist_ok=True)
    (tmp_path / folder).touch()
    with pytest.raises(BadInput, match=f"store's folder {tmp_path / folder} can't be written to"):
        check_outputs(Options(store=tmp_path, report=tmp_path), Store(tmp_path))


@pytest.mark.slow
def test_an_unwritable_temporary_folder_is_named(project):
    project.study(f"[{LEARNED}]", **SMALL)
    project.write("scratch.py", "import tempfile\ndef pytest_configure(): tempfile.tempdir = 'data.npz'")
    run = project.run("-p", "scratch", "-o", "pythonpath=.")
    assert (run.status, "The temporary folder data.npz can't be written to" in run.output) == (4, True), run.output
