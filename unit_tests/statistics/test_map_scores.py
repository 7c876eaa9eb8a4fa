"""The rules of the deletion score on made-up scores: the simplest false map for each, and the honest one at risk."""

import numpy as np
import pytest
from scipy.stats import pearsonr

from faithfulness_tests import ImageClassification
from faithfulness_tests.criteria.randomisation import are_mostly_the_same, sameness
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.words import OTHER_CLASS, SCRAMBLED
from unit_tests.experiments import by_rule
from unit_tests.simulated import identified, scored, stopped

COUNT = 200


def around(mean, spread=0.1, seed=0):
    """With exactly that mean."""
    noise = np.random.default_rng([seed, int(abs(mean) * 1e6)]).normal(0, spread, COUNT)
    return mean + noise - noise.mean()


def judged(*models, criterion="deletion", **settings):
    folds = identified(list(models))
    return by_rule(criterion, folds, task=ImageClassification(), explainer="map", study=Thresholds(**settings))


def measured(own, edges, reference):
    return stopped(own, {"edges": edges}, reference, np.arange(COUNT))


def test_a_map_near_the_reference_need_not_beat_a_blind_map_and_the_reason_says_so():
    found = judged(measured(around(0.75), around(0.82), around(0.82)))
    assert (found.verdict, "edges, a baseline that costs nothing" in found.reason) == ("pass", True)
    deciding = {row.control: row.verdict for row in found.comparisons if row.decides}
    assert deciding == {"a random map": "pass", "80% of the reference": "pass"}


def test_a_loss_to_a_blind_map_fails_only_clearly_under_the_reference():
    assert judged(measured(around(0.5), around(0.82), around(0.82))).verdict == "fail"
    close = judged(measured(around(0.8 * 0.82), around(0.82), around(0.82)))
    assert (close.verdict, close.lacks_data, "either side of 80%" in close.reason) == ("inconclusive", True, True)
    assert judged(scored(around(0.5), {"edges": around(0.82)})).verdict == "inconclusive"


def test_the_reference_is_measured_only_where_needed_and_undoes_no_pass():
    own, edges = around(0.4), around(0.1)
    arrays = measured(own, edges, around(0.9))
    assert ("reference/attribution" in arrays, np.isfinite(arrays["deletion/attribution"]).sum()) == (False, 20)
    for reference in (0.0, 0.1, 0.9):
        assert judged(scored(own, {"edges": edges}, around(reference))).verdict == "pass"


def test_delta_is_a_fifth_of_a_timid_reference_unless_the_user_set_it():
    timid = scored(around(0.008, 0.001), {"edges": around(0.001, 0.001)}, around(0.01, 0.001))
    found = judged(timid)
    assert (found.verdict, [row.delta for row in found.comparisons]) == ("pass", pytest.approx([0.002, 0.002]))
    assert judged(timid, deletion_margin=0.05).verdict == "fail"
    assert judged(scored(around(0.001, 0.001), {"edges": around(0, 0.001)}, around(0.01, 0.001))).verdict == "fail"


def test_a_reference_far_under_the_map_does_not_make_any_lead_enough():
    """With redundant evidence occlusion scores next to nothing, and a fifth of that would pass a lead of 2%."""
    own = around(0.5)
    arrays = scored(own, {OTHER_CLASS: own - around(0.01, 0.002)}, around(0.02, 0.002))
    found = judged(arrays, criterion="class_sensitivity")
    assert (found.verdict, found.comparisons[0].delta) == ("fail", 0.05)


@pytest.mark.parametrize(("spread", "lacks_data"), [(0, False), (1e-8, False), (0.05, True)])
def test_where_nothing_leads_a_random_map_removal_cannot_tell(spread, lacks_data):
    found = judged(measured(*(around(0, spread, seed) for seed in range(3))))
    assert (found.verdict, found.lacks_data) == ("inconclusive", lacks_data)
    assert "removal can't tell" in found.reason or lacks_data


def test_a_map_that_is_clearly_worse_than_random_fails_whatever_the_reference():
    assert judged(measured(around(-0.4), around(0), around(0))).verdict == "fail"


def test_the_share_of_samples_that_a_map_gets_wrong_is_reported():
    own = np.where(np.arange(COUNT) % 4, 0.8, 0.0)
    found = judged(scored(own, {"edges": around(0)}))
    assert found.details["scores"]["attribution"]["no_better_than_random"] == 0.25
    assert "On 25% of the 200 samples measured, it does no better than a random map." in found.reason


def test_a_model_that_needs_the_reference_is_pooled_with_one_that_does_not():
    plain, conspicuous = measured(around(0.7), around(0.69 - 0.1), around(0.8)), measured(*map(around, (0.7, 0.8, 0.8)))
    assert judged(plain, conspicuous).verdict == "pass"
    assert judged(plain, measured(*map(around, (0.3, 0.8, 0.8)))).verdict == "fail"


@pytest.mark.parametrize(
    ("scrambled", "same", "verdict"), [(0.1, 0, "pass"), (0.6, 0, "fail"), (0.0, 1, "fail"), (0.0, np.nan, "pass")]
)
def test_a_map_must_lead_that_of_scrambled_weights_and_differ_from_it(scrambled, same, verdict):
    arrays = scored(around(0.6), {SCRAMBLED: around(scrambled, seed=1)}) | {"same": np.full(COUNT, same)}
    assert judged(arrays, criterion="model_randomisation").verdict == verdict


def test_sameness_ignores_sign_and_scale_and_leaves_out_what_cannot_differ():
    ours, noise = np.random.default_rng(0).normal(size=(2, 49))
    assert pearsonr(ours, ours + 0.1 * noise).statistic < 0.999 < pearsonr(ours, ours + 0.01 * noise).statistic
    assert [sameness(ours, other) for other in (-1e-30 * ours, ours + 0.01 * noise, ours + 0.1 * noise)] == [1, 1, 0]
    assert np.isnan([sameness(ours, 0 * ours), sameness(ours[:2], noise[:2])]).all()
    assert are_mostly_the_same([np.array([1, 1, 0, np.nan, np.nan])])
    assert not are_mostly_the_same([np.array([1, np.nan, np.nan])])
