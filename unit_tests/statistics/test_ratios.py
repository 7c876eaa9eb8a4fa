"""The interval of a share over pairs."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from faithfulness_tests.statistics.ratios import Ratio


def test_pairs_that_share_nothing_have_the_robust_variance_of_a_regression():
    rng = np.random.default_rng(0)
    before = rng.normal(size=50)
    after = 0.3 * before + rng.normal(size=50)
    ratio = Ratio.of(before * after, before**2, np.arange(100).reshape(50, 2))
    fit = sm.OLS(after, before).fit(cov_type="HC0")
    assert (ratio.value, ratio.variance) == pytest.approx((fit.params[0], fit.bse[0] ** 2))


def test_where_nothing_is_seen_the_bound_is_near_clopper_and_pearsons():
    ring = np.column_stack([np.arange(100), np.roll(np.arange(100), 1)])
    ratio = Ratio.of(np.zeros(100), np.ones(100), ring)
    assert ratio.high(0.05) == pytest.approx(stats.binomtest(0, 100).proportion_ci().high, rel=0.02)
    assert ratio.low(0.05) == 0


@pytest.mark.parametrize(("samples", "group"), [(50, 1), (200, 1), (200, 5)])
def test_a_share_at_the_limit_seldom_passes_or_fails(samples, group):
    """One group in ten relies wholly on a shortcut, and the others not at all."""
    rng = np.random.default_rng(0)
    groups = np.arange(samples) // group
    verdicts = []
    for _ in range(1000):
        cheats = (rng.random(samples) < 0.1)[groups]
        order = rng.permutation(samples)
        pairs = np.column_stack([order, np.roll(order, 1)])
        pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
        ratio = Ratio.of(cheats[pairs].mean(1), np.ones(len(pairs)), groups[pairs])
        verdicts.append([ratio.high(0.05) < 0.1, ratio.low(0.05) > 0.1])
    assert np.mean(verdicts, axis=0).max() < 0.035
