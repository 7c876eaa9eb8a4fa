"""The parts of the six further criteria, and models that could slip through them."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from faithfulness_tests import ColourConstancy, Study, Variant
from faithfulness_tests.criteria.adversarial import adversaries
from faithfulness_tests.criteria.counterfactual import searched_masks
from faithfulness_tests.criteria.erasure import erase, removal_curves
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.models.trained import Batch
from faithfulness_tests.problems import BadInput
from faithfulness_tests.statistics.ranks import known_mean, rank_similarity
from unit_tests import planted
from unit_tests.criteria.test_masks import mask
from unit_tests.experiments import judged, make_experiment, measured


def test_erasure_keeps_each_rows_sum():
    removed = torch.tensor([[[True, False, False]] * 2])
    assert erase(mask([[[4, 3, 1], [2, 0, 0]]]), removed).values.tolist() == [[[0, 6, 2], [0, 1, 1]]]


def test_rank_similarity_is_spearmans():
    a, b = np.random.default_rng(0).integers(5, size=(2, 30))
    assert rank_similarity(a, b) == pytest.approx(abs(spearmanr(a, b).statistic))
    assert (rank_similarity(a, -a), rank_similarity(0 * a, b)) == pytest.approx((1, 1))


def test_a_blank_map_is_left_out_of_the_similarity():
    ramp = np.arange(5.0)
    similarities = rank_similarity(ramp, np.array([ramp, 0 * ramp, np.nan * ramp]))
    assert np.isnan(similarities[1:]).all()
    assert known_mean([similarities, np.nan * similarities], axis=1) == pytest.approx([1, np.nan], nan_ok=True)


def test_removal_follows_the_ranks_and_tries_equal_shares_once():
    asked = []

    def estimate(removed):
        """Off by as many degrees as the removed frames weigh."""
        asked.append(removed)
        angle = (removed * torch.tensor([2.0, 8, 1, 4])).sum().deg2rad()
        return torch.tensor([[angle.cos(), angle.sin(), 0]])

    batch = Batch(SimpleNamespace(task=ColourConstancy()), np.array([0]), None, torch.tensor([[1.0, 0, 0]]), None, {})
    curves = removal_curves(batch, mask([[[2, 8, 1, 4]]]), (0.1, 0.25, 0.5, 0.99), estimate, torch.Generator())
    assert curves["shares"].tolist() == [[0.25, 0.25, 0.5, 0.75]]
    assert curves["highest"][0] == pytest.approx([8, 8, 12, 14])
    assert curves["lowest"][0] == pytest.approx([1, 1, 3, 7])
    assert [int(removed.sum()) for removed in asked[:4]] == [1, 2, 3, 1]


def planted_experiment(folder, build, **settings):
    data = planted.write_data(folder / "data.npz", "spatial")
    return make_experiment(
        folder, data=data, frame_size=16, variants=[Variant("mine", build, {"spatial": "site"})], **settings
    )


def test_counterfactuals_for_most_sequences_cannot_hide_behind_the_mean(tmp_path):
    experiment = planted_experiment(tmp_path, partial(planted.Planted, "spatial", planted.after_dark, "often mirrored"))
    judgement = judged(experiment, "mine", "counterfactual")
    assert judgement.comparisons[0].low > 0
    assert judgement.details["share_found"]["spatial"] > 0.5
    assert judgement.verdict == "fail"
    assert "of the sequences have a very different mask that keeps the estimate" in judgement.reason


def test_an_edge_detector_behind_a_learned_gain_fails_model_randomisation(tmp_path):
    experiment = planted_experiment(
        tmp_path, lambda: planted.Planted("spatial", planted.GatedEdges(), "ignored"), epochs=0
    )
    assert judged(experiment, "mine", "model_randomisation").verdict == "fail"


@pytest.mark.parametrize("most", [10, 10**6, None])
def test_an_adversary_trains_on_as_many_sequences_as_the_study_allows(tmp_path, most):
    experiment = planted_experiment(
        tmp_path, partial(planted.Planted, "spatial", planted.after_dark, "mirrored"), adversary_sequences=most
    )
    teacher, *students = (job.open(None).split.train for job in job_of(experiment, adversaries, "mine", 0).needs)
    assert len(students) == 3
    for student in students:
        assert len(student) == (10 if most == 10 else len(teacher))
        assert set(student) <= set(teacher)


@pytest.mark.parametrize("most", [0, 0.5, "all"])
def test_a_bad_number_of_adversary_sequences_is_refused(most):
    with pytest.raises(BadInput, match="`adversary_sequences`"):
        Study(adversary_sequences=most)


class L2Pooled(planted.Planted):
    """A dead channel under L2 pooling: the root of zero gives every mask a NaN gradient."""

    def forward(self, frames):
        units = planted.units_of(frames, "spatial")
        weights = self.site(units).flatten(2)
        return planted.pooled(units, weights) + (weights * 0).square().sum((1, 2)).sqrt()[:, None]


def test_a_nan_gradient_never_passes_the_search(tmp_path):
    experiment = planted_experiment(tmp_path, partial(L2Pooled, "spatial", planted.after_dark))
    judgement = judged(experiment, "mine", "counterfactual")
    assert (judgement.verdict, "gradient is NaN" in judgement.reason) == ("inconclusive", True)


def test_frozen_parameters_are_randomised_like_the_others(tmp_path):
    def verdict(frozen):
        def build():
            model = planted.learned().requires_grad_(not frozen)
            model.site.score.cues.weight.data = torch.eye(planted.CUES)[:1]
            return model

        experiment = planted_experiment(tmp_path, build, epochs=0)
        return judged(experiment, "mine", "model_randomisation").verdict

    assert verdict(frozen=True) == verdict(frozen=False) == "pass"


def test_the_search_takes_as_many_sequences_as_the_study_allows(tmp_path):
    experiment = planted_experiment(tmp_path, planted.learned, search_sequences=5, search_steps=1, epochs=0)
    assert [len(fold["change/spatial"]) for fold in measured(experiment, "mine", searched_masks)] == [5] * 4
