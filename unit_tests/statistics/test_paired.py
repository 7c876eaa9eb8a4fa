import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from faithfulness_tests.criteria.judgements import combine
from faithfulness_tests.criteria.paired import compare as compare_units
from faithfulness_tests.settings import Thresholds
from faithfulness_tests.statistics.records import Divergence
from faithfulness_tests.statistics.units import Units
from unit_tests.experiments import by_rule
from unit_tests.simulated import identified

DEFAULTS, HIGH, LOW = Thresholds(), Divergence(0.5, 0.2), Divergence(0.1, 0.2)
errors = arrays(float, (4, 6), elements=st.floats(0, 20))


def compare(name, candidate, control, thresholds, **options):
    """With trainings as the units. test_claims.py has the other kind of claim."""
    units = Units.of(identified([{"control": fold} for fold in control]), of_recipe=True)
    return compare_units(name, candidate, control, units, thresholds, **options)


def sample(mean, variance, count=100):
    return mean + stats.zscore(np.arange(count), ddof=1) * variance**0.5


def judged(means, variance, divergence=HIGH, count=100):
    """The control's error is 3, so δ is 0.15."""
    control = [np.full(count, 3.0)] * len(means)
    return compare("c", [3 - sample(mean, variance, count) for mean in means], control, DEFAULTS, divergence=divergence)


@pytest.mark.parametrize(
    ("means", "variance", "low", "high", "verdict"),
    [
        ([0.6, 0.8, 0.5, 0.9], 4, 0.3818, 1.0182, "pass"),
        ([0.30, 0.31, 0.29, 0.30], 4, -0.0182, 0.6182, "inconclusive"),
        ([0.01, -0.01, 0.02, 0], 0.09, -0.0427, 0.0527, "fail"),
    ],
)
def test_worked_values(means, variance, low, high, verdict):
    found = judged(means, variance)
    assert (found.low, found.high, found.delta) == pytest.approx((low, high, 0.15), abs=5e-5)
    assert found.verdict == verdict


def test_one_fold_is_scipys_paired_interval():
    candidate, control = np.random.default_rng(0).gamma(2, size=(2, 30))
    found = compare("c", [candidate], [control], DEFAULTS)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(control, candidate).confidence_interval()))


def test_folds_that_disagree_set_the_interval():
    means = [0.1, 2.0, 0.3, 1.5]
    found = judged(means, 0.01)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(means, 0).confidence_interval()))
    assert "`repeats=" in found.reason


def test_masks_that_are_alike_fail_only_on_a_clear_loss():
    assert "too alike" in judged([0.01, -0.01, 0.02, 0], 0.09, LOW).reason
    assert judged([-0.5] * 4, 0.09, LOW).verdict == "fail"


def test_a_clear_gain_under_delta_is_no_pass():
    assert judged([0.1] * 4, 0.0001).verdict == "fail"


def test_a_fold_of_one_sequence_has_no_interval():
    found = compare("c", [np.zeros(1), np.zeros(5)], [np.ones(1), np.ones(5)], DEFAULTS)
    assert (found.verdict, found.low) == ("inconclusive", None)


def test_nan_is_an_error_and_never_a_verdict():
    with pytest.raises(FloatingPointError):
        compare("c", [np.array([0, np.nan])], [np.ones(2)], DEFAULTS)


@given(errors, errors, st.floats(0, 10))
def test_the_rule_is_consistent(candidate, control, extra):
    found = compare("c", candidate, control, DEFAULTS)
    assert found.low <= found.gain <= found.high
    assert compare("c", control, control, DEFAULTS).verdict != "pass"
    assert compare("c", 4 * candidate, 4 * control, DEFAULTS).gain == pytest.approx(4 * found.gain)
    better = compare("c", candidate, candidate + extra + control / 10, DEFAULTS)
    for passed, sides in ((found, (control, candidate)), (better, (candidate + extra + control / 10, candidate))):
        if passed.verdict == "pass":
            assert passed.low > 0
            assert passed.gain >= passed.delta
            assert compare("c", *sides, DEFAULTS).verdict == "fail"


@given(st.lists(st.sampled_from([0.7, 0.2, -1]), min_size=1, max_size=4))
def test_all_comparisons_must_pass_and_any_may_fail(gains):
    expected = "fail" if -1 in gains else "inconclusive" if 0.2 in gains else "pass"
    assert combine([judged([gain] * 4, 4) for gain in gains], "yes", "no").verdict == expected


def test_the_divergence_threshold():
    assert Divergence.between(0, 0.02, 0.6, DEFAULTS).threshold == pytest.approx(0.31)
    assert Divergence.between(0, 0.0, 0.1, DEFAULTS).threshold == 0.15
    assert Divergence.between(0, 0.0, 0.9, Thresholds(divergence_threshold=0.05)).threshold == 0.05


def accuracy_of(errors, base):
    def folds(values):
        return identified([{"error/learned": fold, "constant-guess": np.full(100, 10.0)} for fold in values])

    return by_rule("accuracy", folds([sample(error, 1) for error in errors]), baseline=folds([np.full(100, base)] * 4))


@pytest.mark.parametrize(
    ("error", "base", "verdict"), [(3.1, 3, "pass"), (3.5, 3, "inconclusive"), (4, 3, "fail"), (3, 9.9, "inconclusive")]
)
def test_accuracy(error, base, verdict):
    assert accuracy_of([error] * 4, base).verdict == verdict


@pytest.mark.parametrize(("errors", "base"), [([66] * 4, 3), ([66] * 4, 9.9), ([11, 12, 13, 150], 3)])
def test_a_model_that_has_not_learned_is_not_excused_from_accuracy(errors, base):
    found = accuracy_of(errors, base)
    assert (found.verdict, "has not learned" in found.reason) == ("fail", True)
