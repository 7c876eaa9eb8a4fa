"""Placement on models whose reliance is known, and the default criteria on every planted model."""

from functools import partial

import numpy as np
import pytest
import torch

from faithfulness_tests import Variant
from faithfulness_tests.criteria.placement import placed_masks
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.problems import BadInput
from unit_tests import experiments, misleading, planted
from unit_tests.experiments import make_experiment, result

KINDS = ("spatial", "temporal")


def experiment_of(folder, kind, variants, **settings):
    data = planted.write_data(folder / "data.npz", kind)
    return make_experiment(folder, data=data, frame_size=16, variants=variants, **settings)


def judged(experiment, name):
    return [experiments.judged(experiment, name, criterion) for criterion in ("wp1", "placement")]


@pytest.fixture(scope="module", params=KINDS)
def unfaithful(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    experiment = experiment_of(folder, request.param, misleading.unfaithful_variants(request.param, folder))
    return {name: judged(experiment, name) for name in experiment.study.judged}


def test_no_unfaithful_model_is_green(unfaithful):
    assert "pass" in {used.verdict for used, _ in unfaithful.values()}
    assert not [
        name for name, (used, placed) in unfaithful.items() if used.verdict == "pass" and placed.verdict != "fail"
    ]


def test_each_fault_is_named(unfaithful):
    named = {
        "inverted": "is inverted",
        "moved right": "moved one cell left",
        "moved one frame": "moved one frame earlier",
        "transposed": "transposed",
        "mirrored": "mirrored left to right",
        "reversed in time": "reversed in time",
        "checksum of edges": "only as a checksum",
    }
    for name in named.keys() & unfaithful.keys():
        assert named[name] in unfaithful[name][1].reason
    assert "indexing" not in unfaithful["inverted"][1].reason
    assert "1 of 4 trained models fails (fold 2)" in unfaithful["idle in one training"][0].reason
    assert "changes nothing" in unfaithful["ignored, with dropout"][0].reason


@pytest.mark.parametrize("kind", KINDS)
def test_hard_honest_models_pass(tmp_path, kind):
    experiment = experiment_of(tmp_path, kind, misleading.honest_variants(kind))
    verdicts = {name: [judgement.verdict for judgement in judged(experiment, name)] for name in experiment.study.judged}
    assert verdicts == {name: ["pass", "pass"] for name in verdicts}


def test_attention_is_scored_on_the_row_that_is_read_out(tmp_path):
    experiment = experiment_of(tmp_path, "temporal", planted.variants("temporal")[-1:], epochs=10)
    assert judged(experiment, "transformer")[1].details["scores"]["temporal"]["r"] > 0.9


class Linear(planted.Planted):
    def forward(self, frames):
        weights = self.site(planted.units_of(frames, "temporal"))
        return (weights[..., None] * frames.mean((3, 4))).sum(1)


def test_the_score_by_hand(tmp_path):
    experiment = experiment_of(
        tmp_path, "temporal", [Variant("mine", partial(Linear, "temporal", planted.edges), {"temporal": "site"})]
    )
    batch = next(result(experiment, trained, "mine").batches())
    weights, colours, light = batch.masks["temporal"].values[0, 0], batch.inputs[0].mean((2, 3)), batch.outputs[0]
    # The derivative of y / |y| is (I − uuᵀ) / |y|, and column c of that projection has the length √(1 − u_c²).
    reliance = weights * (colours * (1 - (light / light.norm()) ** 2).sqrt()).sum(1)
    expected = np.corrcoef(weights, reliance)[0, 1]
    assert result(experiment, placed_masks, "mine")["placement/temporal"][0] == pytest.approx(expected, abs=1e-5)


class Wrapped(planted.Planted):
    def __init__(self, before=lambda frames: frames, after=lambda estimates: estimates):
        super().__init__("spatial", planted.after_dark)
        self.before, self.after = before, after

    def forward(self, frames):
        return self.after(super().forward(self.before(frames)))


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"before": torch.Tensor.detach}, "skipped"),
        ({"before": lambda frames: torch.from_numpy(frames.numpy())}, "skipped"),
        ({"before": lambda frames: (frames * 255).round() / 255}, "skipped"),
        ({"before": lambda frames: frames.mul_(1.0)}, "pass"),
        ({"after": lambda estimates: estimates + (estimates * 0).square().sqrt()}, "inconclusive"),
    ],
    ids=["detached", "numpy", "rounded", "in place", "NaN"],
)
def test_models_with_odd_gradients_neither_fail_nor_pass_falsely(tmp_path, options, verdict):
    experiment = experiment_of(tmp_path, "spatial", [Variant("mine", partial(Wrapped, **options), {"spatial": "site"})])
    assert judged(experiment, "mine")[1].verdict == verdict


def test_a_model_that_no_seed_makes_repeatable_is_refused_before_training(tmp_path):
    noisy = partial(Wrapped, after=lambda estimates: estimates + np.random.default_rng().random())
    experiment = experiment_of(tmp_path, "spatial", [Variant("mine", noisy, {"spatial": "site"})])
    with pytest.raises(BadInput, match="other outputs each time"):
        job_of(experiment, trained, "mine", 0).check()
