"""Classifiers that hardly err, data without labels, and probabilities in half precision."""

import numpy as np
import pytest
import torch
from torch import nn

from faithfulness_tests import ImageClassification, Labelled, Variant
from faithfulness_tests.harness.selection import built_in, lacks
from unit_tests.experiments import judged, make_experiment
from unit_tests.released.c4f7af2.program.parts import images


class TwoPaths(nn.Module):
    """Only a `share` of its logits goes through the mask."""

    def __init__(self, share):
        super().__init__()
        self.share, self.gate = share, nn.Softmax(2)

    def forward(self, images):
        cells = (images - images.mean(1, keepdim=True)).flatten(2)
        through = (cells * self.gate(40 * cells.amax(1, keepdim=True))).sum(2)
        return 16 * ((1 - self.share) * cells.amax(2) + self.share * through)


def experiment_with(folder, share, labelled):
    data = [(image, label if labelled else None) for image, label in images()]
    variant = Variant("m", TwoPaths(share), {"cells": "gate"}, pretrained=True)
    return make_experiment(folder, task=ImageClassification(), data=data, variants=[variant])


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(("share", "verdict"), [(0, "fail"), (0.05, "fail"), (0.9, "pass")])
def test_wp1_needs_a_mask_that_matters(tmp_path, share, labelled, verdict):
    found = judged(experiment_with(tmp_path, share, labelled), "m", "wp1")
    assert found.verdict == verdict
    if share < 0.1:
        # The trivial guess errs by 2/3 on three classes, and `unchanged` is 0.05.
        assert [row.delta for row in found.comparisons] == pytest.approx([0.005 * 2 / 3 if labelled else 0.005] * 3)
    if share == 0.05:
        assert {row.low > 0 and row.gain > 0.05 * row.control_mean for row in found.comparisons} == {True}


def test_what_builds_on_wp1_still_needs_labels(tmp_path):
    explanation = experiment_with(tmp_path, 1, labelled=False).study.explanations["m"]
    assert lacks(built_in()["wp1"], explanation) is None
    assert {Labelled in spec.needs for spec in built_in().values() if spec.after} == {True}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("classes", [3, 1000])
@pytest.mark.parametrize("is_cast_back", [False, True])
def test_probabilities_in_half_precision_get_no_second_softmax(dtype, classes, is_cast_back):
    task, logits = ImageClassification(), 5 * torch.randn(64, classes, generator=torch.Generator().manual_seed(0))
    targets, returned = logits.argmax(1), logits.softmax(1).to(dtype)
    outputs = task.outputs(returned.float() if is_cast_back else returned, 64)
    assert outputs.isfinite().all()
    assert task.errors(outputs, targets) == pytest.approx(1 - logits.softmax(1).amax(1).numpy(), abs=0.005)
    positive_logits = logits.abs().to(dtype)
    assert np.array_equal(task.outputs(positive_logits, 64).float(), positive_logits.float())
