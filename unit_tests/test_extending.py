"""A new criterion, target or explainer is one more file in the package, and no edit to any other."""

import shutil
import subprocess
import sys

import pytest

from unit_tests.project import ROOT

pytestmark = pytest.mark.slow

ADDED = {
    "test_sparsity.py": '''
from faithfulness_tests import criterion


def spread(model, batch):
    weights = batch.masks["attribution"].values.abs().flatten(1)
    return (weights > weights.amax(1, keepdim=True) / 2).float().mean(1)


@criterion(measures=[spread])
def test_sparsity(trained_models, verdict):
    """Under half of the input has over half of the highest weight."""
    verdict.require_above([-each for each in trained_models["spread"]], -0.5)
''',
    "targets/least_likely.py": """
from faithfulness_tests.targets.predicted_class import PredictedClass


class LeastLikely(PredictedClass):
    def chosen(self, intact, labels=None):
        return intact.argmin(1)
""",
    "explainers/methods/channel.py": """
from faithfulness_tests.explainers.methods import explainer


@explainer("channel", 1)
def channel(model, images, classes):
    return images[range(len(images)), classes]
""",
}
SCRIPT = """
from faithfulness_tests import ImageClassification, Study, Variant, run
from faithfulness_tests.targets.least_likely import LeastLikely
from parts import Peaks, images

for task in ImageClassification(), type("Least", (ImageClassification,), {"target": LeastLikely()})():
    seen = set()
    def noting(model, inputs, classes):
        seen.update((classes == model(inputs).argmax(1)).tolist())
        return inputs
    variant = Variant("net", Peaks(), explainers=["channel", ("noting", noting)], pretrained=True)
    results = run(Study(task=task, data=images(30), variants=[variant]), criterion=["sparsity", "deletion"])
    print("found", seen, *results.verdicts.query("explainer == 'channel' and criterion == 'sparsity'").verdict)
"""


def test_each_takes_one_file(tmp_path):
    package = shutil.copytree(ROOT / "faithfulness_tests", tmp_path / "faithfulness_tests")
    shutil.copy(ROOT / "unit_tests/released/c4f7af2/program/parts.py", tmp_path)
    for name, text in ADDED.items():
        (package / name).write_text(text)
    ended = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    found = [line for line in ended.stdout.splitlines() if line.startswith("found")]
    assert found == ["found {True} pass", "found {False} pass"], ended.stdout + ended.stderr
