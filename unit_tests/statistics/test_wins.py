"""Shares of samples won: their interval, and the rules that rest on them."""

import numpy as np
import pytest
from scipy.stats import binomtest
from statsmodels.stats.proportion import proportion_confint

from faithfulness_tests import ImageClassification
from faithfulness_tests.criteria.paired import compare
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.shares import Share
from faithfulness_tests.statistics.units import Units
from unit_tests import simulated
from unit_tests.experiments import by_rule
from unit_tests.simulated import counted, identified, scored


def share_of(outcomes, groups):
    return Share.of([np.array(outcomes, float)], Units([0], [np.arange(len(groups))], [groups], [""]), 0.05)


def wins(count, of):
    return np.where(np.arange(of) < count, 1.0, -0.1)


def judged(evidence, classes=None, bright=None, own=1.0, reference=None):
    scores = np.full(len(evidence), own) + 0.01 * (-1) ** np.arange(len(evidence))
    arrays = scored(scores, {"edges": 0 * scores}, reference)
    arrays |= counted(evidence, scores if bright is None else bright, classes)
    return by_rule("deletion", identified([arrays]), task=ImageClassification(), explainer="map")


@pytest.mark.parametrize("won", [0, 1, 17, 39, 40])
def test_the_interval_is_clopper_and_pearsons(won):
    share = share_of(np.arange(40) < won, np.arange(40))
    assert (share.low, share.high) == pytest.approx(proportion_confint(won, 40, method="beta"))


def test_copies_of_a_group_add_no_certainty():
    share = share_of(np.arange(200) < 180, np.arange(200) // 10)
    assert (share.low, share.high) == pytest.approx(proportion_confint(18, 20, method="beta"))


@pytest.mark.parametrize(
    ("won", "of", "verdict"),
    [(174, 200, "pass"), (158, 200, "inconclusive"), (142, 200, "fail"), (12, 12, "inconclusive"), (13, 13, "pass")],
)
def test_a_map_must_work_on_four_samples_in_five(won, of, verdict):
    assert judged(wins(won, of)).verdict == verdict


def test_the_reason_gives_the_share_and_what_is_needed():
    assert "it works on 71% of the images, and 80% are needed" in judged(wins(142, 200)).reason


def test_a_tie_is_half():
    evidence = np.where(np.arange(200) < 40, 1e-9, 1.0)
    assert judged(evidence).details["scores"]["attribution"]["wins"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("won", "of", "verdict", "is_tested"),
    [
        (20, 20, "pass", True),
        (8, 20, "fail", True),
        (13, 20, "inconclusive", True),
        (5, 5, "pass", False),
        (2, 3, "pass", False),  # one loss says little
        (3, 6, "inconclusive", False),
        (0, 6, "fail", False),
    ],
)
def test_a_class_that_hardly_moves_the_mean(won, of, verdict, is_tested):
    judgement = judged(np.concatenate([np.ones(300), wins(won, of)]), np.repeat([0, 1], [300, of]))
    rare = judgement.details["scores"]["attribution"]["classes"][1]
    assert (judgement.verdict, rare["tested"], rare["wins"]) == (verdict, is_tested, pytest.approx(won / of))
    assert ("untested on class 1" in judgement.reason) == (verdict == "pass" and not is_tested)


@pytest.mark.parametrize(("lead", "verdict"), [(0.06, "pass"), (0.04, "fail")])
def test_bright_spots_must_lead_by_a_twentieth_of_the_score(lead, verdict):
    assert judged(np.ones(100), bright=lead + 0.01 * (-1) ** np.arange(100)).verdict == verdict


def test_where_no_map_leads_a_random_one_winning_half_is_no_fail():
    """A model that treats all its features alike has a flat true map."""
    judgement = judged(wins(100, 200), own=0.0, reference=np.zeros(200))
    assert (judgement.verdict, "removal can't tell" in judgement.reason) == ("inconclusive", True)


@pytest.mark.parametrize("truth", [{"wins": 0.75}, {"last_class_wins": 0.5}, {"bright_lead": 0.0}])
def test_stopping_early_keeps_false_passes_rare(truth):
    rng = np.random.default_rng(0)
    passes = sum(simulated.stopped_for_a_reader(rng, **truth).verdict == "pass" for _ in range(40))
    assert binomtest(passes, 40, 0.025, alternative="greater").pvalue > 0.05


def test_samples_that_are_there_are_asked_for_before_new_data():
    gains = 0.05 + (-1.0) ** np.arange(24)
    units = Units([0], [np.arange(24)], [np.arange(24)], [""], cap="samples", available=400)
    reason = compare("a control", [0 * gains], [gains], units, Thresholds(), margin=0.05).reason
    assert "first measure all with `samples=400` (--faithfulness-samples=400)" in reason


def test_one_training_that_clearly_loses_fails_a_comparison_of_recipes():
    rng = np.random.default_rng(0)
    folds = simulated.study(rng, [0.5] * 11 + [-0.5])
    assert simulated.judged(folds, of_recipe=True).verdict == "pass"
    assert simulated.of_recipe(folds).verdict == "fail"
    good = simulated.of_recipe(folds[:4])
    assert "4 of 4 trainings pass alone, so at least 47% of such trainings would" in good.reason


@pytest.mark.parametrize(
    ("won", "blind_lead", "reference", "verdict", "is_measured"),
    [
        (50, 0.0, 1.0, "pass", True),  # only the reference can excuse it
        (40, 0.0, 1.0, "inconclusive", False),  # its wins leave it undecided, excused or not
        (40, -0.5, 2.0, "fail", True),  # only the reference can make that loss a fail
    ],
)
def test_the_reference_is_measured_only_where_it_can_decide(won, blind_lead, reference, verdict, is_measured):
    alternating = (-1) ** np.arange(50)
    own = 1 + 0.01 * alternating
    evidence = np.where(np.arange(50) % 5 < won / 10, 1.0, -0.1)
    controls = {"edges": own - blind_lead + 0.3 * alternating}
    arrays = simulated.stopped(own, controls, reference * own, np.arange(50), by_sample=(evidence, own, None))
    everything = scored(own, controls, reference * own, looks=2) | counted(evidence, own)
    verdicts = [
        by_rule("deletion", identified([measured]), task=ImageClassification(), explainer="map").verdict
        for measured in (arrays, everything)
    ]
    assert (verdicts, "reference/attribution" in arrays) == ([verdict, verdict], is_measured)
