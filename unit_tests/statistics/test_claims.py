"""The two kinds of claim: their intervals, how models are pooled, and whether the advice works."""

import re

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from faithfulness_tests import criterion
from faithfulness_tests.criteria.claims import least_share
from faithfulness_tests.criteria.paired import compare
from faithfulness_tests.harness.judging import judge
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.records import Divergence
from faithfulness_tests.statistics.units import Units
from unit_tests import simulated
from unit_tests.experiments import models_of
from unit_tests.simulated import column, identified, judged, of_models, of_recipe
from unit_tests.statistics.test_paired import sample


def with_gains(gains, **options):
    """The control's error is 3, so δ is 0.15."""
    return identified([{"candidate": 3 - fold, "control": np.full(len(fold), 3.0)} for fold in gains], **options)


def interval(judgement):
    return judgement.comparisons[0].low, judgement.comparisons[0].high


def test_the_stratified_interval_by_hand():
    # Each fold's own error is √(4 / 100) = 0.2, so the pooled one is 0.1, with 396 degrees of freedom.
    folds = with_gains([sample(gain, 4) for gain in (0.6, 8, 0.5, 0.9)])
    assert interval(of_models(folds)) == pytest.approx((2.5 - 0.1966, 2.5 + 0.1966), abs=1e-4)
    assert (of_models(folds).verdict, of_recipe(folds).verdict) == ("pass", "inconclusive")
    assert "4 of 4 trainings pass alone, so at least 47%" in of_models(folds).reason


def test_the_bound_on_the_recipe():
    assert (least_share(4, 4, 0.05), least_share(10, 10, 0.05)) == pytest.approx((0.47, 0.74), abs=0.005)
    assert least_share(3, 4, 0.05) == pytest.approx(stats.binomtest(3, 4, alternative="greater").proportion_ci().low)


def test_groups_get_statsmodels_cluster_robust_error():
    rng = np.random.default_rng(0)
    groups = [rng.integers(9, size=80) for _ in range(2)]
    gains = [rng.normal(size=9)[members] + rng.normal(size=80) for members in groups]
    fits = [
        sm.OLS(fold, np.ones(80)).fit(cov_type="cluster", cov_kwds={"groups": members}, use_t=True)
        for fold, members in zip(gains, groups, strict=True)
    ]
    assert interval(judged(with_gains(gains[:1], groups=groups))) == pytest.approx(tuple(fits[0].conf_int()[0]))
    error = np.sqrt(np.mean([fit.bse[0] ** 2 for fit in fits]) / 2)
    expected = stats.t.interval(0.95, 16, np.mean(gains), error)
    assert interval(judged(with_gains(gains, groups=groups))) == pytest.approx(expected)


def test_a_fold_of_one_group_says_how_many_folds_would_do():
    groups = [np.arange(100) // size for size in (50, 50, 100, 100)]
    found = of_models(with_gains([sample(2, 1)] * 4, groups=groups))
    assert (found.verdict, "`folds=3`" in found.reason) == ("inconclusive", True)


def test_repeats_are_not_more_samples():
    gains = [sample(gain, 4) for gain in (0.2, 0.3)]
    repeated = with_gains([gains[0] + 0.1, gains[0] - 0.1, gains[1] + 0.2, gains[1] - 0.2], repeats=2)
    assert interval(judged(repeated)) == pytest.approx(interval(judged(with_gains(gains))))
    assert judged(repeated).comparisons[0].fold_gains == pytest.approx([0.2, 0.3])


def test_repeats_are_more_trainings_unless_they_are_one_training():
    means = [0.1, 2.0, 0.3, 1.5, 1.1, 0.9, 1.9, 0.2]
    repeated = with_gains([sample(gain, 1e-9) for gain in means], repeats=2)
    assert interval(of_recipe(repeated)) == pytest.approx(tuple(stats.ttest_1samp(means, 0).confidence_interval()))
    copied = with_gains([sample(gain, 1) for gain in means[:4] for _ in range(3)], repeats=3)
    assert interval(of_recipe(copied)) == pytest.approx(
        interval(of_recipe(with_gains([sample(m, 1) for m in means[:4]])))
    )


def test_one_checkpoint_is_one_sample_of_all_folds():
    gains = [sample(gain, 1, count) for gain, count in ((-0.5, 20), (1, 50), (1, 50), (1, 50))]
    found = of_models(with_gains(gains, checkpoint="one file"))
    assert interval(found) == pytest.approx(tuple(stats.ttest_1samp(np.concatenate(gains), 0).confidence_interval()))
    assert (found.verdict, "trainings" in found.reason) == ("pass", False)


def test_one_model_that_fails_fails_all_but_only_at_a_quarter_of_alpha():
    def pooled(worst):
        return of_models(with_gains([sample(gain, 1) for gain in (3, 3, worst, 3)]))

    # Its error is 0.1. δ lies 2.2 errors above −0.07, which is past t = 1.98 but short of t = 2.54.
    assert (pooled(-0.07).verdict, pooled(-0.07).details["models"]["fold 2"]) == ("pass", "fail")
    assert pooled(-0.12).verdict == "fail"
    assert pooled(-0.12).reason.startswith("1 of 4 trained models fails (fold 2).")


@pytest.mark.parametrize(
    ("odd", "verdict"),
    [
        ({"error/learned": np.full(100, 9.0)}, "inconclusive"),
        ({"candidate": 3 - sample(0, 0.01), "distance": np.full(100, 0.01)}, "inconclusive"),
        ({"candidate": 3 - sample(0.1, 9)}, "pass"),
    ],
    ids=["has not learned", "too alike", "too few samples"],
)
def test_good_trainings_do_not_carry_a_collapsed_one(odd, verdict):
    @criterion()
    def test_rule(trained_models, verdict):
        apart = Divergence(trained_models["distance"].mean(), 0.2)
        verdict.require_gain(trained_models["candidate"], over=trained_models["control"].named("c", apart))

    good = {"error/learned": np.ones(100), "constant-guess": np.full(100, 9.0), "distance": np.ones(100)}
    folds = [fold | good for fold in with_gains([sample(2, 1)] * 4)]
    folds[1] |= odd
    found = judge(test_rule.criterion, models_of(folds))
    assert (found.verdict, "(fold 1)" in found.reason) == (verdict, verdict != "pass")


@pytest.mark.parametrize("samples", simulated.SAMPLES)
def test_false_passes_are_rare(samples):
    rng, studies = np.random.default_rng(0), 600
    nulls = (simulated.study(rng, [0] * 4, simulated.SAMPLES[samples]) for _ in range(studies))
    passes = sum(judged(folds).verdict == "pass" for folds in nulls)
    assert stats.binomtest(passes, studies, 0.025, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(("rule", "effect"), [(judged, "none"), (of_recipe, "none"), (of_recipe, "normal")])
@pytest.mark.parametrize("gain", [0, 0.1])
def test_following_the_advice_decides_most_cases(rule, effect, gain):
    rng, decided = np.random.default_rng(0), []
    while len(decided) < 40:
        found = rule(simulated.study(rng, [gain] * 4, effect=simulated.EFFECTS[effect], count=50))
        if found.verdict == "inconclusive":
            repeats, count = (
                re.search(pattern, found.reason) for pattern in (r"repeats=(\d+)", r"about ([\d,]+) held")
            )
            advice = {"repeats": int(repeats[1])} if repeats else {}
            advice["count"] = int(count[1].replace(",", "")) // 4 if count else 50
            again = rule(simulated.study(rng, [gain] * 4, effect=simulated.EFFECTS[effect], **advice))
            decided.append(again.verdict != "inconclusive")
    assert np.mean(decided) > 0.5


def test_where_a_setting_limits_the_samples_the_advice_names_it():
    folds = [fold | {"limit": "search_sequences"} for fold in with_gains([sample(0.1, 4, 64)] * 4)]
    sides, units = (column(folds, "candidate"), column(folds, "control")), Units.of(folds)
    assert int(re.search(r"`search_sequences=(\d+)`", compare("c", *sides, units, Thresholds()).reason)[1]) > 64
