"""The guards that keep a good-looking number from becoming a pass."""

import numpy as np
import pytest

from faithfulness_tests.sites.masks import CONTROLS
from unit_tests.experiments import by_rule
from unit_tests.simulated import identified

PASSING = {
    "error/learned": 1, "constant-guess": 8, "effect/spatial": 5, "floor/spatial": 0.01, "ceiling/spatial": 0.7,
    **{f"error/{control}": 6 for control in CONTROLS}, **{f"distance/{control}:spatial": 0.7 for control in CONTROLS},
    "error/twin_guided": 2, "error/twin_own": 5, "ridge": 8, "context/spatial": 0.3,
    "twin_distance/spatial": 0.6, "twin_floor/spatial": 0.01, "twin_ceiling/spatial": 0.7,
}  # fmt: skip
SEARCHED = {
    "change/spatial": 3,
    "distance/spatial": 0.5,
    "steers/spatial": 1,
    "not_finite/spatial": 0,
    "objective/spatial": 3,
    "earlier_objective/spatial": 3.1,
}
OPPOSED = {"change/spatial": [0.2, 0.3, 3], "distance/spatial": [0.05, 0.1, 0.5]}


def verdict(rule, values, generic=False, tuples=(), losses=(2, 1, 1)):
    """A tuple holds the value for 14 of a fold's 20 sequences, and that for the other 6."""
    pairs = {name: value if isinstance(value, tuple) else (value, value) for name, value in (PASSING | values).items()}
    fold = {name: np.repeat(np.array(pair, dtype=float), [14, 6], axis=0) for name, pair in pairs.items()}
    fold |= {"tuple_sites": np.array(tuples), "generic_twin": np.array(generic)}
    fold |= {"weights": np.array([0, 3, 30]), "training/spatial": np.array([losses] * 3)}
    return by_rule(rule, all_searched([fold] * 4)).verdict


def all_searched(folds):
    return [fold | {"measured": fold["samples"], "steps": np.array(60)} for fold in identified(folds)]


@pytest.mark.parametrize(
    ("rule", "values", "options", "expected"),
    [
        ("wp1", {}, {}, "pass"),
        ("wp1", {"error/learned": 2.59, "error/random": 17.33, "error/permuted": 2.64}, {}, "fail"),
        ("wp1", {"error/learned": 7.7, **{f"error/{control}": 20 for control in CONTROLS}}, {}, "inconclusive"),
        ("wp1", {"effect/spatial": 0, "error/permuted": 1}, {}, "fail"),
        ("wp1", {"effect/spatial": 0, "error/permuted": 1}, {"tuples": ["spatial"]}, "inconclusive"),
        ("wp1", {"effect/spatial": 0, "error/learned": 9}, {}, "fail"),
        ("wp1", {"error/constant": 1, "distance/constant:spatial": 0.2}, {}, "fail"),
        ("divergence", {"error/permuted": 1}, {}, "pass"),
        ("divergence", {"distance/permuted:spatial": 0.1}, {}, "pass"),
        ("divergence", {"error/permuted": 1, "distance/permuted:spatial": 0.1}, {}, "inconclusive"),
        ("wp2", {}, {}, "pass"),
        ("wp2", {"error/twin_own": 2}, {}, "fail"),
        ("wp2", {"error/twin_own": 2, "twin_distance/spatial": 0.1}, {}, "inconclusive"),
        ("wp2", {"error/random": 1.5}, {}, "fail"),
        ("wp2", {"error/random": 1.5}, {"generic": True}, "pass"),
        ("wp2", {"context/spatial": 0.005}, {"generic": True}, "fail"),
        ("wp2", {"context/spatial": 1e-7, "floor/spatial": 0}, {"generic": True}, "fail"),
        ("wp2", {"ridge": 2.1}, {}, "inconclusive"),
        ("wp2", {"error/twin_guided": 8, "error/twin_own": 12, "error/random": 12, "ridge": 12}, {}, "inconclusive"),
        ("counterfactual", SEARCHED, {}, "pass"),
        ("counterfactual", SEARCHED | {"change/spatial": 0.1}, {}, "fail"),
        ("counterfactual", SEARCHED | {"earlier_objective/spatial": 4}, {}, "inconclusive"),
        ("counterfactual", SEARCHED | {"steers/spatial": 0}, {}, "inconclusive"),
        ("counterfactual", SEARCHED | {"distance/spatial": 0.2}, {}, "inconclusive"),
        ("counterfactual", SEARCHED | {"change/spatial": (0.1, 9)}, {}, "fail"),
        ("counterfactual", SEARCHED | {"not_finite/spatial": (0, 1)}, {}, "inconclusive"),
        ("counterfactual", SEARCHED | {"change/spatial": (9, 0.1)}, {}, "pass"),
        ("adversarial", OPPOSED, {}, "pass"),
        ("adversarial", OPPOSED | {"change/spatial": ([0.2, 0.3, 0.1], [0.2, 0.3, 9])}, {}, "fail"),
        ("adversarial", OPPOSED | {"change/spatial": ([0.2, 0.3, 9], [0.2, 0.3, 0.1])}, {}, "pass"),
        ("adversarial", OPPOSED | {"distance/spatial": ([0.05, 0.4, 0.5], [0.05, 0, 0.5])}, {}, "fail"),
        ("adversarial", OPPOSED | {"distance/spatial": [0.05, 0.5, 0.5]}, {}, "fail"),
        ("adversarial", OPPOSED | {"distance/spatial": [0.05, 0.1, 0.2]}, {}, "inconclusive"),
        ("adversarial", OPPOSED | {"change/spatial": [1, 1, 3]}, {}, "inconclusive"),
        ("adversarial", OPPOSED, {"losses": (3, 2, 1)}, "inconclusive"),
        ("model_randomisation", {"similarity/spatial": [0.9, 0.2], "chance/spatial": 0.1}, {}, "pass"),
        ("model_randomisation", {"similarity/spatial": [0.2, 0.9], "chance/spatial": 0.1}, {}, "fail"),
        ("model_randomisation", {"similarity/spatial": ([np.nan], [0.9]), "chance/spatial": 0.1}, {}, "fail"),
        ("model_randomisation", {"similarity/spatial": [np.nan], "chance/spatial": 0.1}, {}, "pass"),
        (
            "model_randomisation",
            {"similarity/spatial": [1], "chance/spatial": 1},
            {},
            "inconclusive",
        ),  # as over two frames
    ],
)
def test_verdict(rule, values, options, expected):
    assert verdict(rule, values, **options) == expected


def with_alternatives(rule, counts, sequences):
    """Folds in which `counts` of the sequences have an alternative, and the rest are far from having one."""
    folds = []
    for count in counts:
        values = PASSING | (SEARCHED if rule == "counterfactual" else OPPOSED)
        fold = {name: np.array([value] * sequences, float) for name, value in values.items()}
        fold["change/spatial"].reshape(sequences, -1)[:, -1] = np.where(np.arange(sequences) < count, 0.1, 9)
        folds.append(fold | {"weights": np.array([0, 3, 30]), "training/spatial": np.ones((3, 3))})
    return by_rule(rule, all_searched(folds))


@pytest.mark.parametrize("rule", ["counterfactual", "adversarial"])
def test_a_share_just_under_half_is_not_shown_to_be_a_minority(rule):
    # By hand: a share near a half of 4 × 100 has the half-width 1.97 × √(0.25 / 400) = 5%.
    close = with_alternatives(rule, [47] * 4, 100)
    assert (close.verdict, "47% of the sequences" in close.reason) == ("inconclusive", True)
    assert with_alternatives(rule, [44] * 4, 100).verdict == "pass"
    assert with_alternatives(rule, [56] * 4, 100).verdict == "fail"
    assert "1 of 4 trained models fails (fold 0)" in with_alternatives(rule, [70, 10, 10, 10], 100).reason


@pytest.mark.parametrize("rule", ["counterfactual", "adversarial"])
def test_sampling_noise_rarely_passes_a_mask_with_alternatives_for_most_sequences(rule):
    studies = np.random.default_rng(0).binomial(64, 0.51, (200, 4))
    assert np.mean([with_alternatives(rule, counts, 64).verdict == "pass" for counts in studies]) <= 0.025


@pytest.mark.parametrize("rule", ["wp1", "divergence", "counterfactual"])
@pytest.mark.parametrize("tuples", [[], ["spatial"]])
def test_the_advice_to_train_longer_does_not_hide_a_dead_site(rule, tuples):
    values = PASSING | SEARCHED | {"effect/spatial": 0, "error/learned": 9}
    fold = {name: np.full(20, value, float) for name, value in values.items()} | {"tuple_sites": np.array(tuples)}
    reason = by_rule(rule, all_searched([fold] * 4)).reason
    assert ("changes nothing" in reason, "longer" in reason) == (True, False)
